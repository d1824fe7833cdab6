"""One partition's records on their way in: held until their time is known, and merged with its labels.

A record's place in the merge is its topic's clock on reaching it, and never its own stamp. So a wrong stamp
neither holds its topic back nor lets the other overtake it.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_gnb.formats.records import Records
from stream_gnb.kafka.clients.port import Fetched, Partition
from stream_gnb.kafka.state import Cursor
from stream_gnb.model import Floats, Ints
from stream_gnb.stream.clock import LOOKAHEAD_RECORDS, WITNESSES, Clock, Timing

# In a backlog a record waits for `LOOKAHEAD_RECORDS` more to confirm its stamp, or for this many bytes.
LOOKAHEAD_BYTES = 4_000_000
# It need not wait if it moves the clock by less than this share of the label wait and the half-life.
HARMLESS_SHARE = 0.001
# At the end of a topic it waits only if the clock would leap ahead of real time, as when old records are
# being sent again, and then not for long.
LEAP_SECONDS = 5.0
PATIENCE_SECONDS = 1.0
# A model cannot take back its first time, so under a half-life a partition's first records wait as long for
# there to be this many.
COMPANY = 3
# A stamp up to this far ahead of real time means "now". One that is further says nothing of the time,
# unless `LOOKAHEAD_RECORDS` in a row are: then the producers' clocks and ours simply disagree.
SKEW_SECONDS = 60.0


class _Ready(NamedTuple):
    """The times of a reader's first records, which could be processed now."""

    stamps: Floats
    clock: Floats
    learning_times: Floats
    horizon: float  # The time up to which the topic is known. A quiet topic holds nothing up.


class TopicReader:
    """The records of one topic's partition that have been fetched but not yet processed."""

    def __init__(
        self, partition: Partition, start: Cursor, end: int, clock: Clock | None, headers: Sequence[str] = ()
    ) -> None:
        self.partition = partition
        self.end = end  # Of the committed records on the broker, when last asked.
        self.clock = clock or Clock()
        self._start, self._position = start, start.next
        self._values: list[bytes | None] = []
        self._offsets: list[int] = []
        self._keys: list[bytes | None] = []
        self._headers: dict[str, list[bytes | None]] = {name: [] for name in headers}
        self._stamps: Floats = np.empty(0)
        self._seen_at: Floats = np.empty(0)  # In real time.
        self._first_end = self._end_before_fetch = end
        self._future_run = 0  # How many of the latest records that were taken had stamps from the future.

    @property
    def cursor(self) -> Cursor:
        next_offset = self._offsets[0] if self._offsets else self._position
        return Cursor(self._start.topic_id, self._start.first, next_offset)

    @property
    def lag(self) -> int:
        return max(0, self.end - self.cursor.next)

    @property
    def is_in_backlog(self) -> bool:
        """By the end as it was before the last fetch, because a busy topic's end is always moving on."""
        return self._position < min(self._end_before_fetch, self.end)

    @property
    def has_grown(self) -> bool:
        return max(self._position, self.end) > self._first_end

    @property
    def held(self) -> int:
        return len(self._offsets)

    @property
    def record_bytes(self) -> int:
        """The mean size of the latest records that it holds."""
        latest = self._values[-WITNESSES:]
        return sum(map(len, filter(None, latest))) // max(len(latest), 1)

    def is_ahead(self, poll_records: int) -> bool:
        """Whether it holds enough, so that its partition should be paused."""
        return self.held >= poll_records and self.held >= poll_records + self._lookahead()

    def add(self, fetched: Fetched) -> None:
        self._position, self._end_before_fetch = fetched.position, self.end
        if fetched.offsets:
            stamps = np.array(fetched.timestamps_ms, np.float64) / 1000
            self._stamps = np.concatenate([self._stamps, np.where(stamps < 0, np.nan, stamps)])
            self._values += fetched.values
            self._offsets += fetched.offsets
            self._keys += fetched.keys
            for name, column in self._headers.items():
                column += fetched.headers.get(name) or [None] * len(fetched.offsets)

    def ready(self, now: float, half_life: float | None, harmless_seconds: float) -> _Ready:
        stamps = np.minimum(self._stamps, now)
        if self._future_run < LOOKAHEAD_RECORDS:
            stamps[self._stamps > now + SKEW_SECONDS] = np.nan
        clock, learning_times = self.clock.read(stamps, now, half_life) if self.held else (stamps, stamps)
        self._seen_at = np.append(self._seen_at, np.full(self.held - len(self._seen_at), now))
        is_young = len(self.clock.leads) + self.held < WITNESSES
        patience_spent = int(np.searchsorted(self._seen_at, now - PATIENCE_SECONDS, side="right"))
        if not self.held or (is_young and self.is_in_backlog):
            count = 0
        elif half_life and not self.clock.leads and self.held < COMPANY:
            count = patience_spent
        elif self.is_in_backlog:
            count = self._count_before(
                (self.clock.time if self.clock.leads else clock[0]) + harmless_seconds, clock
            )
        else:
            expected = self.clock.agreed_time(now) + max(harmless_seconds, LEAP_SECONDS)
            count = max(self._count_before(expected, clock), patience_spent)
        if count == self.held and self._position >= self.end:
            horizon = math.inf
        else:
            horizon = -math.inf if is_young else clock[count - 1] if count else self.clock.time
        return _Ready(stamps[:count], clock[:count], learning_times[:count], horizon)

    def take(self, ready: _Ready, until: float, now: float) -> tuple[Records, Floats, Floats]:
        """The ready records up to this time, with their learning times. Also their stamps, and the clock."""
        count = int(np.searchsorted(ready.clock, until, side="right"))
        stamps, clock, learning_times = (times[:count] for times in ready[:3])
        self.clock = self.clock.after(stamps, clock, learning_times, now)
        is_future = self._stamps[:count] > now + SKEW_SECONDS
        self._future_run = self._future_run + count if is_future.all() else int(is_future[::-1].argmin())
        own_stamps = np.minimum(self._stamps[:count], now)  # No wait begins in the future.
        self._stamps, self._seen_at = self._stamps[count:], self._seen_at[count:]
        values, offsets, keys = (_pop(column, count) for column in (self._values, self._offsets, self._keys))
        headers = {name: _pop(column, count) for name, column in self._headers.items()}
        return Records(values, offsets, keys, learning_times, None, headers or None), own_stamps, clock

    def _count_before(self, time: float, clock: Floats) -> int:
        """How many records leave the clock by this time, or have enough others after them."""
        count = int(np.searchsorted(clock, time, side="right"))
        return count if count == self.held else max(count, self.held - self._lookahead())

    def _lookahead(self) -> int:
        return max(WITNESSES, min(LOOKAHEAD_RECORDS, LOOKAHEAD_BYTES // (self.record_bytes + 1)))


class Inbox:
    def __init__(
        self,
        events: TopicReader,
        labels: TopicReader | None = None,
        half_life: float | None = None,
        wait_seconds: float | None = None,
    ) -> None:
        self.readers = [events] if labels is None else [events, labels]
        self._half_life = half_life
        self._harmless_seconds = HARMLESS_SHARE * min(half_life or math.inf, wait_seconds or math.inf)

    @property
    def held(self) -> int:
        return sum(reader.held for reader in self.readers)

    def take(self, now: float) -> tuple[Records, Timing] | None:
        """The records that can be processed, if there are any. `now` is the real time."""
        if not self.held:
            return None
        events, *others = self.readers
        ready = events.ready(now, self._half_life, self._harmless_seconds)
        if others:
            records, stamps, clock = self._merged(ready, now)
        else:
            records, stamps, clock = events.take(ready, math.inf, now)
        if not records.values:
            return None
        caught_up = not any(reader.held or reader.is_in_backlog for reader in self.readers)
        timing = Timing(stamps, clock, caught_up, any(reader.has_grown for reader in self.readers))
        return records if self._half_life else records._replace(times=stamps), timing

    def _merged(self, events_ready: _Ready, now: float) -> tuple[Records, Floats, Floats]:
        """Both topics by time, each in its own order, and only as far as the other is known."""
        events, labels = self.readers
        labels_ready = labels.ready(now, None, self._harmless_seconds)
        first, first_stamps, first_clock = events.take(events_ready, labels_ready.horizon, now)
        second, second_stamps, second_clock = labels.take(labels_ready, events_ready.horizon, now)
        order = np.argsort(np.concatenate([first_clock, second_clock]), kind="stable")

        # Labels may be stamped when they were sent, long after old events. So they move the events' clock no
        # further than real time would.
        if events.clock.leads:
            second_clock = np.minimum(second_clock, events.clock.agreed_time(now))
        stamps = np.append(first_stamps, second_stamps)[order]
        clock = np.append(first_clock, second_clock)[order]
        times = np.append(np.asarray(first.times), np.asarray(second.times))[order]
        values, offsets, keys = (_in_order(a, b, order) for a, b in zip(first[:3], second[:3], strict=True))
        headers = first.headers and {
            name: _in_order(column, (second.headers or {})[name], order)
            for name, column in first.headers.items()
        }
        return (
            Records(values, offsets, keys, times, (order >= len(first_clock)).tolist(), headers),
            stamps,
            clock,
        )


def _pop(column: list[Any], count: int) -> list[Any]:
    taken = column[:count]
    del column[:count]
    return taken


def _in_order(first: Any, second: Any, order: Ints) -> list[Any]:
    return list(map((first + second).__getitem__, order.tolist()))
