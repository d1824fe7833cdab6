"""The names that a batch brings to a model: found, and admitted in the order of the rows that bring them."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from stream_gnb.errors import Fault
from stream_gnb.model import limits
from stream_gnb.model.accumulator import Accumulator, Category
from stream_gnb.model.layout import Bools, Ints
from stream_gnb.model.names import Feature, Label, as_feature, as_label
from stream_gnb.model.rows import Coded, Rows

_HEAD = 2000  # Rows. A new name is usually among the first few, and then the others need not be searched.


class _Use(NamedTuple):
    """A row has a name that the model lacks. Uses sort by row, and within one the class comes first."""

    row: int
    rank: int  # Its feature's place among the row's; -1 for the label.
    feature: Feature | None
    value: Label | None  # The label, or a category's value.


class Newcomers:
    """With a `leader`, a name is admitted if that model has it. Else it is if it fits the limits."""

    def __init__(self, model: Accumulator, leader: Accumulator | None = None) -> None:
        self.classes: dict[Label, int] = {}  # With the row that brings each.
        self.features: dict[Feature, None] = {}
        self.categories: dict[Category, None] = {}
        self.refused: dict[int, Fault] = {}
        self.turned_away: dict[tuple[Feature, Label | None], None] = {}  # Features, or categories' values.
        self._model, self._leader = model, leader
        self._values = Counter[Feature]()

    def admit(self, use: _Use) -> None:
        if use.row in self.refused:
            return
        if use.feature is None:
            self._admit_class(use.row, use.value)
        elif not (
            self._admit_feature(use.feature)
            and (use.value is None or self._admit_value(use.feature, use.value))
        ):
            self.turned_away[use.feature, use.value] = None

    def values_left_out(self, rows: Rows, learning: Bools) -> int:
        """A model only grows, so a name that was turned away once would be at each of its uses."""
        if not (away := self.turned_away):
            return 0
        is_away = np.array([(name, None) in away for name in rows.names], np.bool_)
        count = np.count_nonzero(learning[_values_of(rows, is_away)[0]]) if is_away.any() else 0
        for name, column in rows.categories.items():
            codes = [code for code, value in enumerate(column.values) if (name, value) in away]
            count += np.count_nonzero(learning & column.among(codes))
        return int(count)

    def _admit_class(self, row: int, label: Any) -> None:
        if label in self.classes:
            return
        if self._leader is None and (why := limits.why_class_does_not_fit(label, *self._counts())):
            self.refused[row] = Fault("limit", why)
        else:
            self.classes[label] = row

    def _admit_feature(self, name: Feature) -> bool:
        if name in self.features or name in self._model.features:
            return True
        count = len(self._model.features) + len(self.features)
        if (
            fits := name in self._leader.features
            if self._leader
            else limits.feature_fits(*self._counts(), count)
        ):
            self.features[name] = None
        return fits

    def _admit_value(self, name: Feature, value: Label) -> bool:
        if (name, value) in self.categories:
            return True
        count = len(self._model.slots[name]) + self._values[name]
        if (
            fits := value in self._leader.slots[name]
            if self._leader
            else limits.value_fits(*self._counts(), count)
        ):
            self.categories[name, value] = None
            self._values[name] += 1
        return fits

    def _counts(self) -> tuple[int, int]:
        model = self._model
        names = len(model.features) + len(self.features) + model.slot_count + len(self.categories)
        return len(model.classes) + len(self.classes), names


def find_newcomers(
    model: Accumulator, rows: Rows, learning: Bools, leader: Accumulator | None, all_columns: bool
) -> Newcomers:
    """A feature comes with the first row that has a value for it, or with `all_columns` at once."""
    order = {name: rank for rank, name in enumerate(rows.order or (*rows.names, *rows.categories))}
    first = int(learning.argmax())
    columns = [
        _Use(first, rank, as_feature(name), None)
        for name, rank in order.items()
        if all_columns and name not in model.features
    ]
    for every in (False, True):  # If a row is refused, its names come with their later uses.
        newcomers = Newcomers(model, leader)
        uses = [*columns, *_uses(model, rows, learning, order, every, all_columns)]
        for use in sorted(uses, key=lambda use: use[:2]):
            newcomers.admit(use)
        if not newcomers.refused:
            break
    return newcomers


def _uses(
    model: Accumulator, rows: Rows, learning: Bools, order: dict[Feature, int], every: bool, all_columns: bool
) -> Iterator[_Use]:
    """Each new name's first use, or `every` one."""
    assert rows.labels is not None
    for row, label in _new_values(rows.labels, model.classes, learning, every):
        yield _Use(row, -1, None, label)
    for name, slots in model.slots.items():
        if name in rows.categories:
            for row, value in _new_values(rows.categories[name], slots, learning, every):
                yield _Use(row, order.get(name, len(order)), name, value)
    new = [j for j, name in enumerate(rows.names) if name not in model.columns]
    if not new or all_columns:
        return
    where, columns = _values_of(rows, np.isin(np.arange(len(rows.names)), new))
    for row, column in _picked(where[learning[where]], columns[learning[where]], every):
        name = rows.names[column]
        yield _Use(row, order.get(name, len(order)), as_feature(name), None)


def _values_of(rows: Rows, chosen: Bools) -> tuple[Ints, Ints]:
    """The row and the name's index of each value that the chosen numeric features have."""
    return rows.entries(~np.isnan(rows.values) & (chosen if rows.columns is None else chosen[rows.columns]))


def _new_values(
    column: Coded, known: dict[Label, int], learning: Bools, every: bool
) -> Iterator[tuple[int, Label]]:
    if not (new := [code for code, value in enumerate(column.values) if value not in known]):
        return
    head = Coded(column.values, column.codes[:_HEAD])
    where = np.flatnonzero(learning[:_HEAD] & head.among(new))
    if every or len(np.unique(head.codes[where])) < len(new):
        where = np.flatnonzero(learning & column.among(new))
    for row, code in _picked(where, column.codes[where].astype(np.int64, copy=False), every):
        yield row, as_label(column.values[code])


def _picked(rows: Ints, codes: Ints, every: bool) -> Iterator[tuple[int, int]]:
    """Rows with their codes: all, or only each code's first."""
    if not every:
        first = np.full(codes.max(initial=0) + 1, len(codes))
        np.minimum.at(first, codes, np.arange(len(codes)))
        picked = np.sort(first[first < len(codes)])
        rows, codes = rows[picked], codes[picked]
    return zip(rows.tolist(), codes.tolist(), strict=True)
