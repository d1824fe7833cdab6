"""Nested records to a `Table`. A field's name is its dotted path, and a list's items go by position.

Fields are in the order in which records first have them, with an object's own fields together. An object or
list that is empty, or past a limit, stays one value: only the plan knows whether that field matters.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, count, repeat
from operator import is_not
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from stream_gnb.formats.table import Cells, Column, Declared, Indices, Mask, Table, as_list

MOST_ENTRIES = 20_000  # Of one object or list.
LONGEST_PATH = 512  # Of an object, since each of its fields repeats it.
DEEPEST_LEVEL = 40  # The features' own limit, and room for the path that leads to them.

_TOP = np.zeros((1, 1), np.int64)
_CONTAINERS = frozenset([dict, list])


class Irregular(NamedTuple):
    """A field that some records lack, or whose values may be objects or lists."""

    values: list[Any]
    absent: object = object()  # What stands for a record without it.


class _Level(NamedTuple):
    """The values at one depth of nesting."""

    cells: Cells
    places: Indices  # [field, depth]: where the field, and each object that it lies in, first came.


def table_of_documents(documents: Sequence[dict[str, Any]], positions: Any) -> Table:
    return _flattened(_inside(Cells.of_column("", list(documents)), [""], _TOP), positions)


def table_of_fields(fields: Iterable[tuple[str, Column | Irregular]], positions: Any) -> Table:
    """For a format that has already gathered each field's values, by its path."""
    table, parts = Table(positions), []
    for path, column in fields:
        if path in table.columns and not isinstance(column, Irregular):
            column = Irregular(list(column))
        if isinstance(column, Irregular):
            present = np.fromiter(map(is_not, column.values, repeat(column.absent)), bool, len(table))
            part = _flattened(_Level(Cells.of_column(path, column.values).where(present), _TOP), positions)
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


def with_null_records(table: Table, null_records: dict[str, Mask]) -> Table:
    """Where a nested record is null, it is one null field in place of its own. Inner records come later."""
    for path, is_null in reversed(null_records.items()):
        if is_null.any():
            cells, prefix = table.cells, f"{path}."
            is_inside = np.array([name.startswith(prefix) for name in cells.names], bool)
            parts = [cells.where(~(is_inside[cells.fields] & is_null[cells.rows]))]
            rows = np.flatnonzero(~is_null)
            for name in [name for name in table.columns if name.startswith(prefix)]:
                values = as_list(pl.Series(table.columns.pop(name)).gather(rows))
                parts.append(Cells([name], rows, np.zeros(len(rows), np.int64), values))
            parts.append(Cells.of_column(path, [None] * len(table)).where(is_null))
            table.cells = Cells.joined(parts)
            table.names.append(path)
    return table


def _flattened(level: _Level, positions: Any) -> Table:
    """It works a level of nesting at a time, on all records at once."""
    leaves, declared = list[_Level](), dict[str, Declared]()
    while len(leaves) + 1 < DEEPEST_LEVEL and (nested := _nested(level.cells)).any():
        leaves.append(_only(level, ~nested))
        outer = level.cells.where(nested)
        if list in set(map(type, outer.values)):
            lists = np.unique(outer.fields[[type(value) is list for value in outer.values]])
            declared |= {outer.names[field]: Declared.LIST for field in lists.tolist()}
            numbers = list(map(str, range(max(map(len, outer.values)))))
            objects = [dict(zip(numbers, v, strict=False)) if type(v) is list else v for v in outer.values]
            outer = outer._replace(values=objects)
        level = _inside(outer, [f"{name}." for name in outer.names], level.places)
    leaves.append(level)
    cells = Cells.joined([part.cells for part in leaves])
    places, start = np.full((len(cells.names), level.places.shape[1]), -1), 0
    for part in leaves:
        places[start : (start := start + len(part.places)), : part.places.shape[1]] = part.places
    names = dict.fromkeys(map(cells.names.__getitem__, np.lexsort(places.T[::-1]).tolist()))
    return Table(positions, cells=cells, names=list(names), declared=declared)


def _inside(outer: Cells, prefixes: Sequence[str], places: Indices) -> _Level:
    """The entries of these objects. `prefixes` and `places` have one item for each of their fields."""
    objects = outer.values
    sizes = np.fromiter(map(len, objects), np.int64, len(objects))
    keys, fields = _numbered(list(chain.from_iterable(objects)), sizes)
    if (outer.fields == outer.fields[:1]).all():
        parents, firsts = outer.fields[:1].repeat(len(keys)), np.arange(len(keys))
        prefix = prefixes[parents[0]] if keys else ""
        names = [f"{prefix}{key}" for key in keys]
    else:
        pairs = np.repeat(outer.fields, sizes) * len(keys) + fields
        pairs, firsts, fields = np.unique(pairs, return_index=True, return_inverse=True)
        parents, own = np.divmod(pairs, len(keys))
        names = [f"{prefixes[p]}{keys[key]}" for p, key in zip(parents.tolist(), own.tolist(), strict=True)]
    values = list(chain.from_iterable(map(dict.values, objects)))
    cells = Cells(names, outer.rows.repeat(sizes), fields, values)
    return _Level(cells, np.concatenate([places[parents], firsts[:, None]], axis=1))


def _only(level: _Level, mask: Mask) -> _Level:
    """Some of the cells, without the fields that have none of them."""
    cells = level.cells.where(mask)
    is_kept = np.bincount(cells.fields, minlength=len(cells.names)) > 0
    names, fields = list(compress(cells.names, is_kept.tobytes())), (is_kept.cumsum() - 1)[cells.fields]
    return _Level(cells._replace(names=names, fields=fields), level.places[is_kept])


def _numbered(keys: list[str], sizes: Indices) -> tuple[list[str], Indices]:
    """The distinct keys, and each key's index into them."""
    first = keys[: sizes[0]] if len(sizes) else []
    if len(sizes) == 1:
        return keys, np.arange(len(keys))
    if (sizes == len(first)).all() and keys == first * len(sizes):  # Saves hashing each key.
        return first, np.tile(np.arange(len(first)), len(sizes))
    index: dict[str, int] = defaultdict(count().__next__)
    fields = np.fromiter(map(index.__getitem__, keys), np.int64, len(keys))
    return list(index), fields


def _nested(cells: Cells) -> Mask:
    """Which cells hold an object or a list that is to be opened."""
    values, nested = cells.values, np.zeros(len(cells.values), bool)
    with suppress(TypeError, ArithmeticError):
        sum(values)  # By far the quickest way to learn that all are numbers.
        return nested
    if not _CONTAINERS.isdisjoint(map(type, values)):
        nested = np.fromiter(map(_CONTAINERS.__contains__, map(type, values)), bool, len(values))
        sizes = np.fromiter(map(len, compress(values, nested.tobytes())), np.int64)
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
