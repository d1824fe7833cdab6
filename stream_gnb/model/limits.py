"""How far a model may grow. The limits stop a unique id in every key or label from exhausting memory."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from stream_gnb.errors import Fault, quoted
from stream_gnb.model.accumulator import Accumulator, Category
from stream_gnb.model.layout import Bools, Ints
from stream_gnb.model.names import Feature, Label, as_feature, as_label
from stream_gnb.model.rows import Coded, Rows

MOST_CLASSES = 1_000
MOST_FEATURES = 20_000
MOST_VALUES_PER_CATEGORY = 10_000
MOST_CELLS = 2_000_000  # Classes times the sum of features and category values.


class Names(NamedTuple):
    classes: list[Label]
    features: list[Feature]
    categories: list[Category]


class Newcomers:
    """Names that a model is about to gain."""

    def __init__(self, model: Accumulator, limited: bool) -> None:
        self.classes: dict[Label, int] = {}  # With the row that brings each.
        self.features: dict[Feature, None] = {}
        self.categories: dict[Category, None] = {}
        self.refused: dict[int, Fault] = {}
        self._model, self._limited = model, limited
        self._values = Counter[Feature]()

    def admit(self, row: int, names: Names) -> None:
        """Take all of a row's new names, or refuse the row."""
        categories = [pair for pair in names.categories if pair not in self.categories]
        features = [*names.features, *(name for name, _ in categories if name not in names.features)]
        new = Names(
            [label for label in names.classes if label not in self.classes],
            [name for name in features if name not in self.features and name not in self._model.features],
            categories,
        )
        if self._limited and (excess := self._excess(new)):
            self.refused[row] = Fault("limit", excess)
            return
        self.classes.update(dict.fromkeys(new.classes, row))
        self.features.update(dict.fromkeys(new.features))
        self.categories.update(dict.fromkeys(new.categories))
        self._values.update(name for name, _ in new.categories)

    def _excess(self, new: Names) -> str | None:
        model = self._model
        classes = len(model.classes) + len(self.classes) + len(new.classes)
        features = len(model.features) + len(self.features) + len(new.features)
        values = model.slot_count - len(model.slots) + len(self.categories) + len(new.categories)
        if new.classes and classes > MOST_CLASSES:
            return (
                f"The label {quoted(new.classes[0])} would pass the limit of {MOST_CLASSES:,} classes. "
                "Check that the label is not an id or a measurement."
            )
        if new.features and features > MOST_FEATURES:
            return (
                f"The feature {quoted(new.features[-1])} would pass the limit of {MOST_FEATURES:,} features. "
                "Check that no id is used as a feature's name."
            )
        for name, value in new.categories:
            if len(model.slots[name]) + self._values[name] >= MOST_VALUES_PER_CATEGORY:
                return (
                    f"{quoted(name)} is {quoted(value)}, which would pass the limit of "
                    f"{MOST_VALUES_PER_CATEGORY:,} values in a category. Ignore it, or group its values."
                )
        if any(new) and classes * (features + values) > MOST_CELLS:
            return (
                f"{classes:,} classes times {features + values:,} features and category values would pass "
                f"the limit of {MOST_CELLS:,}. Use fewer of either."
            )
        return None


def find_newcomers(model: Accumulator, rows: Rows, learning: Bools, limited: bool) -> Newcomers:
    """The names that the `learning` rows bring, and the rows that would take the model past a limit."""
    firsts = [use.firsts() for use in _uses(model, rows, learning, every=False)]
    newcomers = _admit_in_order(model, rows, learning, firsts, limited)
    if newcomers.refused:  # Then later rows with the same names count too.
        return _admit_in_order(model, rows, learning, list(_uses(model, rows, learning, every=True)), limited)
    return newcomers


class _Uses(NamedTuple):
    """Row `rows[i]` has the new name `name(codes[i])`."""

    field: str  # Of `Names`.
    name: Callable[[int], Any]
    codes: Ints
    rows: Ints

    def firsts(self) -> "_Uses":
        first = np.full(self.codes.max(initial=0) + 1, len(self.codes))
        np.minimum.at(first, self.codes, np.arange(len(self.codes)))
        picked = np.sort(first[first < len(self.codes)])
        return self._replace(codes=self.codes[picked], rows=self.rows[picked])


def _admit_in_order(
    model: Accumulator, rows: Rows, learning: Bools, uses: list[_Uses], limited: bool
) -> Newcomers:
    newcomers = Newcomers(model, limited)
    if rows.columns is None:  # A table brings all of its columns, even an empty one.
        names = [name for name in rows.order or (*rows.names, *rows.categories) if name not in model.features]
        newcomers.admit(-1, Names([], list(map(as_feature, names)), []))
        if refusal := newcomers.refused.get(-1):
            newcomers.refused = dict.fromkeys(np.flatnonzero(learning).tolist(), refusal)
            return newcomers
    by_row: dict[int, Names] = defaultdict(lambda: Names([], [], []))
    for use in uses:
        for code, row in zip(use.codes.tolist(), use.rows.tolist(), strict=True):
            getattr(by_row[row], use.field).append(use.name(code))
    for row in sorted(by_row):
        newcomers.admit(row, by_row[row])
    return newcomers


def _uses(model: Accumulator, rows: Rows, learning: Bools, every: bool) -> Iterator[_Uses]:
    """Unless `every` is set, uses may be left out once each new name has had its first."""

    def in_column(
        field: str, column: Coded, known: dict[Label, int], feature: Feature | None
    ) -> Iterator[_Uses]:
        def name(code: int) -> Label | Category:
            value = as_label(column.values[code])
            return value if feature is None else (feature, value)

        if new := [code for code, value in enumerate(column.values) if value not in known]:
            head = Coded(column.values, column.codes[:2000])
            where = np.flatnonzero(learning[:2000] & head.among(new))
            if every or len(np.unique(head.codes[where])) < len(new):
                where = np.flatnonzero(learning & column.among(new))
            yield _Uses(field, name, column.codes[where].astype(np.int64, copy=False), where)

    assert rows.labels is not None
    yield from in_column("classes", rows.labels, model.classes, None)
    for feature in model.slots:
        if feature in rows.categories:
            yield from in_column("categories", rows.categories[feature], model.slots[feature], feature)
    if rows.columns is not None and (
        new := [j for j, name in enumerate(rows.names) if name not in model.columns]
    ):
        where, codes = rows.entries(Coded(rows.names, rows.columns).among(new) & ~np.isnan(rows.values))
        kept = learning[where]
        yield _Uses("features", lambda code: as_feature(rows.names[code]), codes[kept], where[kept])
