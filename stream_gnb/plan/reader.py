"""Read a table by a plan. Batch size changes nothing, since each record is judged by itself."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from stream_gnb.errors import Fault
from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.table import Column, Declared, Table, as_objects
from stream_gnb.model import Bools, Coded, Feature
from stream_gnb.plan.batch import Batch
from stream_gnb.plan.faults import nothing_found, two_fields
from stream_gnb.plan.features import NumericFeatures
from stream_gnb.plan.fields import Fields
from stream_gnb.plan.kept import Keeper
from stream_gnb.plan.layout import Layout
from stream_gnb.plan.parts import PartReader
from stream_gnb.plan.plan import Plan
from stream_gnb.plan.roles import Role
from stream_gnb.plan.shapes import flat_and_empty, misread
from stream_gnb.plan.values import first_given, is_given


class BatchReader:
    """`keep` and `keep_header` are the settings that name what to copy to the predictions."""

    def __init__(self, plan: Plan, keep: Sequence[str] = (), keep_header: Sequence[str] = ()) -> None:
        self.plan, self._categorical, self._labels = plan, plan.categorical, plan.having(Role.LABEL)
        self._layout = lru_cache(maxsize=8)(partial(Layout, Fields(plan)))
        self._parts, self._keeper = PartReader(plan), Keeper(plan, keep, keep_header)

    def read(self, table: Table) -> Batch:
        flat, states_no_features = flat_and_empty(table, self.plan)
        metadata = tuple(path for path, declared in table.declared.items() if declared is Declared.METADATA)
        layout = self._layout(table.paths, bool(flat.any()), metadata)
        columns = table.columns_of(list(chain(*layout.parts.values(), *layout.categories.values())))
        parts = {role: first_given([columns[i] for i in found]) for role, found in layout.parts.items()}
        absent = Coded([], np.full(len(table), -1))
        labels = self._parts.coded(parts[Role.LABEL]) if Role.LABEL in parts else absent

        # An event is a record that may be one, and that turns out to have features.
        readable = table.readable()
        events = readable & ~table.from_label_topic() & (table.kinds != Kind.UPDATE)
        if Role.LABEL_ID in parts:  # A chargeback has fields of its own, which must not make it an event.
            is_label = (labels.codes >= 0) & is_given(parts[Role.LABEL_ID])
            events &= ~(is_label & (flat | bool(self.plan.features)))
        faults = self._faults_of_shape(table, layout, events, flat)
        numeric = NumericFeatures(table, layout, events, flat, faults)
        rows, has_later_number = numeric.read(self.plan, self._parts.numbers)
        has_planned = table.having(layout.is_planned & layout.is_inside)
        has_planned |= flat & table.having(layout.is_planned & ~layout.is_inside)
        events &= has_planned | has_later_number | states_no_features
        others = readable & ~events

        categories: dict[Feature, Coded] = dict.fromkeys(self._categorical, absent)
        for name, found in layout.categories.items():
            sources = [(columns[i], events if layout.is_inside[i] else events & flat) for i in found]
            categories[name] = self._category(name, sources, faults)
        rows.categories, rows.order = categories, layout.order_of(rows.names)
        rows.labels = labels if self._labels else None
        rows.weights = self._parts.weights(parts.get(Role.WEIGHT), len(table), faults)
        rows.times = self._parts.times(parts.get(Role.TIME), table, faults)
        kinds = self._kinds(table, others, labels.codes >= 0, faults) if others.any() else table.kinds
        ids = self._parts.ids(parts.get(Role.ID), parts.get(Role.LABEL_ID), table, others, faults)
        faults = {row: fault for row, fault in faults.items() if readable[row]} | table.faults
        kept = self._keeper.read(table)
        return Batch(rows, table.positions, kinds, faults, ids, kept, dict(numeric.unused), table.records)

    def _faults_of_shape(self, table: Table, layout: Layout, events: Bools, flat: Bools) -> dict[int, Fault]:
        shapes = misread(table, self.plan, self._labels) if self.plan.guessed else {}
        faults = {row: fault for row, fault in shapes.items() if events[row]}
        for row, field, _ in table.given(list(layout.faults)):
            fault = layout.faults[field]
            if fault.kind in ("label", "id") or (events[row] and (flat[row] or layout.is_inside[field])):
                faults.setdefault(row, fault)
        return faults

    def _kinds(
        self, table: Table, others: Bools, labelled: Bools, faults: dict[int, Fault]
    ) -> NDArray[np.int8]:
        """The `others` are no events. Each is a late label, a change that is skipped, or a fault."""
        kinds, on_label_topic = table.kinds.copy(), table.from_label_topic()
        kinds[others & on_label_topic & (kinds != Kind.EVENT)] = Kind.SKIPPED
        kinds[others & labelled & (kinds != Kind.UPDATE)] = Kind.LABEL
        for row in np.flatnonzero(others & ((kinds == Kind.EVENT) | (kinds == Kind.INSERT))).tolist():
            faults.setdefault(row, nothing_found(self.plan, on_label_topic[row]))
        return kinds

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
