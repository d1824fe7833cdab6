"""The two Kafka clients, behind one port."""

import uuid
from collections.abc import Collection
from contextlib import ExitStack
from importlib import import_module

from stream_gnb.kafka.clients.port import Admin, Consumer, Producer
from stream_gnb.kafka.errors import BrokerUnavailable, ClientError, Refusal
from stream_gnb.kafka.settings import KafkaSettings

_MODULES = {"kafka-python": "kafka_python", "confluent": "confluent"}


class Clients(ExitStack):
    """A connection to the cluster. Leaving the `with` block closes every client that it made."""

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__()
        self._settings = settings
        try:
            self._client = import_module(f"{__name__}.{_MODULES[settings.client]}")
        except ModuleNotFoundError as error:
            raise Refusal(
                f"The {settings.client} client needs {error.name}: pip install 'stream-gnb[fast]'"
            ) from error
        try:
            self.admin: Admin = self._client.Admin(settings)
        except ClientError as error:
            raise BrokerUnavailable(
                f"Cannot reach Kafka at {settings.servers} ({error}). Check bootstrap_servers, "
                "the TLS and SASL settings, and that the broker is running."
            ) from error
        self.callback(self.admin.close)

    def consumer(self, *, in_group: bool, headers: Collection[str] = ()) -> Consumer:
        """`headers` names the record headers to read."""
        consumer: Consumer = self._client.Consumer(self._settings, in_group, headers)
        self.callback(consumer.close)
        return consumer

    def producer(self, *, transactional: bool, name: str | None = None) -> Producer:
        """It fences an earlier one of that `name`. A worker needs none: the group generation fences."""
        transactional_id = f"{self._settings.group_id}-{name or uuid.uuid4().hex}" if transactional else None
        producer: Producer = self._client.Producer(self._settings, transactional_id)
        self.callback(producer.close)
        return producer
