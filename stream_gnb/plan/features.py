"""Read a table's numeric features."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import isinf, nan
from typing import Any

import numpy as np

from stream_gnb.errors import Fault
from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.table import Column, Table
from stream_gnb.model import Bools, Ints, Rows
from stream_gnb.plan.blocks import Block, given, rows_of
from stream_gnb.plan.faults import not_numbers, two_fields
from stream_gnb.plan.layout import Layout
from stream_gnb.plan.number_styles import NumberStyle
from stream_gnb.plan.numbers import NumberReader
from stream_gnb.plan.plan import Plan


@dataclass
class NumericFeatures:
    """One table's. Only `events` have features, and only `flat` ones have any at the top."""

    table: Table
    layout: Layout
    events: Bools
    flat: Bools
    faults: dict[int, Fault]
    unused: Counter[str] = field(default_factory=Counter)
    _not_numbers: dict[int, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))

    def read(self, plan: Plan, reader: NumberReader) -> tuple[Rows, Bools]:
        """The rows, and which records have a number in a field that the plan does not know."""
        layout, count, blocks = self.layout, len(self.table), []
        all_are_features = self.events.all() and (self.flat.all() or layout.is_inside.all())
        for rows, fields, columns, style in self._groups():
            values, wrong = reader.read(columns, style)
            block = Block(rows, fields, values.reshape(-1, count) if fields.ndim == 2 else values)
            if not all_are_features:
                block.values[~self._are_features(block)] = nan
            if len(wrong) or np.isinf(values).any() or layout.has_later:
                self._sort_out(block, columns, wrong)
            blocks.append(block)
        for row, wrong_values in self._not_numbers.items():
            self.faults.setdefault(row, not_numbers(wrong_values, plan, self.table.kinds[row] == Kind.INSERT))
        if layout.has_twins:
            blocks = [self._without_twins(given(blocks))]

        # A later field that brought no number is no feature.
        names, places, has_later = layout.names, layout.places, np.zeros(count, bool)
        if layout.has_later:
            is_used = np.zeros(len(names) + 1, bool)
            is_used[places[layout.is_planned]] = True
            for block in blocks:
                later = block.entries(~np.isnan(block.values) & ~layout.is_planned[block.fields])
                has_later[later.rows] = is_used[places[later.fields]] = True
            names = [name for name, used in zip(names, is_used.tolist(), strict=False) if used]
            places = np.where(is_used, np.cumsum(is_used) - 1, -1)[places]
        return rows_of(blocks, places, names, count), has_later

    def _groups(self) -> Iterator[tuple[Ints, Ints, Sequence[Column], NumberStyle]]:
        """Fields of one style and type are read together, so that width costs nothing extra."""
        table, columns = self.table, list(self.table.columns.values())
        for style, fields in self.layout.by_style.items() if len(table) else ():
            by_type: dict[Any, list[int]] = defaultdict(list)
            for index in fields[fields < len(columns)].tolist():
                by_type[getattr(columns[index], "dtype", None)].append(index)
            for indices in by_type.values():
                yield np.arange(len(table)), np.array(indices)[:, None], [columns[i] for i in indices], style
            if len(fields) and fields[-1] >= len(columns):
                cells = table.cells.in_fields(fields[fields >= len(columns)] - len(columns))
                yield cells.rows, cells.fields + len(columns), [cells.values], style

    def _are_features(self, block: Block) -> Bools:
        return self.events[block.rows] & (self.layout.is_inside[block.fields] | self.flat[block.rows])

    def _sort_out(self, block: Block, columns: Sequence[Column], wrong: Ints) -> None:
        """Take out what is no finite number, and a later field's times and ids."""
        layout = self.layout
        taken_out = np.isinf(block.values) | (block.values > layout.most[block.fields])
        taken_out.flat[wrong] = True
        if not taken_out.any():
            return
        taken_out &= self._are_features(block)
        entries, indices = block.entries(taken_out), np.flatnonzero(taken_out)
        block.values[taken_out] = nan
        refused = layout.is_planned[entries.fields] | np.isinf(entries.values)
        length, places = len(columns[0]), layout.places[entries.fields]
        if block.values.ndim == 1:  # An object that was too large to open may hold numbers.
            refused |= np.array([type(columns[0][i]) in (dict, list) for i in indices.tolist()], bool)
        for place, count in Counter(places[~refused].tolist()).items():
            self.unused[layout.names[place]] += count
        for row, place, index, number in zip(
            *(part[refused].tolist() for part in (entries.rows, places, indices, entries.values)), strict=True
        ):
            value = number if isinf(number) else columns[index // length][index % length]
            self._not_numbers[row][layout.names[place]] = value

    def _without_twins(self, cells: Block) -> Block:
        """Reject each record that has two values for one feature."""
        names = self.layout.names
        pairs, repeats = np.unique(
            cells.rows * len(names) + self.layout.places[cells.fields], return_counts=True
        )
        rows, places = np.divmod(pairs[repeats > 1], len(names))
        for row, place in zip(rows.tolist(), places.tolist(), strict=True):
            self.faults.setdefault(row, two_fields(names[place]))
        return cells.entries(~np.isin(cells.rows, rows))
