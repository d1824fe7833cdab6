"""Records as named columns: what every format gives, and what a plan reads.

A field is named by its dotted path. One that every record has is a column. The values of the others are
cells, so that wide, sparse records take no more room than their text did.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import reduce
from itertools import accumulate, chain, compress
from operator import iadd
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_gnb.errors import Fault
from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.records import Records

Column: TypeAlias = list[Any] | pl.Series
Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

_IS_READABLE = np.array([kind not in (Kind.TOMBSTONE, Kind.SKIPPED) for kind in Kind])


class Declared(Enum):
    """What a schema, or a record's structure, says of a field."""

    CATEGORY = auto()
    TIME = auto()
    LIST = auto()
    METADATA = auto()  # Of an envelope, beside the row: never a feature.


class Cells(NamedTuple):
    """Record `rows[i]` has `values[i]` in the field `names[fields[i]]`.

    A record has each index into `names` at most once. Two indices may have one name, as they do for
    {"a.b": 1, "a": {"b": 2}}.
    """

    names: Sequence[str] = ()
    rows: Indices = np.empty(0, np.int64)
    fields: Indices = np.empty(0, np.int64)
    values: list[Any] = []  # noqa: RUF012

    @classmethod
    def of_column(cls, name: str, column: Column) -> "Cells":
        count = len(column)
        return cls([name], np.arange(count), np.zeros(count, np.int64), as_list(column))

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        parts = [part for part in parts if part.names]
        if len(parts) <= 1:
            return parts[0] if parts else cls()
        firsts = accumulate((len(part.names) for part in parts), initial=0)
        return cls(
            list(chain.from_iterable(part.names for part in parts)),
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.fields + first for part, first in zip(parts, firsts, strict=False)]),
            reduce(iadd, (part.values for part in parts), []),
        )

    def in_fields(self, fields: Sequence[int] | Indices) -> "Cells":
        chosen = np.zeros(len(self.names), bool)
        chosen[fields] = True
        return self.where(chosen[self.fields])

    def where(self, mask: Mask) -> "Cells":
        # The cells of one level of nesting lie together, so most choices are a plain slice.
        flags = mask.tobytes()
        span = slice(max(flags.find(1), 0), flags.rfind(1) + 1)
        rows, fields, values = self.rows[span], self.fields[span], self.values
        if len(rows) < len(values):
            values = values[span]
        if 0 in flags[span]:
            rows, fields, values = rows[mask[span]], fields[mask[span]], list(compress(values, flags[span]))
        return Cells(self.names, rows, fields, values)


@dataclass(slots=True)
class Table:
    """Every record has a place, whether it is good or bad."""

    positions: Indices  # Lines or offsets.
    columns: dict[str, Column] = field(default_factory=dict)
    cells: Cells = field(default_factory=Cells)
    names: list[str] = field(default_factory=list)  # Of all fields, in the order in which records have them.
    kinds: NDArray[np.int8] = field(default_factory=lambda: np.empty(0, np.int8))  # By default, events.
    faults: dict[int, Fault] = field(default_factory=dict)  # By index.
    declared: dict[str, Declared] = field(default_factory=dict)
    records: Records | None = None
    keys: Sequence[Any] | None = None  # Where the records' keys needed decoding.

    def __post_init__(self) -> None:
        self.positions = np.asarray(self.positions, np.int64)
        self.names = self.names or list(dict.fromkeys([*self.columns, *self.cells.names]))
        if not len(self.kinds):
            self.kinds = np.full(len(self), Kind.EVENT, np.int8)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def paths(self) -> tuple[str, ...]:
        """A field's number is its index into these. Unlike `names`, they may repeat."""
        return (*self.columns, *self.cells.names)

    def column(self, name: str) -> Column:
        """Each record's value, or None."""
        if name in self.columns:
            return self.columns[name]
        cells = self.cells.in_fields([field for field, other in enumerate(self.cells.names) if other == name])
        values = np.empty(len(self), object)
        values[cells.rows] = as_objects(cells.values)
        return values.tolist()

    def columns_of(self, fields: Sequence[int]) -> dict[int, Column]:
        """These fields' values, with None where a record lacks one."""
        dense = list(self.columns.values())
        columns = {field: dense[field] for field in fields if field < len(dense)}
        if sparse := sorted(field for field in fields if field >= len(dense)):
            cells = self.cells.in_fields(own := np.array(sparse) - len(dense))
            values = np.empty((len(sparse), len(self)), object)
            values[np.searchsorted(own, cells.fields), cells.rows] = as_objects(cells.values)
            columns |= dict(zip(sparse, values.tolist(), strict=True))
        return columns

    def given(self, fields: Sequence[int]) -> Iterator[tuple[int, int, Any]]:
        """The record, field and value of each value in these fields that is not null."""
        dense = list(self.columns.values())
        for number in (number for number in fields if number < len(dense)):
            yield from ((row, number, v) for row, v in enumerate(as_list(dense[number])) if v is not None)
        if sparse := [field - len(dense) for field in fields if field >= len(dense)]:
            cells = self.cells.in_fields(sparse)
            entries = zip(
                cells.rows.tolist(), (cells.fields + len(dense)).tolist(), cells.values, strict=True
            )
            yield from (entry for entry in entries if entry[2] is not None)

    def having(self, chosen: Sequence[bool] | Mask) -> Mask:
        """Which records have any of the chosen fields, even as a null."""
        chosen, count = np.asarray(chosen, bool), len(self.columns)
        found = np.full(len(self), in_all := chosen[:count].any())
        if not in_all and chosen.any():
            found[self.cells.rows[chosen[count:][self.cells.fields]]] = True
        return found

    def from_label_topic(self) -> Mask:
        flags = self.records and self.records.from_label_topic
        return np.zeros(len(self), bool) if flags is None else np.asarray(flags, bool)

    def readable(self) -> Mask:
        """Which records are neither faulty nor to be passed over."""
        readable = _IS_READABLE[self.kinds]
        readable[list(self.faults)] = False
        return readable


def as_list(column: Column) -> list[Any]:
    return column.to_list() if isinstance(column, pl.Series) else column


def as_objects(column: Column) -> NDArray[np.object_]:
    return np.fromiter(as_list(column), object, len(column))


def interleave(parts: Sequence[tuple[Sequence[int] | Indices, Table]]) -> Table:
    """One table of several. Each comes with the ascending indices that its records are to have."""
    placed = [(np.asarray(indices, np.int64), table) for indices, table in parts if len(table)]
    if len(placed) <= 1:
        return placed[0][1] if placed else parts[0][1] if parts else Table(np.empty(0, np.int64))
    placed.sort(key=lambda part: part[0][0])
    tables = [table for _, table in placed]
    order = np.argsort(np.concatenate([indices for indices, _ in placed]))
    # Nobody reads the fields of a bad record, so its lack of them does not make the others sparse.
    first, *others = [table for table in tables if table.readable().any()] or tables
    shared = [name for name in first.columns if all(name in table.columns for table in others)]
    columns = {name: _merged(name, tables, order) for name in shared}

    def cells() -> Iterator[Cells]:
        for indices, table in placed:
            own = [Cells.of_column(*item) for item in table.columns.items() if item[0] not in columns]
            yield from (part._replace(rows=indices[part.rows]) for part in [*own, table.cells])

    return Table(
        np.concatenate([table.positions for table in tables])[order],
        columns,
        Cells.joined(list(cells())),
        list(dict.fromkeys(chain.from_iterable(table.names for table in tables))),
        np.concatenate([table.kinds for table in tables])[order],
        {int(indices[index]): fault for indices, table in placed for index, fault in table.faults.items()},
        {name: declared for table in tables for name, declared in table.declared.items()},
    )


def _merged(name: str, tables: Sequence[Table], order: Indices) -> Column:
    types = {getattr(table.columns[name], "dtype", None) for table in tables if name in table.columns}
    if len(types) == 1 and (dtype := types.pop()) is not None:
        series = [
            column if isinstance(column, pl.Series) else pl.Series(dtype=dtype).clear(len(table))
            for table in tables
            for column in [table.columns.get(name)]
        ]
        return pl.concat(series).gather(order)
    pieces = [as_objects(table.columns.get(name, [None] * len(table))) for table in tables]
    return np.concatenate(pieces)[order].tolist()
