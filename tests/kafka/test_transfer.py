import pytest
from msgspec.structs import replace

from stream_gnb.kafka import Refusal, publish, read_topic
from stream_gnb.kafka.errors import ClientError
from tests.kafka.group import CLIENTS


@pytest.mark.parametrize("client", CLIENTS)
def test_what_is_published_is_read_back(kafka_settings, client):
    settings = replace(kafka_settings, client=client)
    batches = [[(b"a", b"1"), (None, b"2")], [], [(b"c", None)]]
    assert publish(settings, settings.input_topic, batches) == 3
    assert list(read_topic(settings, settings.input_topic)) == [*batches[0], *batches[2]]


def test_both_clients_put_a_key_in_the_same_partition(new_group):
    group = new_group(partitions=5)
    topic = group.settings.input_topic
    for client in CLIENTS:
        publish(replace(group.settings, client=client), topic, [[(b"%d" % n, b"") for n in range(200)]])
    messages = group.read(topic)
    assert len(messages) == 400
    assert len({(message.key(), message.partition()) for message in messages}) == 200
    assert len({message.partition() for message in messages}) == 5


@pytest.mark.parametrize("client", CLIENTS)
def test_a_record_that_the_broker_refuses_is_an_error(new_group, client):
    group = new_group(client=client)
    group.create_topic(group.settings.output_topic, 1, {"max.message.bytes": "100"})
    with pytest.raises(ClientError, match=r"(?i)too ?large"):
        publish(group.settings, group.settings.output_topic, [[(None, b"x" * 1000)]])


def test_reading_a_missing_topic_is_an_error(kafka_settings):
    with pytest.raises(Refusal, match="does not exist"):
        list(read_topic(kafka_settings, kafka_settings.input_topic))
