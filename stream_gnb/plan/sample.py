"""The first records of a source, in the form from which a plan is guessed."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.table import Cells, Table, as_list
from stream_gnb.model import Bools
from stream_gnb.plan.guess import ENOUGH_VALUES
from stream_gnb.plan.values import id_text, is_given, text_of

SAMPLE_ROWS = 1_000
_MOST_VALUES = 400_000  # Very wide records give a shorter sample.


def first_records(table: Table) -> Table:
    readable = table.readable()
    sizes = np.bincount(table.cells.rows, minlength=len(table)) + len(table.columns)
    counted = np.cumsum(readable)
    small = (np.cumsum(sizes * readable) <= _MOST_VALUES) | (counted <= ENOUGH_VALUES)
    return some_records(table, readable & small & (counted <= SAMPLE_ROWS))


def some_records(table: Table, chosen: Bools) -> Table:
    """With only the fields that they have. What came from the label topic gets the kind of a late label."""
    rows, kinds = np.flatnonzero(chosen), np.where(table.from_label_topic(), np.int8(Kind.LABEL), table.kinds)
    if chosen.all():
        return replace(table, kinds=kinds, records=None)
    is_head = chosen[: len(rows)].all()
    columns = {
        name: column[: len(rows)]
        if is_head
        else column[rows]
        if isinstance(column, pl.Series)
        else [column[i] for i in rows]
        for name, column in table.columns.items()
    }
    cells = table.cells.where(chosen[table.cells.rows])
    used, fields = np.unique(cells.fields, return_inverse=True)
    cells = Cells([cells.names[i] for i in used], (np.cumsum(chosen) - 1)[cells.rows], fields, cells.values)
    present = {*columns, *cells.names}
    names = [name for name in table.names if name in present]
    return Table(table.positions[rows], columns, cells, names, kinds[rows], declared=table.declared)


def late_labels(table: Table, label: str | None, id: str | None, label_id: str | None) -> Bools:
    """The records that say that they are late labels, or that label an event which came without one."""
    late = (table.kinds == Kind.LABEL) | (table.kinds == Kind.UPDATE)
    if label in table.names and table.cells.names:
        assert label is not None
        labelled = is_given(table.column(label))
        if label_id:
            late |= labelled & is_given(table.column(label_id))
        if id:
            ids = [None if type(v) in (dict, list) else id_text(v) for v in as_list(table.column(id))]
            waiting = {ids[row] for row in np.flatnonzero(~labelled)} - {None}
            late |= labelled & [id in waiting for id in ids]
    return late


def text_cells(table: Table, names: Mapping[str, str], missing: Collection[str]) -> pl.DataFrame:
    """One row for each value of the fields that have `names`: its column, position and text."""
    columns = {path: column for path, column in table.columns.items() if path in names}
    cells = table.cells.where(
        np.array([path in names for path in table.cells.names], bool)[table.cells.fields]
    )
    texts = map(text_of, [*columns.values(), cells.values])
    fields = np.concatenate([np.repeat(np.arange(len(columns)), len(table)), cells.fields + len(columns)])
    frame = {
        "column": pl.Series([names.get(path) for path in (*columns, *cells.names)], dtype=pl.String).gather(
            fields
        ),
        "position": np.concatenate([np.tile(table.positions, len(columns)), table.positions[cells.rows]]),
        "text": pl.concat(texts).str.strip_chars(),
    }
    return pl.DataFrame(frame).filter(~pl.col("text").is_in(["nan", "NaN", *missing]))
