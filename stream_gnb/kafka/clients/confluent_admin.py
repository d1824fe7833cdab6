"""The port's admin on confluent-kafka, and the options that all its clients share."""

import logging
import struct
import uuid
from collections import deque
from collections.abc import Collection, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

import confluent_kafka as confluent
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
)

from stream_gnb.kafka.clients import port
from stream_gnb.kafka.clients.confluent_errors import translated
from stream_gnb.kafka.clients.port import CALL_TIMEOUT_SECONDS, Partition
from stream_gnb.kafka.passthrough import ClientKind
from stream_gnb.kafka.settings import KafkaSettings

_REFRESH_SECONDS = 0.5


def options_of(settings: KafkaSettings, kind: ClientKind, defaults: Mapping[str, object]) -> dict[str, Any]:
    return {
        "client.id": "stream-gnb",
        "reconnect.backoff.max.ms": 1000,
        "socket.nagle.disable": True,
        "logger": logging.getLogger("kafka.librdkafka"),
        **defaults,
        **settings.client_options(kind),
        "allow.auto.create.topics": False,
    }


class Admin:
    def __init__(self, settings: KafkaSettings) -> None:
        # Always ask about some topic. When a broker that is just back from a pause lists neither brokers
        # nor topics, as it does for `describe_cluster`, librdkafka aborts the process.
        self._any_topic = settings.input_topic
        causes: deque[KafkaError] = deque(maxlen=20)
        with translated():
            self._admin = AdminClient(options_of(settings, "admin", {"error_cb": causes.append}))
            answers = self._ask_controller([self._any_topic], settings.connect_timeout_seconds)
            failure: Any = answers[self._any_topic].exception()
            # The client's own errors have negative codes. Any other is a broker's answer, which will do.
            if failure and failure.args[0].code() < 0:
                # The call only says that it timed out; the callback knows why.
                self._admin.poll(0)
                for cause in causes:
                    if cause.code() != KafkaError._ALL_BROKERS_DOWN:
                        raise KafkaException(cause)
                raise failure

    def describe(self, names: Collection[str]) -> dict[str, port.Topic]:
        self._admin.poll(0)  # Drains the client's log queue.
        found = {}
        for name, answer in self._ask_controller(names, CALL_TIMEOUT_SECONDS).items():
            with translated(unless=KafkaError.UNKNOWN_TOPIC_OR_PART):
                topic = answer.result()
                found[name] = port.Topic(_uuid_text(topic.topic_id), len(topic.partitions))
        return found

    def create(self, name: str, partitions: int | None, config: Mapping[str, str], dry_run: bool) -> None:
        topic = NewTopic(name, partitions or -1, -1, config=dict(config))
        with translated(unless=KafkaError.TOPIC_ALREADY_EXISTS):
            answers = self._admin.create_topics(
                [topic], validate_only=dry_run, request_timeout=CALL_TIMEOUT_SECONDS
            )
            answers[name].result()

    def config(self, resource: port.Resource, name: str) -> dict[str, str]:
        asked = ConfigResource(resource, name)
        with translated():
            answers = self._admin.describe_configs([asked], request_timeout=CALL_TIMEOUT_SECONDS)
            return {key: entry.value for key, entry in answers[asked].result().items()}

    def set_config(self, topic: str, key: str, value: str) -> None:
        change = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
        asked = ConfigResource("topic", topic, incremental_configs=[change])
        with translated():
            self._admin.incremental_alter_configs([asked], request_timeout=CALL_TIMEOUT_SECONDS)[
                asked
            ].result()

    def broker_ids(self) -> list[str]:
        with translated():
            return list(map(str, self._admin.list_topics(self._any_topic, CALL_TIMEOUT_SECONDS).brokers))

    def offsets(self, partitions: Collection[Partition], bound: port.Bound | int) -> dict[Partition, int]:
        if isinstance(bound, int):
            spec = OffsetSpec.for_timestamp(bound)
        else:
            spec = OffsetSpec.earliest() if bound == "first" else OffsetSpec.latest()
        isolation = confluent.IsolationLevel["READ_COMMITTED" if bound == "stable" else "READ_UNCOMMITTED"]
        specs = {TopicPartition(*partition): spec for partition in partitions}
        with translated():
            answers = self._admin.list_offsets(
                specs, isolation_level=isolation, request_timeout=CALL_TIMEOUT_SECONDS
            )
            if any(answer.exception() for answer in answers.values()):
                # The client would go on asking with the leader epochs in its cache, however stale.
                for topic in {partition.topic for partition in partitions}:
                    self._admin.list_topics(topic, CALL_TIMEOUT_SECONDS)
            return {Partition(p.topic, p.partition): answer.result().offset for p, answer in answers.items()}

    def members(self, group_id: str) -> int:
        with translated(unless=KafkaError.GROUP_ID_NOT_FOUND):
            answers = self._admin.describe_consumer_groups([group_id], request_timeout=CALL_TIMEOUT_SECONDS)
            return len(answers[group_id].result().members)
        return 0

    def close(self) -> None:
        del self._admin

    def _ask_controller(self, topics: Collection[str], seconds: float) -> dict[str, Future[Any]]:
        """A broker that is just back may name no controller. The client would not ask again for minutes."""
        answers = self._admin.describe_topics(
            confluent.TopicCollection(list(topics)), request_timeout=seconds
        )
        while wait(answers.values(), _REFRESH_SECONDS).not_done:
            with suppress(KafkaException):
                self._admin.list_topics(self._any_topic, _REFRESH_SECONDS)
        return answers


def _uuid_text(topic_id: Any) -> str:
    """As kafka-python writes it, so that a group can change its client."""
    halves = struct.pack(">qq", topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits())
    return str(uuid.UUID(bytes=halves))
