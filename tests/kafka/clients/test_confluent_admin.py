"""On a real broker this is a rare race, which the soak's `freeze` runs. A stand-in makes it certain."""

from concurrent.futures import Future
from threading import Timer

from confluent_kafka import KafkaError, KafkaException

from stream_gnb.kafka import KafkaSettings
from stream_gnb.kafka.clients import confluent_admin


class ClientWithoutController:
    """As librdkafka does, it holds a request until new metadata names a controller, or the time is up."""

    def __init__(self):
        self.answer = Future()
        self.time_out = Timer(
            3, self.answer.set_exception, [KafkaException(KafkaError(KafkaError._TIMED_OUT))]
        )

    def describe_topics(self, topics, request_timeout):
        self.time_out.start()
        return dict.fromkeys(topics.topic_names, self.answer)

    def list_topics(self, topic, timeout):
        self.time_out.cancel()
        self.answer.set_result("described")

    def poll(self, timeout):
        pass


def test_it_asks_again_for_the_controller_of_a_broker_that_is_just_back(monkeypatch):
    client = ClientWithoutController()
    monkeypatch.setattr(confluent_admin, "AdminClient", lambda _: client)
    confluent_admin.Admin(KafkaSettings(client="confluent"))
    assert client.answer.result() == "described"
