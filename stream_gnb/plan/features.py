"""A table's numeric features as `Rows`: dense, unless most values are absent."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from math import nan
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from stream_gnb.errors import Fault, listed, quoted
from stream_gnb.formats.connect import looks_like_decimal
from stream_gnb.formats.flatten import MOST_ENTRIES
from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.table import Column, Table
from stream_gnb.model import Bools, Floats, Ints, Rows
from stream_gnb.plan.fields import Layout
from stream_gnb.plan.number_styles import NumberStyle
from stream_gnb.plan.numbers import NumberReader
from stream_gnb.plan.values import text_of


class _Block(NamedTuple):
    """Values with their records and fields, as three arrays that broadcast to one shape."""

    rows: Ints
    fields: Ints
    values: Floats


@dataclass
class NumericFeatures:
    """Reads one table. Only `events` have features, and only `flat` ones have any at the top."""

    table: Table
    layout: Layout
    events: Bools
    flat: Bools
    faults: dict[int, Fault]
    unused: dict[str, int] = field(default_factory=lambda: defaultdict(int))

    def read(self, reader: NumberReader) -> tuple[Rows, Bools]:
        """The rows, and which records have a number in a field that the plan does not know."""
        layout, blocks = self.layout, []
        texts: dict[int, dict[str, Any]] = defaultdict(dict)  # By record, what should have been numbers.
        has_later, is_used = np.zeros(len(self.table), bool), np.zeros(len(layout.names), bool)
        is_used[layout.places[layout.is_planned & (layout.places >= 0)]] = True
        for rows, fields, column, style in self._groups():
            values, wrong = reader.read(column, style)
            block = _Block(rows, fields, values.reshape(np.broadcast_shapes(rows.shape, fields.shape)))
            if not (self.events.all() and (self.flat.all() or layout.is_inside[fields].all())):
                block.values[~self._are_features(rows, fields)] = nan
            if not layout.is_planned[fields].all():
                too_large = block.values > layout.most[fields]
                block.values[too_large] = nan
                self._count_unused(np.broadcast_to(fields, too_large.shape)[too_large])
                later = ~np.isnan(block.values) & ~layout.is_planned[fields]
                has_later[np.broadcast_to(rows, later.shape)[later]] = True
                is_used[layout.places[np.broadcast_to(fields, later.shape)[later]]] = True
            if np.isinf(values).any():
                wrong = np.union1d(wrong, np.flatnonzero(np.isinf(values)))
            if len(wrong):
                self._note_wrong(block, column, wrong, texts)
            blocks.append(block)
        for row, wrong_values in texts.items():
            self.faults.setdefault(row, _not_numbers(wrong_values, self.table.kinds[row] == Kind.INSERT))
        return self._rows(blocks, is_used), has_later

    def _groups(self) -> Iterator[tuple[Ints, Ints, Column, NumberStyle]]:
        """Fields of one style and type are read as one long column, so that width costs nothing extra."""
        table, columns = self.table, list(self.table.columns.values())
        for style, fields in self.layout.by_style.items():
            by_type: dict[Any, list[int]] = defaultdict(list)
            for index in fields if columns else ():
                if index < len(columns):
                    column = columns[index]
                    by_type[column.dtype if isinstance(column, pl.Series) else type(column[0]) is str].append(
                        index
                    )
            for dtype, indices in by_type.items():
                some: list[Any] = [columns[index] for index in indices]
                if isinstance(dtype, bool):
                    long: Column = list(chain.from_iterable(some))
                else:
                    long = pl.concat(some if dtype == pl.String or dtype.is_numeric() else map(text_of, some))
                yield np.arange(len(table)), np.array(indices)[:, None], long, style
            if table.cells.names:
                chosen = np.zeros(len(self.layout.places), bool)
                chosen[fields] = True
                cells = table.cells.where(chosen[len(columns) :][table.cells.fields])
                if len(cells.rows):
                    yield cells.rows, cells.fields + len(columns), cells.values.tolist(), style

    def _are_features(self, rows: Ints, fields: Ints) -> Bools:
        return self.events[rows] & (self.layout.is_inside[fields] | self.flat[rows])

    def _note_wrong(
        self, block: _Block, column: Column, wrong: Ints, texts: dict[int, dict[str, Any]]
    ) -> None:
        rows, fields = (np.broadcast_to(part, block.values.shape).flat[wrong] for part in block[:2])
        numbers = block.values.flat[wrong]
        matters = self._are_features(rows, fields)
        refused = matters & (self.layout.is_planned[fields] | np.isinf(numbers))
        if isinstance(column, list):  # An object that was too large to open may hold numbers.
            refused |= matters & [type(column[index]) in (dict, list) for index in wrong.tolist()]
        self._count_unused(fields[matters & ~refused])
        for row, place, index, number in zip(
            *(part[refused].tolist() for part in (rows, self.layout.places[fields], wrong, numbers)),
            strict=True,
        ):
            texts[row][self.layout.names[place]] = number if np.isinf(number) else column[index]
        block.values.flat[wrong] = nan

    def _count_unused(self, fields: Ints) -> None:
        for place, count in zip(*np.unique(self.layout.places[fields], return_counts=True), strict=True):
            self.unused[self.layout.names[place]] += int(count)

    def _rows(self, blocks: list[_Block], is_used: Bools) -> Rows:
        layout, count = self.layout, len(self.table)
        names, places = layout.names, layout.places
        if not is_used.all():
            names = [name for name, used in zip(names, is_used.tolist(), strict=True) if used]
            places = np.append(np.where(is_used, np.cumsum(is_used) - 1, -1), -1)[places]
        if not layout.has_twins and 2 * sum(block.values.size for block in blocks) >= count * len(names):
            # Fields that have no place go to a spare last column.
            dense = np.full((len(names) + 1, count), nan)
            for rows, fields, values in blocks:
                dense[places[fields[:, 0]] if fields.ndim == 2 else (places[fields], rows)] = values
            return Rows(names, dense[:-1].T)
        entries = [[np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)]]
        for rows, fields, values in blocks:
            given = ~np.isnan(values)
            entries.append(
                [np.broadcast_to(part, given.shape)[given] for part in (rows, places[fields], values)]
            )
        rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
        if layout.has_twins:
            pairs, repeats = np.unique(rows * len(names) + columns, return_counts=True)
            twice = np.divmod(pairs[repeats > 1], max(len(names), 1))
            for row, place in zip(*twice, strict=True):
                self.faults.setdefault(int(row), two_fields(names[place]))
            kept = ~np.isin(rows, twice[0])
            rows, columns, values = rows[kept], columns[kept], values[kept]
        if 2 * len(values) >= count * len(names):
            dense = np.full((count, len(names)), nan)
            dense[rows, columns] = values
            return Rows(names, dense)
        order = np.argsort(rows, kind="stable")
        starts = np.searchsorted(rows[order], np.arange(count + 1))
        return Rows(names, values[order], columns=columns[order], starts=starts)


def two_fields(name: str) -> Fault:
    return Fault("value", f"Two fields are both read as {quoted(name)}. Rename or drop one.")


def _not_numbers(values: dict[str, Any], is_change: bool) -> Fault:
    (name, value), *others = values.items()
    if type(value) in (dict, list):
        limits = f"has over {MOST_ENTRIES:,} entries, or is nested too deeply"
        return Fault("limit", f"{quoted(name)} {limits}. Name it in `ignore`.")
    problem = f"{quoted(name)} is {quoted(value)}, which is not a"
    if type(value) is float:
        return Fault(
            "value", f"{problem} finite number. Fix it, or pass `missing={value}` if it means missing."
        )
    more = f" Nor {'are' if len(others) > 1 else 'is'} {listed(dict(others), 30)}." if others else ""
    advice = "Fix the value, or name the field in `ignore` or `categorical`"
    if isinstance(value, str) and (looks_like_decimal(value) or (is_change and len(value) in (4, 8, 12))):
        advice += (
            ". It may be a decimal from Kafka Connect, whose scale is not given: "
            "set the connector's decimal.handling.mode to double or string"
        )
    elif isinstance(value, str) and "," in value:
        advice += ". For decimal commas, pass `decimal=,`"
    return Fault("value", f"{problem} number.{more} {advice}.")
