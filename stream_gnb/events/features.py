"""Turns JSON objects into sparse rows. It works a level of nesting at a time, on all records at once."""

import struct
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import chain, compress
from math import nan
from typing import Any, NamedTuple

import numpy as np

from stream_gnb.errors import Fault, listed, quoted
from stream_gnb.events.mapping import EventMapping
from stream_gnb.events.values import number_of
from stream_gnb.model import LONGEST_NAME, MOST_FEATURES, Bools, Coded, Feature, Floats, Ints, Rows

DEEPEST_NESTING = 32


class Role(IntEnum):
    UNUSED = 0
    ON_THE_WAY = 1  # Not included itself, but something inside it is.
    CATEGORY = 2
    NUMBER = 3


class Features(NamedTuple):
    rows: Rows
    found: Bools  # Whether a row had any feature, even a null one.
    refused: dict[int, Fault]


class _Level(NamedTuple):
    """Objects at one depth, each with its row and an index into `prefixes`."""

    objects: Sequence[dict[str, Any]]
    rows: Ints
    parents: Ints
    prefixes: Sequence[str]


class FeatureReader:
    def __init__(self, mapping: EventMapping, categorical: Iterable[Feature]) -> None:
        root = f"{mapping.features or 'features'}."

        def below_root(paths: Iterable[str | None]) -> tuple[str, ...]:
            given = [path for path in paths if path]
            return tuple({f"{name}." for path in given for name in (path, path.removeprefix(root))})

        reserved = [mapping.id, mapping.label, mapping.weight, mapping.time]
        # A change event repeats the row's id and label under "before".
        reserved += [f".{path}".replace(".after.", ".before.")[1:] for path in reserved if path]
        self._unused = below_root([*reserved, *mapping.ignore])
        self._included = below_root(mapping.include)
        self.categorical = dict.fromkeys(categorical)
        self.missing = frozenset(mapping.missing)

    def read(self, objects: Sequence[dict[str, Any]]) -> Features:
        reading = _Reading(self, len(objects))
        level: _Level | None = _Level(
            objects, np.arange(len(objects)), np.zeros(len(objects), np.int64), [""]
        )
        for _ in range(DEEPEST_NESTING):
            if not (level := level and reading.descend(level)):
                break
        for row in level.rows.tolist() if level else ():
            reading.refuse(
                row, "limit", f"The features are nested over {DEEPEST_NESTING} deep. Ignore that field."
            )
        return reading.result()

    def role(self, name: str) -> Role:
        path = f"{name}."
        if path.startswith(self._unused):
            return Role.UNUSED
        if self._included and not path.startswith(self._included):
            return Role.ON_THE_WAY if any(p.startswith(path) for p in self._included) else Role.UNUSED
        return Role.CATEGORY if name in self.categorical else Role.NUMBER


def as_object(value: list[Any]) -> dict[str, Any]:
    """A list's items are named by position. One too long to be accepted is cut just past the limit."""
    return dict(zip(map(str, range(MOST_FEATURES + 1)), value, strict=False))


class _Reading:
    """One batch's features, as they are found."""

    def __init__(self, reader: FeatureReader, count: int) -> None:
        self._reader, self._count = reader, count
        self._names: dict[str, int] = {}
        self._names_met = 0
        self._entries: list[tuple[Ints, Ints, Floats]] = []  # Rows, indices into `_names`, and values.
        self._categories: dict[Feature, list[Any]] = {}
        self._texts: dict[int, dict[str, Any]] = {}  # By row: the values that should have been numbers.
        self._found = np.zeros(count, np.bool_)
        self._refused: dict[int, Fault] = {}

    def refuse(self, row: int, kind: str, reason: str) -> None:
        self._refused.setdefault(row, Fault(kind, reason))

    def descend(self, level: _Level) -> _Level | None:
        """Take this level's values, and return the objects nested in it."""
        sizes = np.fromiter(map(len, level.objects), np.int64, len(level.objects))
        if sizes.max(initial=0) > MOST_FEATURES:
            for row in level.rows[sizes > MOST_FEATURES].tolist():
                self.refuse(
                    row, "limit", f"An object or list has over {MOST_FEATURES:,} features. Ignore it."
                )
            objects = [item if len(item) <= MOST_FEATURES else {} for item in level.objects]
            return self.descend(level._replace(objects=objects))
        names, codes = _entry_names(level, sizes)
        rows, values = (
            np.repeat(level.rows, sizes),
            list(chain.from_iterable(map(dict.values, level.objects))),
        )
        name_roles = np.fromiter(map(self._reader.role, names), np.int8, len(names))
        if (name_roles != Role.NUMBER).any():
            self._take_categories(names, name_roles, codes, rows, values)
            kept = ((name_roles == Role.NUMBER) | (name_roles == Role.ON_THE_WAY))[codes]
            rows, codes, values = rows[kept], codes[kept], list(compress(values, kept.tolist()))
        numbers, others = plain_numbers(values)
        is_leaf = (name_roles == Role.NUMBER)[codes]
        nested = []
        for entry, wanted in zip(others.tolist(), is_leaf[others].tolist(), strict=True):
            value = values[entry]
            if type(value) is dict or type(value) is list:
                nested.append(entry)
            elif (number := number_of(value, self._reader.missing)) is not None:
                numbers[entry] = number
            elif wanted:
                self._texts.setdefault(int(rows[entry]), {})[names[codes[entry]]] = value
        is_leaf[nested] = False
        self._take_numbers(names, rows[is_leaf], codes[is_leaf], numbers[is_leaf])
        return (
            self._next_level(names, rows[nested], codes[nested], [values[e] for e in nested])
            if nested
            else None
        )

    def result(self) -> Features:
        for row, texts in self._texts.items():
            self.refuse(row, "value", _not_numbers(texts))
        rows, columns, values = self._entries[0]
        if len(self._entries) > 1:
            rows, columns, values = map(np.concatenate, zip(*self._entries, strict=True))
            order = np.argsort(rows, kind="stable")
            rows, columns, values = rows[order], columns[order], values[order]
        names = list(self._names)
        if self._names_met > len(names):  # As from {"a.b": 1} and {"a": {"b": 2}}.
            pairs, repeats = np.unique(rows * len(names) + columns, return_counts=True)
            for row, column in zip(*np.divmod(pairs[repeats > 1], len(names)), strict=True):
                self.refuse(
                    int(row), "value", f"Two fields have the path {quoted(names[column])}. Rename one."
                )
                values[rows == row] = nan
        categories = {name: Coded.of(column) for name, column in self._categories.items()}
        starts = np.searchsorted(rows, np.arange(self._count + 1))
        self._found |= starts[1:] > starts[:-1]
        return Features(
            Rows(names, values, categories, columns=columns, starts=starts), self._found, self._refused
        )

    def _take_categories(
        self, names: list[str], roles: Any, codes: Ints, rows: Ints, values: list[Any]
    ) -> None:
        for code in np.flatnonzero(roles == Role.CATEGORY).tolist():
            entries = np.flatnonzero(codes == code)
            column = self._categories.setdefault(names[code], [None] * self._count)
            for row, entry in zip(rows[entries].tolist(), entries.tolist(), strict=True):
                column[row] = values[entry]
            self._found[rows[entries]] = True

    def _take_numbers(self, names: list[str], rows: Ints, codes: Ints, numbers: Floats) -> None:
        used = np.flatnonzero(np.bincount(codes, minlength=len(names)))
        columns = np.zeros(len(names), np.int64)
        columns[used] = [self._names.setdefault(names[code], len(self._names)) for code in used.tolist()]
        self._names_met += len(used)
        self._entries.append((rows, columns[codes], numbers))

    def _next_level(self, names: list[str], rows: Ints, codes: Ints, values: list[Any]) -> _Level:
        objects = [value if type(value) is dict else as_object(value) for value in values]
        # Refused here, before a long name is repeated in each of its children's.
        if too_long := [code for code, name in enumerate(names) if len(name) > LONGEST_NAME]:
            for entry in np.flatnonzero(np.isin(codes, too_long)).tolist():
                name, objects[entry] = quoted(names[codes[entry]]), {}
                self.refuse(
                    int(rows[entry]), "limit", f"{name} is over {LONGEST_NAME} bytes long. Ignore it."
                )
        return _Level(objects, rows, codes, [f"{name}." for name in names])


def _entry_names(level: _Level, sizes: Ints) -> tuple[list[str], Ints]:
    """The distinct paths at this level, and each entry's index into them."""
    flat = list(chain.from_iterable(level.objects))
    first = list(level.objects[0]) if level.objects else []
    if len(flat) == len(first) * len(sizes) and flat == first * len(sizes):  # Saves hashing each key.
        keys, codes = first, np.tile(np.arange(len(first)), len(sizes))
    else:
        keys, codes = Coded.of(flat)  # type: ignore[assignment]
    if not level.parents.any():
        return [level.prefixes[0] + key for key in keys], codes
    pairs, codes = np.unique(np.repeat(level.parents, sizes) * len(keys) + codes, return_inverse=True)
    return [level.prefixes[pair // len(keys)] + keys[pair % len(keys)] for pair in pairs.tolist()], codes


def plain_numbers(values: list[Any]) -> tuple[Floats, Ints]:
    """The values that are plainly numbers, with NaN for the others; and where others are not null."""
    try:
        packed = struct.Struct(f"{len(values)}d").pack(*values)
        return np.frombuffer(bytearray(packed)), np.empty(0, np.int64)
    except (struct.error, OverflowError):
        numbers = np.array(
            [v if type(v) is float or (isinstance(v, int) and abs(v) < 1e300) else nan for v in values]
        )
        numbers = numbers.astype(np.float64, copy=False)
        others = [entry for entry in np.flatnonzero(np.isnan(numbers)).tolist() if values[entry] is not None]
        return numbers, np.array(others, np.int64)


def _not_numbers(texts: dict[str, Any]) -> str:
    name, *others = texts
    more = (
        f" Nor are {listed(others, 30)}."
        if len(others) > 1
        else f" Nor is {listed(others)}."
        if others
        else ""
    )
    return (
        f"{quoted(name)} is {quoted(texts[name])}, which is not a number.{more} "
        "Fix the value, or name the feature in --categorical or --ignore."
    )
