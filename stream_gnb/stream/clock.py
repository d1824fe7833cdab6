"""What time it is in a stream whose timestamps may be wrong: ahead, behind or absent.

A clock that runs ahead ends every wait and makes the model forget everything. One that lags only delays both.
So the clock moves to a record's stamp only on evidence:

- Time runs forward. Of the stamps at hand, the largest set that never goes back is taken to be right.
- Such a stamp is confirmed once `SUPPORT` more of that set follow it.
- The newest stamps have nothing after them yet. They move the clock no further than most of the latest
  records agree that it is now, each by its own stamp plus the real time that has passed since it was read.

On a live topic all records agree that it is the present, so one record is enough to end a wait.
"""

import math
from bisect import bisect_right
from statistics import median_low
from typing import NamedTuple

import msgspec
import numpy as np

from stream_gnb.model import Bools, Floats

SUPPORT = 15
WITNESSES = 2 * SUPPORT + 1  # How many of the latest records have a say in what time it is now.
# How many later stamps a reader should have at hand. That sees through a run of wrong ones half as long.
LOOKAHEAD_RECORDS = 1_000


class Timing(NamedTuple):
    """The times of a batch's records, in seconds."""

    stamps: Floats  # Each record's own; NaN for none.
    clock: Floats  # The stream's time on reaching each record.
    caught_up: bool  # No record is known to follow the batch,
    is_growing: bool = False  # but some have come since reading began.


class Clock(msgspec.Struct, frozen=True):
    """One partition's. This is a stored format. Wherever it is passed, `now` is the real time."""

    time: float = -math.inf
    leads: tuple[float, ...] = ()  # For each witness, its stamp less the real time at which it was read.
    learned_until: float = -math.inf  # The latest time that was given to a half-life.

    @classmethod
    def at(cls, time: float, now: float) -> "Clock":
        """A clock that is known to be right."""
        return cls(time, (time - now,) * WITNESSES, time) if math.isfinite(time) else cls()

    def agreed_time(self, now: float) -> float:
        """What most of the latest records say that the time is."""
        return now + median_low(self.leads or (0.0,))

    def read(self, stamps: Floats, now: float, half_life: float | None = None) -> tuple[Floats, Floats]:
        """For each of the records that come next: the clock, and the time at which a half-life learns it.

        That is its own stamp, or the clock if the stamp is in doubt.
        """
        # A young clock may have been set by a wrong first stamp, so it is free to go back.
        start = self.time if len(self.leads) == WITNESSES else -math.inf
        in_order = _largest_rising_set(stamps, start)
        confirmed = np.where(in_order, stamps, -math.inf)
        newest = np.flatnonzero(in_order)[-SUPPORT:]
        agreed = self._witnessed(stamps, now).agreed_time(now)
        confirmed[newest] = np.minimum(stamps[newest], agreed)
        if np.isnan(stamps).all():  # Then there is only real time to go by.
            start = max(start, agreed)
        elif start == -math.inf:
            start = confirmed[in_order].min()
        clock = np.maximum(np.maximum.accumulate(confirmed), start)

        # A step of up to one half-life does little harm if it is wrong, so it need not be confirmed.
        learning_times, latest = np.fmin(stamps, clock), self.learned_until
        for index in newest.tolist() if half_life else ():
            if clock[index] < stamps[index] <= max(latest, clock[index]) + (half_life or 0):
                learning_times[index] = latest = stamps[index]
        return clock, learning_times

    def after(self, stamps: Floats, clock: Floats, learning_times: Floats, now: float) -> "Clock":
        """The clock once these records, which are the first of those last read, have been taken."""
        if not len(stamps):
            return self
        learned_until = max(self.learned_until, float(learning_times.max()))
        return Clock(float(clock[-1]), self._witnessed(stamps, now).leads, learned_until)

    def _witnessed(self, stamps: Floats, now: float) -> "Clock":
        leads = stamps[~np.isnan(stamps)][-WITNESSES:] - now
        return Clock(self.time, (*self.leads, *leads.tolist())[-WITNESSES:])


def _largest_rising_set(stamps: Floats, start: float) -> Bools:
    """The longest subsequence that never falls, from `start` up. Of several, the earliest in time."""
    eligible = stamps >= start
    indices, values = np.flatnonzero(eligible), stamps[eligible]
    if (values[1:] >= values[:-1]).all():
        return eligible
    # Patience sorting: `ends[n]` is the lowest stamp that ends a subsequence of n + 1 so far.
    ends: list[float] = []
    ranks = []
    for value in values.tolist():
        ranks.append(rank := bisect_right(ends, value))
        ends[rank : rank + 1] = (value,)
    members, wanted = [], len(ends) - 1
    for place in reversed(range(len(ranks))):
        if ranks[place] == wanted:
            members.append(place)
            wanted -= 1
    chosen = np.zeros(len(stamps), np.bool_)
    chosen[indices[members]] = True
    return chosen
