"""One partition's records on their way in. With a label topic, its two sides are merged by record time."""

import math
import time
from typing import Any

import numpy as np

from stream_gnb.events import Records
from stream_gnb.kafka.clients.port import Fetched, Partition
from stream_gnb.kafka.state import Cursor
from stream_gnb.model import Floats, Ints

# One record from the far future must not erase a forgetting model or expire every waiting row.
CLOCK_TOLERANCE_SECONDS = 300

_Columns = tuple[list[bytes | None], list[int], list[bytes | None], Floats]


class Side:
    """The records of one topic's partition that have been fetched but not yet processed."""

    def __init__(self, partition: Partition, start: Cursor, end: int) -> None:
        self.partition = partition
        self.end = end  # Of the committed records on the broker, when last asked.
        self.latest_time = -math.inf
        self.keys: list[bytes | None] = []
        self.values: list[bytes | None] = []
        self.offsets: list[int] = []
        self.times: Floats = np.empty(0)
        self._start = start
        self._position = start.next

    @property
    def cursor(self) -> Cursor:
        return Cursor(
            self._start.topic_id, self._start.first, self.offsets[0] if self.offsets else self._position
        )

    @property
    def lag(self) -> int:
        return max(0, self.end - self.cursor.next)

    @property
    def horizon(self) -> float:
        """The time up to which this side is known. A quiet side holds nothing up."""
        return self.latest_time if self._position < self.end else math.inf

    def add(self, fetched: Fetched) -> None:
        self._position = fetched.position
        if fetched.offsets:
            now = time.time()
            times = np.array(fetched.timestamps_ms, np.float64) / 1000
            times = np.where(times < 0, now, np.minimum(times, now + CLOCK_TOLERANCE_SECONDS))
            self.latest_time = max(self.latest_time, times.max())
            self.keys += fetched.keys
            self.values += fetched.values
            self.offsets += fetched.offsets
            self.times = np.concatenate([self.times, times])

    def count_until(self, limit: float) -> int:
        """How many records come before the first one that is later than `limit`."""
        later = np.flatnonzero(self.times > limit)
        return int(later[0]) if len(later) else len(self.times)

    def take(self, count: int | None = None) -> _Columns:
        count = len(self.offsets) if count is None else count
        taken = self.values[:count], self.offsets[:count], self.keys[:count], self.times[:count]
        del self.values[:count], self.offsets[:count], self.keys[:count]
        self.times = self.times[count:]
        return taken


def take_records(events: Side, labels: Side | None = None) -> Records:
    """With two sides: both by time, each in its own order, and only as far as the other is known."""
    if labels is None:
        return Records(*events.take())
    *first, first_times = events.take(events.count_until(labels.horizon))
    *second, second_times = labels.take(labels.count_until(events.horizon))
    turns = np.concatenate([np.maximum.accumulate(first_times), np.maximum.accumulate(second_times)])
    order = np.argsort(turns, kind="stable")
    values, offsets, keys = (_in_order(a, b, order) for a, b in zip(first, second, strict=True))
    times = np.concatenate([first_times, second_times])[order]
    return Records(values, offsets, keys, times, (order >= len(first_times)).tolist())


def _in_order(first: Any, second: Any, order: Ints) -> list[Any]:
    return list(map((first + second).__getitem__, order.tolist()))
