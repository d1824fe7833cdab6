"""The client port on kafka-python 3.0. Each workaround names the client's fault that it guards."""

import gc
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import chain, groupby, islice, repeat
from operator import attrgetter
from typing import Any

import kafka
from kafka import TopicPartition
from kafka.coordinator.assignors.range import RangePartitionAssignor

from stream_gnb.kafka.clients import port
from stream_gnb.kafka.clients.kafka_python_admin import Admin as Admin
from stream_gnb.kafka.clients.kafka_python_admin import options_of
from stream_gnb.kafka.clients.kafka_python_guards import PartitionRecords, connect, flush, translated, within
from stream_gnb.kafka.clients.polling import FIRST_SLICE, POLL_BYTES, take_up_to
from stream_gnb.kafka.clients.port import CALL_TIMEOUT_SECONDS, Assignment, Fetched, Partition
from stream_gnb.kafka.errors import ClientError, Refusal, no_transactions
from stream_gnb.kafka.settings import KafkaSettings


class Consumer(kafka.ConsumerRebalanceListener):
    def __init__(self, settings: KafkaSettings, in_group: bool, headers: Collection[str]) -> None:
        options = options_of(
            settings,
            "consumer",
            fetch_max_wait_ms=100,
            # A larger fetch is no faster, and leaves the heap larger. A batch over these sizes still comes.
            fetch_max_bytes=2 * port.MESSAGE_LIMIT,
            max_partition_fetch_bytes=port.MESSAGE_LIMIT,
            heartbeat_interval_ms=settings.session_timeout_ms // 10,
            metrics_enabled=False,
        )
        options.update(
            group_id=settings.group_id if in_group else None,
            session_timeout_ms=settings.session_timeout_ms,
            max_poll_interval_ms=settings.max_poll_interval_ms,
            partition_assignment_strategy=[RangePartitionAssignor],
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="none",
            allow_auto_create_topics=False,
        )
        if not in_group:
            options["group_instance_id"] = None
        self._consumer = connect(kafka.KafkaConsumer, options)
        self._consumer._fetcher.PartitionRecords = PartitionRecords
        self._in_group = in_group
        self._headers = headers
        self._uncollected_bytes = 0
        self._positions: dict[Partition, int] = {}
        self.assignment: Assignment | None = None

    def subscribe(self, topics: Sequence[str]) -> None:
        with translated():
            self._consumer.subscribe(topics, listener=self)
            # Loads the topics' metadata, without which the first assignment is empty.
            firsts = [TopicPartition(topic, 0) for topic in topics]
            self._consumer.beginning_offsets(firsts, CALL_TIMEOUT_SECONDS * 1000)

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self.assignment, self._positions = None, {}

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        for partition in assigned:
            self._consumer.seek(partition, 0)  # Never read; a partition without a position fails the poll.
        # Captured now: after a poll time-out the client offers generation -1, which nothing fences.
        membership = self._consumer.group_metadata()
        self.assignment = Assignment(frozenset(Partition(*partition) for partition in assigned), membership)

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        with translated():
            found = {p: self._consumer.committed(TopicPartition(*p), timeout_ms=1000) for p in partitions}
        return {partition: offset for partition, offset in found.items() if offset is not None}

    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        if not self._in_group:
            self._consumer.assign([TopicPartition(*partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(*partition), offset)
            self.resume(partition)
        self._positions = dict(offsets)

    def poll(self, max_records: int, timeout_seconds: float) -> list[Fetched]:
        with translated():
            runs: dict[Partition, list[Any]] = {}
            for where, run in groupby(
                self._poll(max_records, timeout_seconds), attrgetter("topic", "partition")
            ):
                runs.setdefault(Partition(*where), []).extend(run)
            fetched = []
            for partition, before in self._positions.items():
                # The public `position` walks over every partition each time: 40% more CPU when 48 are idle.
                position = self._consumer._subscription.assignment[partition].position.offset
                if partition in runs or position != before:
                    fetched.append(_columns(partition, runs.get(partition, []), position, self._headers))
                self._positions[partition] = position
        return fetched

    def _poll(self, max_records: int, timeout_seconds: float) -> list[Any]:
        def take(count: int, timeout_ms: float = 3) -> list[Any]:
            return list(chain.from_iterable(self._consumer.poll(timeout_ms, count).values()))

        # The first records were fetched during the last commit. Wait a moment for the next fetch too, or
        # every batch would be a whole commit late.
        first = take(min(FIRST_SLICE, max_records), timeout_seconds * 1000)
        records = first and first + take_up_to(max_records - len(first), take, _size)
        self._collect_garbage_after(records)
        return records

    def _collect_garbage_after(self, records: list[Any]) -> None:
        """Any poll that times out leaves a cycle, which holds on to its callers' frames and their batch.

        The collector counts objects, so by itself it would let gigabytes of large records pile up.
        """
        self._uncollected_bytes += _size(records)
        if self._uncollected_bytes > POLL_BYTES // 4:
            self._uncollected_bytes = 0
            gc.collect(1)

    def pause(self, partition: Partition) -> None:
        self._consumer.pause(TopicPartition(*partition))

    def resume(self, partition: Partition) -> None:
        self._consumer.resume(TopicPartition(*partition))

    def close(self) -> None:
        with suppress(ClientError, Refusal):
            within(CALL_TIMEOUT_SECONDS, self._consumer.close, False, 2000)


def _size(records: list[Any]) -> int:
    return sum(map(attrgetter("serialized_value_size"), records))


def _columns(partition: Partition, records: list[Any], position: int, headers: Collection[str]) -> Fetched:
    keys, values, offsets, timestamps = (
        list(map(attrgetter(field), records)) for field in ("key", "value", "offset", "timestamp")
    )
    found = port.header_columns(headers, map(attrgetter("headers"), records))
    return Fetched(partition, keys, values, offsets, timestamps, position, found)


class Producer:
    def __init__(self, settings: KafkaSettings, transactional_id: str | None) -> None:
        self._timeout = (
            settings.transaction_timeout_ms / 1000 if transactional_id else port.SEND_TIMEOUT_SECONDS
        )
        options = options_of(
            settings,
            "producer",
            batch_size=port.MESSAGE_LIMIT // 2,
            linger_ms=1000,  # `deliver` flushes. Sending sooner only fights for the interpreter.
            retry_backoff_ms=5,  # Slept between any two transactions; the default is 100.
            max_block_ms=self._timeout * 1000,
            metrics_enabled=False,
        )
        options.update(
            transactional_id=transactional_id,
            transaction_timeout_ms=settings.transaction_timeout_ms,
            enable_idempotence=True,
            allow_auto_create_topics=False,
        )
        self._producer = connect(kafka.KafkaProducer, options)
        self._ready = self._open = False

    def begin(self) -> None:
        if not self._ready:
            try:
                within(self._timeout + 1, self._producer.init_transactions)
            except ClientError as error:
                raise no_transactions(error) from error
        with translated():
            self._producer.begin_transaction()
        self._ready = self._open = True

    def deliver(self, outgoing: Sequence[port.Outgoing]) -> None:
        with translated():
            futures = [future for records in outgoing for future in self._send(records)]
            flush(self._producer, futures, self._timeout)

    def _send(self, outgoing: port.Outgoing) -> list[Any]:
        topic, number, keys, values, headers = outgoing
        send, records = self._producer.send, zip(keys, values, strict=True)
        if number is None or headers:
            return list(map(send, repeat(topic), values, keys, headers or repeat(None), repeat(number)))
        # `send` checks the partition and adds it to the transaction, which costs a worker 55% more CPU.
        # Once will do.
        futures = [send(topic, value, key, partition=number) for key, value in islice(records, 1)]
        append, partition = self._producer._accumulator.append, TopicPartition(topic, number)
        now_ms = int(time.time() * 1000)
        return futures + [append(partition, now_ms, key, value, [])[0] for key, value in records]

    def advance(self, offsets: Mapping[Partition, int], assignment: Assignment) -> None:
        commits = {TopicPartition(*p): kafka.OffsetAndMetadata(offset) for p, offset in offsets.items()}
        within(self._timeout, self._producer.send_offsets_to_transaction, commits, assignment.membership)

    def commit(self) -> None:
        within(self._timeout, self._producer.commit_transaction)
        self._open = False

    def close(self) -> None:
        if self._open:
            with suppress(ClientError, Refusal):
                within(port.ABORT_TIMEOUT_SECONDS, self._producer.abort_transaction)
        # The client's own `close` flushes first, and leaves its thread retrying when that times out.
        self._producer._closed = True
        self._producer._sender.force_close()
        self._producer.close()
