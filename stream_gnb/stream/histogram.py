"""For each class, a histogram of the probabilities that it was given, and of how often they came true.

Bins start on a fine grid of log-odds, and only those in use are kept. `thinned` joins neighbours as a
t-digest does (Dunning and Ertl, 2019): a bin may hold only a small share of the rows that score above it,
and of the class's own rows. So the top of the ranking, where a rare class is decided, stays sharp.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_gnb.model import Bools, Floats, Ints

STEPS = 2**14  # Of the grid. Near even odds, a step is 0.2% of the odds.
HALF_WAY = 16.0  # The log-odds half way from the middle of the grid to its end.
CLASS_SHIFT = 15  # A bin's key holds its class, its step, and in the lowest bit whether it was joined.
RECALL_SHARE = 0.4  # Of a thinned histogram's cells, those that follow recall. The others follow rank.


class Curve(NamedTuple):
    """One class's bins, from the highest probability down. The counts are running totals."""

    steps: Ints
    rows: Ints
    positives: Ints  # The rows that were of this class.
    joined: NDArray[np.bool_]  # The bin holds several probabilities, not one tie.

    def roc_auc(self) -> float:
        found, false = np.append(0, self.positives), np.append(0, self.rows - self.positives)
        return float(np.trapezoid(found / found[-1], false / false[-1]))

    def average_precision(self) -> float:
        rows, positives = np.diff(self.rows, prepend=0), np.diff(self.positives, prepend=0)
        # Tied rows all get the precision at the end of their bin, as in scikit-learn. Rows that were only
        # joined lie all along it, so they get the precision at its middle.
        back = self.joined / 2
        precision = (self.positives - back * (positives - 1)) / (self.rows - back * (rows - 1))
        return float(positives @ precision / self.positives[-1])

    def at_least(self, probability: float) -> tuple[int, int]:
        """The rows that had at least this probability, and the positives among them."""
        bins = np.count_nonzero(self.steps >= _steps(np.array([probability])))
        return (int(self.rows[bins - 1]), int(self.positives[bins - 1])) if bins else (0, 0)

    def probabilities(self) -> Floats:
        squeezed = (self.steps + 0.5) / (STEPS / 2) - 1
        return np.exp(-np.logaddexp(0, -HALF_WAY * squeezed / (1 - np.abs(squeezed))))


class Histogram(NamedTuple):
    """Classes are numbers from 0. The keys ascend."""

    keys: Ints
    rows: Ints
    positives: Ints

    @classmethod
    def empty(cls) -> "Histogram":
        return cls(*np.zeros((3, 0), np.int64))

    @classmethod
    def of(cls, classes: Ints, probabilities: Floats, truth: Ints) -> "Histogram":
        """`probabilities[i]` is what each row gave to the class `classes[i]`."""
        # Until they are counted, the lowest bit tells a positive. Sorting 32 bits is the quickest count.
        marks = _steps(probabilities) << 1
        marks |= classes[:, None] == truth
        marks |= classes.astype(np.int32)[:, None] << CLASS_SHIFT
        distinct, rows = np.unique(marks, return_counts=True, sorted=True)
        keys = distinct.astype(np.int64) & ~1
        return cls(keys, rows, rows * (distinct & 1))._summed(_starts(keys))

    @classmethod
    def merged(cls, parts: Sequence["Histogram"]) -> "Histogram":
        keys, rows, positives = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        return cls(keys, rows[order], positives[order])._summed(_starts(keys))

    def renumbered(self, numbers: Ints) -> "Histogram":
        """With class `c` as `numbers[c]`. The keys may no longer ascend, so this is only for `merged`."""
        classes = self.keys >> CLASS_SHIFT
        return self._replace(keys=self.keys + ((numbers[classes] - classes) << CLASS_SHIFT))

    def thinned(self, cells: int) -> "Histogram":
        """With at most about twice `cells` bins for each class."""
        classes = self.keys >> CLASS_SHIFT
        first = _starts(classes)
        sizes = _sizes(first, len(classes))
        if sizes.max(initial=0) <= cells:
            return self

        def from_the_top(counts: Ints) -> tuple[Ints, Ints]:
            """For each bin, the count above it and the count in all, within its class."""
            running, totals = counts.cumsum(), np.add.reduceat(counts, first)
            return np.repeat(totals.cumsum(), sizes) - running, np.repeat(np.maximum(totals, 1), sizes)

        (above, rows), (found, positives) = from_the_top(self.rows), from_the_top(self.positives)
        depth = RECALL_SHARE * found / positives + (1 - RECALL_SHARE) * np.log1p(above) / np.log1p(rows)
        top_cell = (cells * depth).astype(np.int64)
        # A bin that reaches into another cell stays alone, so that a large tie keeps its exact place.
        alone = _differs(top_cell)
        alone[first] = True
        alone[1:] |= alone[:-1].copy()
        starts = np.flatnonzero(alone)
        thin = self._summed(starts)
        middles = np.add.reduceat(self.keys * self.rows.astype(np.float64), starts) / thin.rows
        joined = _sizes(starts, len(classes)) > 1
        return thin._replace(keys=np.where(joined, middles.astype(np.int64) | 1, thin.keys))

    def curve(self, number: int, rows: int, positives: int) -> Curve:
        """Of all `rows` and the class's `positives`, those not here came before it was known: they got 0."""
        start, stop = np.searchsorted(self.keys, [number << CLASS_SHIFT, (number + 1) << CLASS_SHIFT])
        keys, in_bin, found = (column[start:stop][::-1] for column in self)
        keys = keys - (number << CLASS_SHIFT)
        above_zero = np.count_nonzero(keys)
        return Curve(
            np.append(keys[:above_zero] >> 1, 0),
            np.append(in_bin[:above_zero].cumsum(), rows),
            np.append(found[:above_zero].cumsum(), positives),
            np.append(keys[:above_zero] & 1, 0).astype(np.bool_),
        )

    def _summed(self, starts: Ints) -> "Histogram":
        rows, positives = (np.add.reduceat(counts, starts) for counts in (self.rows, self.positives))
        return Histogram(self.keys[starts], rows, positives)


def _steps(probabilities: Floats) -> NDArray[np.int32]:
    """Log-odds, squeezed into a finite range so that 1e-200 still ranks above 1e-210. Step 0 is for 0."""
    odds = 1 - probabilities
    with np.errstate(divide="ignore"):
        np.divide(probabilities, np.abs(odds, out=odds), out=odds)
        log_odds = np.log(odds, out=odds).astype(np.float32)
    log_odds.clip(-1e6, 1e6, out=log_odds)
    log_odds /= np.abs(log_odds) + HALF_WAY
    log_odds += 1
    log_odds *= STEPS / 2
    return log_odds.astype(np.int32)


def _starts(ascending: Ints) -> Ints:
    return np.flatnonzero(_differs(ascending))


def _sizes(starts: Ints, end: int) -> Ints:
    return np.concatenate([starts[1:], [end]]) - starts


def _differs(values: Ints) -> Bools:
    """Which values are not the one before. `np.diff` takes several times as long on short arrays."""
    differs = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=differs[1:])
    return differs
