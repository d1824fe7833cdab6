"""The port's admin on kafka-python, and the options that all its clients share."""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import kafka
from kafka import TopicPartition, errors
from kafka.admin import ConfigResource

from stream_gnb.kafka.clients import port
from stream_gnb.kafka.clients.kafka_python_guards import connect, translated, within
from stream_gnb.kafka.clients.port import CALL_TIMEOUT_SECONDS, Partition
from stream_gnb.kafka.errors import ClientError, access_denied
from stream_gnb.kafka.passthrough import ClientKind
from stream_gnb.kafka.settings import KafkaSettings


def options_of(settings: KafkaSettings, kind: ClientKind, **defaults: object) -> dict[str, Any]:
    return {
        "bootstrap_timeout_ms": settings.connect_timeout_seconds * 1000,
        "client_id": "stream-gnb",
        "reconnect_backoff_max_ms": 1000,
        **defaults,
        **settings.client_options(kind),
    }


class Admin:
    def __init__(self, settings: KafkaSettings) -> None:
        self._admin = connect(kafka.KafkaAdminClient, options_of(settings, "admin"))
        # Only the first request goes to bootstrap_servers. See that the advertised addresses answer too.
        deadline = time.monotonic() + settings.connect_timeout_seconds
        while True:
            try:
                self.describe([])
                return
            except ClientError as error:
                if time.monotonic() > deadline:
                    brokers = ", ".join(f"{b.host}:{b.port}" for b in self._admin._manager.cluster.brokers())
                    self.close()
                    raise ClientError(f"it advertises {brokers}, which gave {error}") from error
                time.sleep(0.1)

    def describe(self, names: Collection[str]) -> dict[str, port.Topic]:
        found = {}
        for topic in within(CALL_TIMEOUT_SECONDS, self._admin.describe_topics, list(names)):
            if _succeeded(topic, unless=errors.UnknownTopicOrPartitionError):
                found[topic["name"]] = port.Topic(str(topic["topic_id"]), len(topic["partitions"]))
        return found

    def create(self, name: str, partitions: int | None, config: Mapping[str, str], dry_run: bool) -> None:
        topics = {name: {"num_partitions": partitions or -1, "configs": config}}
        answer = within(CALL_TIMEOUT_SECONDS, self._admin.create_topics, topics, None, dry_run, False)
        _succeeded(answer["topics"][0], unless=errors.TopicAlreadyExistsError)

    def config(self, resource: port.Resource, name: str) -> dict[str, str]:
        asked = [ConfigResource(resource, name)]
        entries = within(CALL_TIMEOUT_SECONDS, self._admin.describe_configs, asked, False, "all")[resource][
            name
        ]
        # The client drops the error code, so an empty answer is all that shows a missing ACL.
        if not entries:
            raise ClientError(f'no configuration of "{name}" came back; it needs the DescribeConfigs ACL')
        return {key: entry["value"] for key, entry in entries.items()}

    def set_config(self, topic: str, key: str, value: str) -> None:
        asked = [ConfigResource("topic", topic, {key: value})]
        answer = within(CALL_TIMEOUT_SECONDS, self._admin.alter_configs, asked, False, False)["topic"][topic]
        if answer != "OK":
            raise _error_from_text(answer)

    def broker_ids(self) -> list[str]:
        cluster = within(CALL_TIMEOUT_SECONDS, self._admin.describe_cluster)
        return [str(broker["broker_id"]) for broker in cluster["brokers"]]

    def offsets(self, partitions: Collection[Partition], bound: port.Bound | int) -> dict[Partition, int]:
        end = kafka.OffsetSpec.EARLIEST if bound == "first" else kafka.OffsetSpec.LATEST
        spec = bound if isinstance(bound, int) else end
        isolation = "read_committed" if bound == "stable" else "read_uncommitted"
        specs = {TopicPartition(*partition): spec for partition in partitions}
        answer = within(CALL_TIMEOUT_SECONDS, self._admin.list_partition_offsets, specs, isolation)
        return {Partition(*partition): found.offset for partition, found in answer.items()}

    def members(self, group_id: str) -> int:
        group = within(CALL_TIMEOUT_SECONDS, self._admin.describe_groups, [group_id])[group_id]
        if group["error"] and errors.GroupIdNotFoundError.__name__ not in group["error"]:
            raise _error_from_text(group["error"])
        return len(group["members"])

    def close(self) -> None:
        with suppress(ClientError):
            within(CALL_TIMEOUT_SECONDS, self._admin.close)


def _error_from_text(text: str) -> Exception:
    """Some of the admin client's answers hold their error only as text."""
    return access_denied(text) if "AuthorizationFailed" in text else ClientError(text)


def _succeeded(topic: Mapping[str, Any], unless: type) -> bool:
    error = errors.for_code(topic["error_code"])
    if error not in (errors.NoError, unless):
        with translated():
            raise error(topic.get("error_message") or f'topic "{topic["name"]}"')
    return error is errors.NoError
