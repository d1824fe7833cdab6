"""The client port on confluent-kafka (librdkafka)."""

from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import filterfalse, groupby, repeat
from operator import itemgetter
from typing import Any

import confluent_kafka as confluent
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from stream_gnb.kafka.clients import port
from stream_gnb.kafka.clients.confluent_admin import Admin as Admin
from stream_gnb.kafka.clients.confluent_admin import options_of
from stream_gnb.kafka.clients.confluent_errors import translated
from stream_gnb.kafka.clients.polling import FETCH_BYTES, take_up_to
from stream_gnb.kafka.clients.port import CALL_TIMEOUT_SECONDS, Assignment, Fetched, Partition
from stream_gnb.kafka.clients.watchdog import watch
from stream_gnb.kafka.errors import ClientError, Refusal, no_transactions
from stream_gnb.kafka.settings import KafkaSettings

Message: Any = confluent.Message


class Consumer:
    def __init__(self, settings: KafkaSettings, in_group: bool, headers: Collection[str]) -> None:
        defaults = {
            "fetch.wait.max.ms": 100,
            "fetch.max.bytes": FETCH_BYTES,
            "message.max.bytes": FETCH_BYTES,  # It may not exceed the fetch. Larger records still come.
            "fetch.queue.backoff.ms": 10,  # The default idles for a second whenever the queue fills.
            "queued.min.messages": 4 * settings.max_poll_records,
            "queued.max.messages.kbytes": 16 * 1024,
            "heartbeat.interval.ms": settings.session_timeout_ms // 10,
        }
        required = {
            "group.id": settings.group_id,  # The client wants one even from a reader that never joins.
            "group.protocol": "classic",
            "session.timeout.ms": settings.session_timeout_ms,
            "max.poll.interval.ms": settings.max_poll_interval_ms,
            "partition.assignment.strategy": "range",
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "auto.offset.reset": "error",
            "enable.partition.eof": True,  # Its offset is the position past trailing markers.
        }
        with translated():
            self._consumer = confluent.Consumer(options_of(settings, "consumer", defaults) | required)
        self._headers = headers
        self.assignment: Assignment | None = None

    def subscribe(self, topics: Sequence[str]) -> None:
        with translated():
            self._consumer.subscribe(list(topics), on_assign=self._assigned, on_revoke=self._revoked)

    def _revoked(self, consumer: Any, revoked: list[TopicPartition]) -> None:
        self.assignment = None

    def _assigned(self, consumer: Any, assigned: list[TopicPartition]) -> None:
        consumer.assign([])  # Fetch nothing until the restore knows where to start.
        partitions = frozenset(Partition(p.topic, p.partition) for p in assigned)
        self.assignment = Assignment(partitions, consumer.consumer_group_metadata())

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        with translated():
            found = self._consumer.committed([TopicPartition(*p) for p in partitions], timeout=1)
            for partition in found:
                if partition.error:
                    raise KafkaException(partition.error)
        return {Partition(p.topic, p.partition): p.offset for p in found if p.offset >= 0}

    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        partitions = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        with translated():
            self._consumer.assign(partitions)
            self._consumer.resume(partitions)

    def poll(self, max_records: int, timeout_seconds: float) -> list[Fetched]:
        before = self.assignment
        with translated():
            # `consume` alone would wait for a full batch.
            first = self._consumer.poll(timeout_seconds)
            if first is None:
                return []
            messages = [
                first,
                *take_up_to(max_records - 1, partial(self._consumer.consume, timeout=0), _size),
            ]
            errors = list(filter(None, map(Message.error, messages)))
            for error in errors:
                if error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
            if self.assignment is not before:
                return []
            runs: dict[Partition, list[Any]] = {}
            for topic, same_topic in groupby(messages, Message.topic):
                for number, run in groupby(same_topic, Message.partition):
                    runs.setdefault(Partition(topic, number), []).extend(run)
            return [_columns(partition, run, bool(errors), self._headers) for partition, run in runs.items()]

    def pause(self, partition: Partition) -> None:
        with translated():
            self._consumer.pause([TopicPartition(*partition)])

    def resume(self, partition: Partition) -> None:
        with translated():
            self._consumer.resume([TopicPartition(*partition)])

    def close(self) -> None:
        with suppress(KafkaException, ClientError):
            watch(CALL_TIMEOUT_SECONDS, self._consumer.close)


def _size(messages: list[Any]) -> int:
    return sum(map(len, messages))


def _columns(
    partition: Partition, messages: list[Any], may_have_ends: bool, headers: Collection[str]
) -> Fetched:
    # An end-of-partition event has the next offset, where a record has its own.
    position = messages[-1].offset() + (messages[-1].error() is None)
    if may_have_ends:
        messages = list(filterfalse(Message.error, messages))
    return Fetched(
        partition,
        list(map(Message.key, messages)),
        list(map(Message.value, messages)),
        list(map(Message.offset, messages)),
        list(map(itemgetter(1), map(Message.timestamp, messages))),
        position,
        port.header_columns(headers, map(Message.headers, messages)),
    )


class Producer:
    def __init__(self, settings: KafkaSettings, transactional_id: str | None) -> None:
        self._timeout = (
            settings.transaction_timeout_ms / 1000 if transactional_id else port.SEND_TIMEOUT_SECONDS
        )
        self._failures: list[KafkaError] = []
        defaults = {
            "linger.ms": 100,  # `deliver` flushes.
            "retry.backoff.ms": 5,
            "message.max.bytes": port.MESSAGE_LIMIT,
            "partitioner": "murmur2_random",  # Java's hash, and kafka-python's.
            "queue.buffering.max.messages": 0,  # No limit: a batch is bounded before it gets here.
        }
        required: dict[str, object] = {"enable.idempotence": True}
        if transactional_id:
            # A failed record fails its transaction, so no callback has to run for each one.
            required["transactional.id"] = transactional_id
            required["transaction.timeout.ms"] = settings.transaction_timeout_ms
        else:
            required["on_delivery"] = self._delivered
        with translated():
            self._producer = confluent.Producer(options_of(settings, "producer", defaults) | required)
        self._ready = self._open = False

    def _delivered(self, error: KafkaError | None, message: object) -> None:
        if error:
            self._failures.append(error)

    def begin(self) -> None:
        if not self._ready:
            try:
                self._call(self._producer.init_transactions, self._timeout)
            except ClientError as error:
                raise no_transactions(error) from error
        with translated():
            self._producer.begin_transaction()
        self._ready = self._open = True

    def deliver(self, outgoing: Sequence[port.Outgoing]) -> None:
        with translated():
            for topic, partition, keys, values, headers in outgoing:
                number, produce = -1 if partition is None else partition, self._producer.produce
                if headers is None:
                    deque(map(produce, repeat(topic), values, keys, repeat(number)), maxlen=0)
                else:
                    for key, value, own_headers in zip(keys, values, headers, strict=True):
                        produce(topic, value, key, number, headers=[*own_headers])
            if unsent := self._producer.flush(self._timeout):
                raise ClientError(f"{unsent:,} records were not acknowledged in {self._timeout:g} s")
            if self._failures:
                raise KafkaException(self._failures[0])

    def advance(self, offsets: Mapping[Partition, int], assignment: Assignment) -> None:
        commits = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        self._call(self._producer.send_offsets_to_transaction, commits, assignment.membership, self._timeout)

    def commit(self) -> None:
        self._call(self._producer.commit_transaction, self._timeout)
        self._open = False

    def close(self) -> None:
        if self._open:
            with suppress(ClientError, Refusal):
                self._call(self._producer.abort_transaction, port.ABORT_TIMEOUT_SECONDS)
        self._producer.purge(blocking=False)
        del self._producer

    def _call(self, call: Callable[..., None], *arguments: Any) -> None:
        """The last argument is the client's own time-out. It gets a second more, as its error says more."""
        with translated():
            watch(arguments[-1] + 1, call, *arguments)
