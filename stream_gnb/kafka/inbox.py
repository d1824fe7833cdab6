"""One partition's records on their way in. With a label topic, its two sides are merged by record time."""

import math
import time

import numpy as np
from numpy.typing import NDArray

from stream_gnb.events import Records
from stream_gnb.kafka.clients.port import Fetched, Partition
from stream_gnb.kafka.state import Cursor

# One record from the far future must not erase a forgetting model or expire every waiting row.
CLOCK_TOLERANCE_SECONDS = 300


class Side:
    """The records of one topic's partition that have been fetched but not yet processed."""

    def __init__(self, partition: Partition, start: Cursor, end: int) -> None:
        self.partition = partition
        self.end = end  # Of the committed records on the broker, when last asked.
        self.latest_time = -math.inf
        self.keys: list[bytes | None] = []
        self.values: list[bytes | None] = []
        self.offsets: list[int] = []
        self.times: NDArray[np.float64] = np.empty(0)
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

    def take(self, until: float = math.inf) -> Records:
        """The records before the first one that is later than `until`."""
        later = np.flatnonzero(self.times > until)
        count = later[0] if len(later) else len(self.times)
        taken = Records(self.values[:count], self.offsets[:count], self.keys[:count], self.times[:count])
        del self.keys[:count], self.values[:count], self.offsets[:count]
        self.times = self.times[count:]
        return taken


def take_merged(events: Side, labels: Side) -> Records:
    """Both sides by time, each in its own order, and only as far as the other side is known."""
    first, second = events.take(until=labels.horizon), labels.take(until=events.horizon)
    order = np.argsort(
        np.concatenate([np.maximum.accumulate(first.times), np.maximum.accumulate(second.times)]),
        kind="stable",
    )
    indices = order.tolist()
    values, keys = [*first.values, *second.values], [*first.keys, *second.keys]
    positions = [*first.positions, *second.positions]
    return Records(
        [values[i] for i in indices],
        [positions[i] for i in indices],
        [keys[i] for i in indices],
        np.concatenate([first.times, second.times])[order],
        (order >= len(first.values)).tolist(),
    )
