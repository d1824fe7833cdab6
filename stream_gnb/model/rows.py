"""Rows in columns, and their predictions: what a batch looks like on its way in and out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_gnb.errors import quoted
from stream_gnb.model.layout import NO_INTS, Bools, Floats, Ints
from stream_gnb.model.names import Feature, Label, is_missing


class Coded(NamedTuple):
    """A column as its distinct values, and for each row an index into them; -1 is missing."""

    values: Sequence[Any]
    codes: NDArray[np.integer]

    @classmethod
    def of(cls, column: Sequence[Any]) -> "Coded":
        index: dict[Any, int] = defaultdict(count().__next__)
        try:
            codes = np.fromiter(map(index.__getitem__, column), np.int64, len(column))
        except TypeError:
            return cls.of([_hashable(value) for value in column])
        values = list(index)
        missing = [is_missing(value) for value in values]
        return cls(values, np.where(np.array(missing)[codes], -1, codes) if any(missing) else codes)

    def through(self, table: Sequence[int]) -> Ints:
        """Each row's entry in `table`, which has one per value; -1 stays -1. This may be `codes` itself."""
        if list(table) == list(range(len(table))) and _within(self.codes, -1, len(table)):
            return np.require(self.codes, np.int64, ["C", "A"])
        return np.array([*table, -1], np.int64).take(self.codes)

    def tolist(self) -> list[Any]:
        """Each row's value; None where it is missing."""
        return list(map([*self.values, None].__getitem__, self.codes.tolist()))

    def among(self, codes: Iterable[int]) -> Bools:
        """Which rows have one of these codes."""
        picked = np.zeros(len(self.values) + 1, np.bool_)
        picked[list(codes)] = True
        return picked.take(self.codes)


class _Unhashable:
    """Stands in for a list or the like, until its row is refused."""

    def __init__(self, value: object) -> None:
        self._text = quoted(value)

    def __repr__(self) -> str:
        return self._text


def _hashable(value: object) -> object:
    try:
        hash(value)
    except TypeError:
        return _Unhashable(value)
    return value


@dataclass(slots=True)
class Rows:
    """Dense rows have `values[row, name]`. Sparse row `i` has `values[starts[i]:starts[i + 1]]`,
    and `columns` holds each value's index into `names`. NaN is a missing value.
    """

    names: Sequence[Feature]  # Of the numeric features.
    values: Floats
    categories: Mapping[Feature, Coded] = field(default_factory=dict)
    labels: Coded | None = None  # A row without one is not learned.
    weights: Floats | None = None
    times: Floats | None = None
    queried: Bools | None = None  # The rows to predict; None is all.
    columns: Ints | None = None
    starts: Ints | None = None
    order: Sequence[Feature] = ()  # How the caller ordered numeric and categorical features among each other.

    def __post_init__(self) -> None:
        self.check()

    def check(self) -> None:
        """Kernels read memory as it lies, and check no index. Raises ValueError, which only a bug can cause.

        One thing is left to `repeats`, because users' data can cause it: a sparse row with a name twice.
        """
        self.values = np.require(self.values, np.float64, ["A"] if self.values.flags.forc else ["C", "A"])
        self.weights, self.times = _plain(self.weights, np.float64), _plain(self.times, np.float64)
        self.columns, self.starts = _plain(self.columns, np.int64), _plain(self.starts, np.int64)
        self.queried = _plain(self.queried, np.bool_)
        if self.columns is None or self.starts is None:
            fits = self.columns is self.starts and self.values.shape[1:] == (len(set(self.names)),) == (
                len(self.names),
            )
        else:
            fits = (
                self.values.shape == self.columns.shape == (self.values.size,)
                and self.starts.ndim == 1
                and self.starts[:1].tolist() + self.starts[-1:].tolist() == [0, self.values.size]
                and bool((self.starts[1:] >= self.starts[:-1]).all())
                and _within(self.columns, 0, len(self.names))
            )
        # Codes need no bounds here: they reach a kernel through a table, which checks them.
        coded = [column.codes for column in (self.labels, *self.categories.values()) if column]
        per_row = [
            column for column in (self.weights, self.times, self.queried, *coded) if column is not None
        ]
        if not (fits and all(column.shape == (len(self),) for column in per_row)):
            raise ValueError("The rows' arrays do not fit each other.")

    def repeats(self) -> tuple[Ints, Ints]:
        """The rows that have one name twice, each with an index of that name."""
        if self.starts is None or self.columns is None:
            return NO_INTS, NO_INTS
        columns = self.columns
        if len(set(self.names)) < len(self.names):
            first: dict[Feature, int] = {}
            columns = np.array([first.setdefault(name, j) for j, name in enumerate(self.names)])[columns]
        keys = np.repeat(np.arange(len(self)) * len(self.names), np.diff(self.starts)) + columns
        if not (keys[1:] > keys[:-1]).all():
            keys.sort()
        return np.divmod(keys[1:][keys[1:] == keys[:-1]], max(len(self.names), 1))

    def __len__(self) -> int:
        return len(self.values) if self.starts is None else len(self.starts) - 1

    def take(self, rows: Ints) -> "Rows":
        def some(column: Any) -> Any:
            if isinstance(column, Coded):
                return Coded(column.values, column.codes[rows])
            return None if column is None else column[rows]

        values, columns, starts = self.values, None, None
        if self.starts is None or self.columns is None:
            values = values[rows]
        else:
            sizes = np.diff(self.starts)[rows]
            starts = np.concatenate([[0], np.cumsum(sizes)])
            entries = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], sizes)
            values, columns = values[entries], self.columns[entries]
        categories = {name: some(column) for name, column in self.categories.items()}
        labels, weights, times, queried = map(some, (self.labels, self.weights, self.times, self.queried))
        return Rows(
            self.names, values, categories, labels, weights, times, queried, columns, starts, self.order
        )

    def entries(self, mask: Bools) -> tuple[Ints, Ints]:
        """The row, and the index into `names`, of each value picked by a mask shaped like `values`."""
        picked = np.flatnonzero(mask)
        if self.starts is None or self.columns is None:
            return np.divmod(picked, max(len(self.names), 1))
        return np.searchsorted(self.starts, picked, side="right") - 1, self.columns[picked]


def _within(codes: NDArray[np.integer], least: int, count: int) -> bool:
    return not codes.size or bool(least <= codes.min() and codes.max() < count)


def _plain(column: NDArray[Any] | None, dtype: type) -> NDArray[Any] | None:
    return None if column is None else np.require(column, dtype, ["C", "A"])


class Threshold(NamedTuple):
    """Predict `label` when its probability is at least this, and else the best other class."""

    label: Label
    probability: float


class Explanation(NamedTuple):
    """Why one class beat the next: `prior + sum(features.values()) == log_odds`."""

    prediction: Label
    runner_up: Label
    log_odds: float
    prior: float
    features: dict[Feature, float]  # Largest in size first. A positive share speaks for `prediction`.


class Reasons(NamedTuple):
    """For each row, the features that weighed most, with their log-odds."""

    names: Sequence[Feature]
    places: Ints  # [row, rank]: an index into `names`, or -1 once the row has no more features.
    shares: Floats

    def take(self, rows: Ints) -> "Reasons":
        return Reasons(self.names, self.places[rows], self.shares[rows])

    def dicts(self) -> list[dict[str, float]]:
        names = [*map(str, self.names), ""]
        ranks = [
            zip(map(names.__getitem__, places), shares, strict=True)
            for places, shares in zip(self.places.T.tolist(), self.shares.T.tolist(), strict=True)
        ]
        reasons = list(map(dict, zip(*ranks, strict=True)))
        for row in np.flatnonzero(self.places[:, -1] < 0).tolist():
            pairs = zip(self.places[row].tolist(), self.shares[row].tolist(), strict=True)
            reasons[row] = {names[place]: share for place, share in pairs if place >= 0}
        return reasons


@dataclass(slots=True)
class Predictions:
    classes: list[Label]
    best: Ints  # An index into `classes`, or -1 before any learning.
    probabilities: Floats  # [row, class]; 0 for a class that was not known yet.
    known_from: Ints  # For each class, the first row at which it was known.
    reasons: Reasons | None = None
    left_out: int = 0  # Values that were not learned, because their names would pass a limit.

    def __len__(self) -> int:
        return len(self.best)

    def segments(self) -> Iterator[tuple[int, int, list[int]]]:
        """Runs of rows, each with the indices of the classes that were known throughout it."""
        edges = sorted({0, len(self), *np.minimum(self.known_from, len(self)).tolist()})
        for start, stop in pairwise(edges):
            yield start, stop, np.flatnonzero(self.known_from <= start).tolist()

    def take(self, rows: Ints) -> "Predictions":
        """Only these rows, which are in ascending order."""
        if len(rows) == len(self):
            return self
        reasons = self.reasons and self.reasons.take(rows)
        known_from = np.searchsorted(rows, self.known_from)
        return Predictions(
            self.classes, self.best[rows], self.probabilities[rows], known_from, reasons, self.left_out
        )

    def labels(self) -> NDArray[Any]:
        """An array of numbers or booleans where all labels are such, else of objects."""
        kinds = set(map(type, self.classes))
        if len(kinds) == 1 and str not in kinds and self.best.min(initial=0) >= 0:
            as_indices = kinds == {int} and self.classes == list(range(len(self.classes)))
            return self.best if as_indices else np.array(self.classes).take(self.best)
        return np.array([*self.classes, None], object).take(self.best)
