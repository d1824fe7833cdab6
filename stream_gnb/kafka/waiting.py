"""Every wait for Kafka goes through here, so that each has a log line, a deadline and a way out."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TypeVar

from stream_gnb.kafka.clients.port import Admin, Bound, Consumer, Fetched, Partition
from stream_gnb.kafka.errors import ClientError
from stream_gnb.kafka.settings import KafkaSettings

T = TypeVar("T")

log = logging.getLogger(__name__)

# A broker looks for timed-out transactions every 10 s.
_SWEEP_SECONDS = 15
_IF_BLOCKED = '. If this repeats, the broker has left one open: see "A blocked restore" in docs/operating.md'


class Stopped(Exception):
    """The worker was told to stop while it waited."""


class Waiter:
    def __init__(self, settings: KafkaSettings) -> None:
        self.stopping = False
        # A restarting broker calls every topic unknown until it has its metadata (KAFKA-15161).
        # So a topic that has been seen is waited for, where another would be refused.
        self.seen_topics: set[str] = set()
        # Long enough for a dead worker's open transaction to be aborted.
        self._seconds = settings.transaction_timeout_ms / 1000 + _SWEEP_SECONDS

    def attempts(self, what: str, seconds: float | None = None, advice: str = "") -> Iterator[None]:
        """Yield until the caller breaks off. It never just ends. `advice` is given at the deadline."""
        start = time.monotonic()
        next_log = 3.0
        while True:
            yield
            waited = time.monotonic() - start
            if self.stopping:
                raise Stopped
            if waited > (seconds or self._seconds):
                raise ClientError(f"waited {waited:.0f} s for {what}{advice}")
            if waited > next_log:
                log.warning("Waiting for %s (%.0f s so far)", what, waited)
                next_log = waited + 10

    def retry(self, what: str, call: Callable[[], T]) -> T:
        attempts = self.attempts(what)
        next(attempts)
        while True:
            try:
                return call()
            except ClientError as failure:
                time.sleep(0.1)
                try:
                    next(attempts)
                except ClientError as deadline:
                    raise ClientError(f"{deadline}: {failure}") from failure

    def offsets(
        self, admin: Admin, partitions: Collection[Partition], bound: Bound | int
    ) -> dict[Partition, int]:
        topics = " and ".join(sorted({f'"{partition.topic}"' for partition in partitions}))
        return self.retry(f"the offsets of {topics}", lambda: admin.offsets(partitions, bound))

    def read_until(
        self, consumer: Consumer, positions: dict[Partition, int], ends: Mapping[Partition, int]
    ) -> Iterator[Fetched]:
        """Read on until `positions` reach `ends`. The last offset is often a marker, and yields no record."""
        while behind := [partition for partition, end in ends.items() if positions[partition] < end]:
            what = f"the end of {behind[0]}, which an open transaction may hold back"
            for _ in self.attempts(what, advice=_IF_BLOCKED):
                moved = False
                for fetched in consumer.poll(10_000, 0.1):
                    moved |= fetched.partition in behind and fetched.position > positions[fetched.partition]
                    positions[fetched.partition] = fetched.position
                    yield fetched
                if moved:
                    break
