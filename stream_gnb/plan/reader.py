"""Read a table by a plan. Batch size changes nothing, since each record is judged by itself."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from stream_gnb.errors import Fault, quoted
from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.table import Column, Table, as_objects
from stream_gnb.model import Bools, Coded, Feature
from stream_gnb.plan.batch import Batch
from stream_gnb.plan.features import NumericFeatures, two_fields
from stream_gnb.plan.fields import Fields, Layout
from stream_gnb.plan.kept import Keeper
from stream_gnb.plan.parts import PartReader
from stream_gnb.plan.plan import Plan
from stream_gnb.plan.roles import Role
from stream_gnb.plan.shapes import flat_and_empty, having, misread, paths_of
from stream_gnb.plan.values import first_given, is_given


class BatchReader:
    def __init__(self, plan: Plan, keep: Sequence[str] = (), keep_header: Sequence[str] = ()) -> None:
        self.plan, self._categorical, self._labels = plan, plan.categorical, plan.having(Role.LABEL)
        self._fields, self._parts, self._keeper = (
            Fields(plan),
            PartReader(plan),
            Keeper(plan, keep, keep_header),
        )

    def read(self, table: Table) -> Batch:
        flat, states_no_features = flat_and_empty(table, self.plan.features)
        layout = self._fields.layout(paths_of(table), bool(flat.any()))
        columns, faults, readable = _columns(table, layout), dict(table.faults), table.readable()
        parts = {
            role: first_given([columns[i] for i in found]) for role, found in layout.parts.items() if found
        }
        absent = Coded([], np.full(len(table), -1))
        labels = self._parts.coded(parts[Role.LABEL]) if Role.LABEL in parts else absent
        labelled = labels.codes >= 0

        on_label_topic = np.zeros(len(table), bool)
        if table.records and table.records.from_label_topic is not None:
            on_label_topic[:] = table.records.from_label_topic
        events = readable & ~on_label_topic & (table.kinds != Kind.UPDATE) & (table.kinds != Kind.LABEL)
        if Role.LABEL_ID in parts:  # A chargeback has fields of its own, which must not make it an event.
            events &= ~(labelled & is_given(parts[Role.LABEL_ID]) & (flat | bool(self.plan.features)))
        if self.plan.guessed:
            faults |= {
                row: fault for row, fault in misread(table, self.plan, self._labels).items() if events[row]
            }
        for index, fault in layout.faults.items():
            matters = readable if fault.kind in ("label", "id") else events & (flat | layout.is_inside[index])
            for row in np.flatnonzero(matters & is_given(columns[index])).tolist():
                faults.setdefault(row, fault)

        numeric = NumericFeatures(table, layout, events, flat, faults)
        rows, has_later_number = numeric.read(self._parts.numbers)
        observed = states_no_features | has_later_number | having(table, layout.is_planned & layout.is_inside)
        observed |= flat & having(table, layout.is_planned & ~layout.is_inside)
        events &= observed

        kinds, others = table.kinds.copy(), readable & ~events
        if others.any():
            is_change = table.kinds != Kind.EVENT
            kinds[others & labelled & (on_label_topic | (kinds != Kind.UPDATE))] = Kind.LABEL
            kinds[others & ~labelled & on_label_topic & is_change] = Kind.SKIPPED
            for row in np.flatnonzero(others & np.isin(kinds, (Kind.EVENT, Kind.INSERT))).tolist():
                faults.setdefault(row, self._nothing_found(on_label_topic[row]))

        categories: dict[Feature, Coded] = dict.fromkeys(self._categorical, absent)
        for name, found in layout.categories.items():
            sources = [(columns[i], events & (flat | layout.is_inside[i])) for i in found]
            categories[name] = self._category(name, sources, faults)
        rows = replace(
            rows,
            categories=categories,
            labels=labels if self._parts.reads(Role.LABEL) else None,
            weights=self._parts.weights(parts.get(Role.WEIGHT), len(table), faults),
            times=self._parts.times(parts.get(Role.TIME), table, faults),
            order=layout.order if len(rows.names) == len(layout.names) else _among(layout, rows.names),
        )
        ids = self._parts.ids(parts.get(Role.ID), parts.get(Role.LABEL_ID), table, others, faults)
        faults = {row: fault for row, fault in faults.items() if readable[row]} | table.faults
        kept = self._keeper.read(table)
        return Batch(rows, table.positions, kinds, faults, ids, kept, dict(numeric.unused), table.records)

    def _category(self, name: str, sources: list[tuple[Column, Bools]], faults: dict[int, Fault]) -> Coded:
        """`sources` are the fields that have this name, each with the records in which it is a feature."""
        (column, counts), *twins = sources
        if twins:
            given = np.array([counts & is_given(column) for column, counts in sources])
            for row in np.flatnonzero(given.sum(axis=0) > 1).tolist():
                faults.setdefault(row, two_fields(name))
            values = np.array([as_objects(column) for column, _ in sources])
            column = values[given.argmax(axis=0), np.arange(len(counts))].tolist()
            counts = np.logical_or.reduce(given)
        coded = self._parts.coded(column)
        return coded if counts.all() else Coded(coded.values, np.where(counts, coded.codes, -1))

    def _nothing_found(self, on_label_topic: bool) -> Fault:
        label = f"no label at {quoted(self.plan.column(Role.LABEL) or 'label')}"
        if on_label_topic:
            return Fault("empty", f"The record has {label}. Check `label`.")
        place = f" at {quoted(self.plan.features)}" if self.plan.features else ""
        advice = "Check `features`, `include`, `ignore` and `label`."
        return Fault("empty", f"The record has no features{place} and {label}. {advice}")


def _columns(table: Table, layout: Layout) -> dict[int, Column]:
    """The fields that are read one at a time, by their numbers, with None where a record lacks one."""
    wanted = [*chain.from_iterable([*layout.parts.values(), *layout.categories.values()]), *layout.faults]
    dense, cells = list(table.columns.values()), table.cells
    columns = {index: dense[index] for index in wanted if index < len(dense)}
    if sparse := [index for index in dict.fromkeys(wanted) if index >= len(dense)]:
        slots = np.full(len(cells.names), -1)
        slots[np.array(sparse) - len(dense)] = range(len(sparse))
        cells = cells.where((slots >= 0)[cells.fields])
        values = np.empty((len(sparse), len(table)), object)
        values[slots[cells.fields], cells.rows] = cells.values
        columns |= dict(zip(sparse, values.tolist(), strict=True))
    return columns


def _among(layout: Layout, numbers: Sequence[Feature]) -> list[str]:
    present = {*numbers, *layout.categories}
    return [name for name in layout.order if name in present]
