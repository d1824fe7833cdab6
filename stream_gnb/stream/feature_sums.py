"""A few sums for each feature over a stretch of events, and the changes that two stretches can show.

A value's size is taken on a log scale, where a change of unit is a shift and an outlier counts for little.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_gnb.model import Bools, Floats, Ints

USUAL_SHARE = 0.2  # A feature that is in fewer of the events than this may come and go.
RARER = 8.0  # To vanish is to become this many times rarer.
FEWEST_VALUES = 30  # It takes this many values, or their absence, to say anything.
# A new unit multiplies the typical size by at least a factor, and moves it by at least so many deviations.
# Either pair will do: a narrow feature shows a small factor, and a wide one only a large factor.
NEW_UNIT = ((2.0, 3.0), (25.0, 1.5))
STANDARD_ERRORS = 5.0  # It takes 25 outliers, however large, to move a mean by this many.
LARGEST_COUNT = 60  # Whole numbers up to here are counts, flags or parts of a date, and have no unit.
LARGEST = 1e25  # A value counts as no more in a total, which is stored in 32 bits.
WIDEST_LEARNED = 3.0  # Past this ratio of deviation to mean, the two say little about the typical size.


class Sums(NamedTuple):
    """Each has an entry for every feature. Those of two stretches add up."""

    events: Floats
    present: Floats
    total: Floats
    measured: Floats  # The values that may have a unit: not a category, and not a small whole number.
    nonzero: Floats
    log_sum: Floats  # Of the sizes of the values that are not zero.
    log_squares: Floats

    @classmethod
    def of_values(cls, events: int, features: Ints, values: Floats, width: int) -> "Sums":
        """`values[i]` is a value of the feature `features[i]`."""
        sizes = np.abs(values)
        logs = np.log(sizes + (sizes == 0))
        measured = (sizes > LARGEST_COUNT) | (sizes != np.floor(sizes))
        parts = (None, values.clip(-LARGEST, LARGEST), measured, sizes > 0, logs, logs**2)
        totals = (np.bincount(features, part, width).astype(np.float64) for part in parts)
        return cls(np.full(width, float(events)), *totals)

    @property
    def share(self) -> Floats:
        return _ratio(self.present, self.events)

    @property
    def mean(self) -> Floats:
        return _ratio(self.total, self.present)

    @property
    def log_mean(self) -> Floats:
        return _ratio(self.log_sum, self.nonzero)

    @property
    def log_deviation(self) -> Floats:
        return np.sqrt(np.maximum(_ratio(self.log_squares, self.nonzero) - self.log_mean**2, 0))


def sums_like(events: float, share: float, mean: float, deviation: float) -> list[float]:
    """One feature's sums, guessed from what a model knows of it by taking it to be log-normal."""
    present = events * share
    total = present * float(np.clip(np.nan_to_num(mean), -LARGEST, LARGEST))
    if not deviation < WIDEST_LEARNED * abs(mean):
        return [events, present, total, 0, 0, 0, 0]
    spread = math.log1p((deviation / mean) ** 2)
    centre = math.log(abs(mean)) - spread / 2
    measured = present * (abs(mean) > LARGEST_COUNT)
    return [events, present, total, measured, present, present * centre, present * (spread + centre**2)]


class Changes(NamedTuple):
    """Each has an entry for every feature."""

    vanished: Bools
    appeared: Bools
    zeroed: Bools  # It still comes, as 0: the way that many producers spell a value that they have lost.
    rescaled: Bools

    @classmethod
    def between(cls, past: Sums, recent: Sums) -> "Changes":
        def gone(before: Sums, after: Sums) -> Bools:
            is_sure = np.minimum(before.present, before.share * after.events) >= FEWEST_VALUES
            return is_sure & (before.share >= USUAL_SHARE) & (after.share * RARER < before.share)

        shift = np.abs(recent.log_mean - past.log_mean)
        moved = np.logical_or.reduce(
            [(shift >= math.log(factor)) & (shift >= far * past.log_deviation) for factor, far in NEW_UNIT]
        )
        moved &= shift * np.sqrt(recent.nonzero) >= STANDARD_ERRORS * recent.log_deviation
        has_unit = (2 * past.measured > past.nonzero) | (2 * recent.measured > recent.nonzero)
        was_never_zero = past.measured >= np.maximum(0.9 * past.present, FEWEST_VALUES)
        return cls(
            vanished=gone(past, recent),
            appeared=gone(recent, past),
            zeroed=was_never_zero & (recent.present >= FEWEST_VALUES) & (recent.nonzero == 0),
            rescaled=moved & has_unit & (np.minimum(past.nonzero, recent.nonzero) >= FEWEST_VALUES),
        )

    @property
    def differs(self) -> Bools:
        return np.logical_or.reduce(self)


def _ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.maximum(whole, 1e-9)
