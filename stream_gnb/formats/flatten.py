"""Nested records to a `Table`. A field's name is its dotted path, and a list's items go by position.

Fields are in the order in which records first have them, with an object's own fields together. An object or
list that is empty, or past a limit, stays one value: only the plan knows whether that field matters.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from stream_gnb.formats.table import Cells, Column, Declared, Indices, Table, as_objects

MOST_ENTRIES = 20_000  # Of one object or list.
LONGEST_PATH = 512  # Of an object, since each of its fields repeats it.
DEEPEST_LEVEL = 40  # The features' own limit, and room for the path that leads to them.

_CONTAINERS = frozenset([dict, list])


class Irregular(NamedTuple):
    """A field that some records lack, or whose values may be objects or lists."""

    values: Sequence[Any]
    absent: object = object()  # What stands for a record without it.


class _Level(NamedTuple):
    """The objects at one depth. Each has its record, and its index into `prefixes` and `places`."""

    objects: Sequence[dict[str, Any]]
    rows: Indices
    parents: Indices
    prefixes: Sequence[str]
    places: Sequence[tuple[int, ...]]  # They sort as the fields should.


def table_of_documents(documents: Sequence[dict[str, Any]], positions: Any) -> Table:
    """It works a level of nesting at a time, on all records at once."""
    parts, declared, places = [], dict[str, Declared](), list[tuple[int, ...]]()
    level = _Level(documents, np.arange(len(documents)), np.zeros(len(documents), np.int64), [""], [()])
    for depth in count(1):
        values = list(chain.from_iterable(map(dict.values, level.objects)))
        cells, level_places = _entries(level, values)
        if (
            depth == DEEPEST_LEVEL
            or not _has_containers(values)
            or not (nested := _nested(cells, values)).any()
        ):
            parts.append(cells)
            places += level_places
            break
        leaves, inner = cells.where(~nested), cells.where(nested)
        has_leaf = np.bincount(leaves.fields, minlength=len(cells.names)) > 0
        kept = np.flatnonzero(has_leaf).tolist()
        fields = (np.cumsum(has_leaf) - 1)[leaves.fields]
        parts.append(Cells([cells.names[field] for field in kept], leaves.rows, fields, leaves.values))
        places += [level_places[field] for field in kept]

        objects = inner.values.tolist()
        if list in set(map(type, objects)):
            lists = inner.fields[[type(value) is list for value in objects]]
            declared |= {cells.names[field]: Declared.LIST for field in np.unique(lists).tolist()}
            numbers = list(map(str, range(max(map(len, objects)))))
            objects = [dict(zip(numbers, v, strict=False)) if type(v) is list else v for v in objects]
        level = _Level(objects, inner.rows, inner.fields, [f"{name}." for name in cells.names], level_places)
    cells = Cells.joined(parts)
    names = dict.fromkeys(map(cells.names.__getitem__, sorted(range(len(places)), key=places.__getitem__)))
    return Table(positions, cells=cells, names=list(names), declared=declared)


def table_of_fields(fields: Iterable[tuple[str, Column | Irregular]], positions: Any) -> Table:
    """For a format that has already gathered each field's values, by its path."""
    table, parts = Table(positions), []
    for path, column in fields:
        if path in table.columns and not isinstance(column, Irregular):
            column = Irregular(list(column))
        if isinstance(column, Irregular):
            values, absent = column
            part = table_of_documents([{} if v is absent else {path: v} for v in values], positions)
            parts.append(part.cells)
            table.names += part.names
            table.declared |= part.declared
        else:
            table.columns[path] = column
            table.names.append(path)
    if parts:
        table.cells, table.names = Cells.joined(parts), list(dict.fromkeys(table.names))
    return table


def table_of_frame(frame: pl.DataFrame, positions: Any) -> Table:
    declared: dict[str, Declared] = {}

    def fields(path: str, column: pl.Series) -> Iterator[tuple[str, Column | Irregular]]:
        dtype = column.dtype
        if dtype == pl.String or dtype.is_numeric():
            yield path, column
            return
        declared.update(_declared(path, dtype))
        if isinstance(dtype, pl.List | pl.Array):
            if not _holds_numbers(dtype):
                yield path, column
                return
            column = _as_struct(column)
        if isinstance(column.dtype, pl.Struct) and not column.has_nulls():
            for inner in column.struct.unnest():
                yield from fields(f"{path}.{inner.name}", inner)
        else:
            yield path, Irregular(column.to_list()) if dtype.is_nested() else column

    table = table_of_fields(chain.from_iterable(fields(column.name, column) for column in frame), positions)
    table.declared |= declared
    return table


def _entries(level: _Level, values: list[Any]) -> tuple[Cells, list[tuple[int, ...]]]:
    """The level's values, and the place of each of its fields."""
    sizes = np.fromiter(map(len, level.objects), np.int64, len(level.objects))
    keys, fields = _numbered(list(chain.from_iterable(level.objects)), sizes)
    if (level.parents != level.parents[:1]).any():
        pairs = np.repeat(level.parents, sizes) * len(keys) + fields
        pairs, firsts, fields = np.unique(pairs, return_index=True, return_inverse=True)
        parents, own = (part.tolist() for part in np.divmod(pairs, len(keys)))
        names = [f"{level.prefixes[parent]}{keys[key]}" for parent, key in zip(parents, own, strict=True)]
        places = [
            (*level.places[parent], first) for parent, first in zip(parents, firsts.tolist(), strict=True)
        ]
    else:
        parent = level.parents[0] if len(level.parents) else 0
        prefix, place = level.prefixes[parent], level.places[parent]
        names, places = [f"{prefix}{key}" for key in keys], [(*place, key) for key in range(len(keys))]
    return Cells(names, np.repeat(level.rows, sizes), fields, as_objects(values)), places


def _numbered(keys: list[str], sizes: Indices) -> tuple[list[str], Indices]:
    """The distinct keys, and each key's index into them."""
    first = keys[: sizes[0]] if len(sizes) else []
    if (sizes == len(first)).all() and keys == first * len(sizes):  # Saves hashing each key.
        return first, np.tile(np.arange(len(first)), len(sizes))
    index: dict[str, int] = defaultdict(count().__next__)
    fields = np.fromiter(map(index.__getitem__, keys), np.int64, len(keys))
    return list(index), fields


def _has_containers(values: list[Any]) -> bool:
    with suppress(TypeError, ArithmeticError):
        sum(values)  # By far the quickest way to learn that all are numbers.
        return False
    return not _CONTAINERS.isdisjoint(map(type, values))


def _nested(cells: Cells, values: list[Any]) -> Any:
    """Which cells hold an object or a list that is to be opened."""
    nested = np.fromiter(map(_CONTAINERS.__contains__, map(type, values)), bool, len(values))
    sizes = np.fromiter(map(len, cells.values[nested]), np.int64)
    is_short = np.fromiter(map(len, cells.names), np.int64) <= LONGEST_PATH
    nested[nested] = (sizes > 0) & (sizes <= MOST_ENTRIES) & is_short[cells.fields[nested]]
    return nested


def _declared(path: str, dtype: Any) -> Iterator[tuple[str, Declared]]:
    if isinstance(dtype, pl.Struct):
        for field in dtype.fields:
            yield from _declared(f"{path}.{field.name}", field.dtype)
    elif isinstance(dtype, pl.List | pl.Array):
        yield path, Declared.LIST
    elif isinstance(dtype, pl.Enum | pl.Categorical):
        yield path, Declared.CATEGORY
    elif isinstance(dtype, pl.Datetime | pl.Date | pl.Time):
        yield path, Declared.TIME


def _holds_numbers(dtype: Any) -> bool:
    while isinstance(dtype, pl.List | pl.Array):
        dtype = dtype.inner
    return bool(dtype.is_numeric() or dtype == pl.Boolean)


def _as_struct(lists: pl.Series) -> pl.Series:
    """Lists that all have one length, with their positions as fields. Others stay as they are."""
    lists = lists.arr.to_list() if isinstance(lists.dtype, pl.Array) else lists
    sizes = lists.list.len().unique().to_list()
    if len(sizes) != 1 or not 0 < (sizes[0] or 0) <= MOST_ENTRIES:
        return lists
    return lists.list.to_array(sizes[0]).arr.to_struct(list(map(str, range(sizes[0]))))
