"""The one way in: a file's tables, read as batches by a plan that its first rows give."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from msgspec.structs import replace

from stream_gnb.errors import listed, printable
from stream_gnb.files.options import ReadOptions
from stream_gnb.files.recognition import contents_of
from stream_gnb.files.source import Source, open_source
from stream_gnb.formats.contents import Contents, UnreadableFile
from stream_gnb.formats.flattened_changes import mark_flattened_changes
from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.names import spelling
from stream_gnb.formats.table import Table, interleave
from stream_gnb.plan import (
    FEATURE_ROLES,
    SAMPLE_ROWS,
    Batch,
    BatchReader,
    EventMapping,
    Plan,
    PlanError,
    Role,
    guess_plan,
)

_BATCHES_AHEAD = 2


@dataclass
class Reader:
    """Iterate over it once. Every row of the file is in one batch, whether it is good or bad."""

    name: str
    plan: Plan
    description: list[str]  # The format and the plan, as lines for people.
    piped: bool  # If so, it cannot be read again.
    has_late_labels: bool  # Among its first records.
    batches: Iterator[Batch]

    def __iter__(self) -> Iterator[Batch]:
        return self.batches


@contextmanager
def read_file(
    path: str | os.PathLike[str],
    mapping: EventMapping | None = None,
    options: ReadOptions | None = None,
    saved: Plan | None = None,
) -> Iterator[Reader]:
    """Read delimited text, ARFF, JSON Lines or Parquet from a path, or from standard input for "-"."""
    mapping, options = mapping or EventMapping(), options or ReadOptions()
    name = "stdin" if path == "-" else printable(os.fspath(path))
    try:
        with open_source(path) as source, ThreadPoolExecutor(1) as thread:
            reader = _reader(name, source, mapping, options, saved)
            if not source.piped:
                reader.batches = _read_ahead(reader.batches, thread)
            yield reader
    except UnreadableFile as error:
        error.name = name
        raise


def _reader(
    name: str, source: Source, mapping: EventMapping, options: ReadOptions, saved: Plan | None
) -> Reader:
    if (contents := contents_of(source, mapping, options, saved)) is None:
        return Reader(name, saved or Plan(), [f"{name}: empty"], source.piped, False, iter(()))
    # JSON Lines are read as a topic is, which has done this already.
    tables = map(mark_flattened_changes, contents.tables) if contents.fixed_columns else contents.tables
    first_table = _first_with_rows(tables)
    is_short = source.live and not source.ended and len(first_table) < SAMPLE_ROWS
    if is_short and not contents.fixed_columns:
        options = replace(options, needs_label=False)  # A pipe's first few records may have none.
    plan = _plan(first_table, contents, mapping, options, saved)
    batch_reader = BatchReader(plan, mapping.keep)

    def read(table: Table) -> Batch:
        batch = batch_reader.read(table)
        if options.waits_for_labels and contents.fixed_columns:
            _mark_label_rows(batch)
        return batch

    first, description = read(first_table), _description(name, contents, plan, saved)
    batches = chain([first], map(read, tables))
    return Reader(name, plan, description, source.piped, Kind.LABEL in first.kinds, batches)


def _first_with_rows(tables: Iterator[Table]) -> Table:
    """A pipe may open with bad rows, which say nothing about the columns."""
    first = next(tables)
    while not first.readable().any() and len(first) < SAMPLE_ROWS:
        if (more := next(tables, None)) is None:
            break
        first = interleave([(np.arange(len(first)), first), (np.arange(len(more)) + len(first), more)])
    return first


def _plan(
    table: Table, contents: Contents, mapping: EventMapping, options: ReadOptions, saved: Plan | None
) -> Plan:
    names_no_label = mapping.label == EventMapping().label and mapping.label not in map(spelling, table.names)
    if contents.label and names_no_label and options.needs_label and not (saved and saved.column(Role.LABEL)):
        mapping = replace(mapping, label=contents.label)
    guess = partial(
        guess_plan,
        table,
        mapping,
        categorical=options.categorical,
        saved=saved,
        fixed_columns=contents.fixed_columns,
        needs_label=options.needs_label,
        separator=contents.separator,
    )
    try:
        plan = guess(needs_time=options.needs_time)
        has_a_clock = plan.column(Role.TIME) or len(plan.having(Role.DATE)) == 1
        if options.waits_for_labels and has_a_clock and not plan.time_style:
            return guess(needs_time=True)
        return plan
    except PlanError as error:
        raise UnreadableFile(error.reason, error.position) from None


def _mark_label_rows(batch: Batch) -> None:
    """A table's row cannot leave fields out, as a late label does. It leaves them empty."""
    rows = batch.rows
    if rows.labels is not None:
        is_label = (rows.labels.codes >= 0) & np.isin(batch.kinds, (Kind.EVENT, Kind.INSERT))
        is_label[rows.entries(~np.isnan(rows.values))[0]] = False
        for column in rows.categories.values():
            is_label &= column.codes < 0
        batch.kinds[is_label] = Kind.LABEL


def _description(name: str, contents: Contents, plan: Plan, saved: Plan | None) -> list[str]:
    lines = list(plan.describe())
    expected = saved.having(*FEATURE_ROLES, Role.WEIGHT) if saved else []
    if absent := [column for column in expected if column not in plan.roles]:
        lines.append(f"in the saved model but not in the file: {listed(absent, 30)}")
    notes = [*contents.notes, *["decimal commas"] * plan.has_decimal_commas]
    return [f"{name}: {', '.join(notes)}", *(f"  {line}" for line in lines)]


def _read_ahead(batches: Iterator[Batch], thread: Executor) -> Iterator[Batch]:
    """polars releases the GIL, so the next batches are parsed while the caller works on this one."""
    coming = deque(thread.submit(next, batches, None) for _ in range(_BATCHES_AHEAD))
    while (batch := coming.popleft().result()) is not None:
        coming.append(thread.submit(next, batches, None))
        yield batch
