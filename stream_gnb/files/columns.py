"""Turn a table's chunks into batches, by a plan made on its first rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import polars as pl

from stream_gnb.errors import Fault, quoted
from stream_gnb.events import Batch, EventMapping
from stream_gnb.files.chunk import Chunk, Reading
from stream_gnb.files.names import respelled
from stream_gnb.files.numbers import NumberStyle, find_styles, read_numbers
from stream_gnb.files.options import ReadOptions, UnreadableFile
from stream_gnb.files.plan import FEATURE_ROLES, SAMPLE_ROWS, Plan, make_plan
from stream_gnb.files.roles import Role, guess_roles, sample_cells
from stream_gnb.files.times import find_time_formats, find_time_unit, read_seconds
from stream_gnb.model import MOST_FEATURES, Coded, Floats, Rows

_TOTALS = ("total", "totals", "total:", "grand total", "subtotal", "sum", "summe", "gesamt")


def read_table(
    chunks: Iterator[Chunk],
    mapping: EventMapping,
    options: ReadOptions,
    saved: Plan | None,
    separator: str = ",",
) -> Reading:
    """The first chunk makes the plan."""
    first = _first_with_rows(chunks)
    names = respelled(first.frame.columns, saved.roles if saved else ())
    sample = _named(first, names).frame.head(SAMPLE_ROWS)
    nested = [column.name for column in sample if column.dtype.is_nested() or column.dtype == pl.Binary]
    texts = {column.name: _text(column) for column in sample if column.name not in nested}
    cells = sample_cells(texts, first.lines[:SAMPLE_ROWS], mapping.missing)
    guesses = guess_roles(cells, sample.columns) | dict.fromkeys(nested, Role.NESTED)
    plan = make_plan(guesses, mapping, options, saved)

    if not (features := plan.having(*FEATURE_ROLES)):
        raise UnreadableFile(
            f"No column is left to be a feature: {'; '.join(plan.describe())}. "
            "Check --separator, or name a column in --numeric or --categorical."
        )
    if len(features) > MOST_FEATURES:
        raise UnreadableFile(
            f"It has over {MOST_FEATURES:,} features. Choose some with --include or --ignore."
        )
    for name in set(nested).difference(plan.having(Role.NESTED, Role.IGNORED)):
        raise UnreadableFile(f"{quoted(name)} holds lists or bytes, not single values. Pass it to --ignore.")

    # A Parquet file's own dates need no format.
    cells = cells.filter(
        ~pl.col("column").is_in([c.name for c in sample if c.dtype in (pl.Date, pl.Datetime)])
    )
    converter = _Converter(plan, cells, mapping, options, separator)
    notes = ["decimal commas"] if converter.has_decimal_commas else []
    return Reading(plan, (converter.batch(_named(chunk, names)) for chunk in chain([first], chunks)), notes)


def _first_with_rows(chunks: Iterator[Chunk]) -> Chunk:
    """A pipe may open with bad rows, which say nothing about the columns."""
    first = next(chunks)
    while not first.frame.height and len(first.rejects) < SAMPLE_ROWS and (chunk := next(chunks, None)):
        first = chunk._replace(rejects=first.rejects + chunk.rejects)
    return first


def _named(chunk: Chunk, names: list[str]) -> Chunk:
    chunk.frame.columns = names
    return chunk


class _Converter:
    def __init__(
        self, plan: Plan, cells: pl.DataFrame, mapping: EventMapping, options: ReadOptions, separator: str
    ) -> None:
        def cells_of(name: str | None) -> pl.DataFrame:
            return cells.filter(pl.col("column").eq_missing(name))

        self._names, self._categorical = plan.having(Role.NUMBER), plan.categorical
        self._label, self._id, self._weight = map(plan.column, (Role.LABEL, Role.ID, Role.WEIGHT))
        self._time = plan.column(Role.TIME) if options.needs_time else None
        self._missing = ["", *mapping.missing]
        self._time_formats = find_time_formats(cells_of(self._time), options.time_format)
        self._time_unit = find_time_unit(cells_of(self._time), options.time_format)
        numeric = [*self._names, *filter(None, [self._weight, self._time])]
        self._styles = find_styles(cells, numeric, separator, options.decimal)
        self.has_decimal_commas = any(not style.is_plain for style in self._styles.values())

        # Rows that are no observation, known by their first cell. Where that is a number, they fail as such.
        self._first = plan.columns[0]
        self._marks: dict[str, str] = {}
        if plan.roles[self._first] != Role.NUMBER:
            marks = dict.fromkeys(_TOTALS, "is a total, not an observation")
            if not self._names:
                marks[self._first.lower()] = "repeats the header"
            seen = cells_of(self._first)["text"].str.to_lowercase()
            self._marks = {mark: what for mark, what in marks.items() if (seen == mark).sum() < 2}

    def batch(self, chunk: Chunk) -> Batch:
        frame = chunk.frame
        refused = self._marked_rows(frame[self._first])
        rows = Rows(
            self._names,
            self._numbers(frame, self._names, refused),
            {name: self._coded(frame[name]) for name in self._categorical},
            labels=self._coded(frame[self._label]) if self._label else None,
            weights=self._weights(frame, self._weight, refused) if self._weight else None,
            times=self._times(frame, self._time, refused) if self._time else None,
        )
        ids = _ids(frame[self._id]) if self._id else None
        return Batch(rows, chunk.lines, ids, chunk.rejects).without(refused)  # type: ignore[arg-type]

    def _marked_rows(self, first: pl.Series) -> dict[int, Fault]:
        if not self._marks or first.dtype != pl.String:
            return {}
        first = _text(first).str.strip_chars().str.to_lowercase()
        return {
            row: Fault("malformed", f"The row {self._marks[first[row]]}. Remove it.")
            for row in first.is_in(list(self._marks)).arg_true()
        }

    def _numbers(self, frame: pl.DataFrame, names: Sequence[str], refused: dict[int, Fault]) -> Floats:
        values = np.empty((len(names), frame.height))
        columns = list(map(frame.get_column, names))
        # The columns of one style are read as one long column, so that a wide table costs no more per cell.
        by_style: dict[NumberStyle, list[int]] = defaultdict(list)
        for place, column in enumerate(columns):
            if column.dtype.is_numeric() or column.dtype == pl.Boolean:
                values[place] = column.cast(pl.Float64).to_numpy()
            else:
                by_style[self._styles[column.name]].append(place)
        for style, places in by_style.items():
            text = pl.concat([_text(columns[place]) for place in places])
            numbers, wrong = read_numbers(text, style, self._missing)
            values[places] = numbers.reshape(len(places), frame.height)
            for cell, value in zip(wrong.tolist(), text.gather(wrong).to_list(), strict=True):
                index, row = divmod(cell, frame.height)
                if row not in refused:
                    refused[row] = self._not_a_number(names[places[index]], value)
        return values.T

    def _not_a_number(self, name: str, value: str) -> Fault:
        advice = "Fix the value"
        if name not in (self._weight, self._time):
            advice += ", or name the column in --ignore or --categorical"
        if "," in value and self._styles[name].decimal == ".":
            advice += ". For decimal commas, pass --decimal ,"
        return Fault("value", f"{quoted(name)} is {quoted(value)}, which is not a number. {advice}.")

    def _weights(self, frame: pl.DataFrame, name: str, refused: dict[int, Fault]) -> Floats:
        weights = self._numbers(frame, [name], refused)[:, 0]
        return np.where(np.isnan(weights), 1.0, weights)

    def _times(self, frame: pl.DataFrame, name: str, refused: dict[int, Fault]) -> Floats:
        column = frame[name]
        if column.dtype in (pl.Date, pl.Datetime):
            return (column.alias("time").dt.epoch("us") / 1e6).to_numpy()
        if not self._time_formats:
            return self._numbers(frame, [name], refused)[:, 0] * self._time_unit
        text = _text(column).str.strip_chars()
        seconds = read_seconds(text, self._time_formats)
        for row in (seconds.is_null() & ~text.is_in(self._missing)).arg_true():
            reason = f"{quoted(name)} is {quoted(text[row])}, which is not a time like the others."
            refused.setdefault(row, Fault("time", f"{reason} Fix the value, or pass --time-format."))
        return seconds.to_numpy()

    def _coded(self, column: pl.Series) -> Coded:
        """The values stay as they are written. The processor reads them as it does on a topic."""
        text = _text(column)
        values = text.drop_nulls().unique(maintain_order=True)
        codes = text.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        if self.has_decimal_commas:
            values = values.str.replace(r"^\s*(-?[0-9]+),0\s*$", "$1")
        if (blank := values.str.strip_chars() == "").any():
            codes = np.where(np.isin(codes, blank.arg_true()), -1, codes)
        return Coded(values.to_list(), codes)


def _text(column: pl.Series) -> pl.Series:
    column = column.alias("text")  # polars would take a name such as "*" for a pattern.
    return (column.dt.total_seconds(fractional=True) if column.dtype == pl.Duration else column).cast(
        pl.String
    )


def _ids(column: pl.Series) -> pl.Series:
    return column if column.dtype.is_integer() else _text(column).str.strip_chars().replace("", None)
