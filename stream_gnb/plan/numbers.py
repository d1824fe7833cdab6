"""How a value reads as a number, whether a format gave it as one or as text."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from itertools import chain
from math import inf, nan
from typing import Any

import numpy as np
import polars as pl

from stream_gnb.model import Floats, Ints
from stream_gnb.plan.number_styles import NumberStyle, may_be_number
from stream_gnb.plan.values import text_of

_NONE = np.empty(0, np.int64)
_LONG_COLUMN = 100  # Shorter ones are quicker to read as one.


class NumberReader:
    """A word for missing may be a number, such as -999. It then also stands for -999.0."""

    def __init__(self, missing: Sequence[str], *, only_in_text: bool = False) -> None:
        self._words, self._only_in_text = frozenset(missing), only_in_text
        numbers = pl.Series(list(missing), dtype=pl.String).cast(pl.Float64, strict=False)
        self.placeholders = numbers.drop_nulls().drop_nans().to_list()

    def read(self, columns: Sequence[Any], style: NumberStyle) -> tuple[Floats, Ints]:
        """Columns of one length and type, end to end: the numbers, with NaN where there is none, and the
        indices of the values that are not missing either.
        """
        if not isinstance(columns[0], pl.Series):
            numbers, wrong = self._read_lists(columns, style)
        elif columns[0].dtype.is_numeric() or columns[0].dtype == pl.Boolean:
            numbers, wrong = np.concatenate([c.cast(pl.Float64).to_numpy() for c in columns]), _NONE
        else:
            numbers, wrong = self._read_text(pl.concat(map(text_of, columns)), style)
        return numbers if self._only_in_text else self._without_placeholders(numbers), wrong

    def _read_lists(self, columns: Sequence[list[Any]], style: NumberStyle) -> tuple[Floats, Ints]:
        if len(columns[0]) < _LONG_COLUMN:
            columns = [list(chain.from_iterable(columns))]
        length = len(columns[0])
        numbers, layout = np.empty(len(columns) * length), struct.Struct(f"{length}d")
        texts, wrong = dict[int, str](), []
        for start, values in zip(range(0, len(numbers), length or 1), columns, strict=False):
            with suppress(struct.error, OverflowError):
                numbers[start : start + length] = np.frombuffer(layout.pack(*values))
                continue
            part = numbers[start : start + length]
            part[:] = [v if type(v) is float or (type(v) is int and abs(v) < 1e300) else nan for v in values]
            for index in np.flatnonzero(np.isnan(part)).tolist():
                if (value := values[index]) is None or (type(value) is str and value.strip() in self._words):
                    continue
                if type(value) is str and may_be_number(value):
                    texts[start + index] = value
                elif (number := _number_of(value)) is not None:
                    part[index] = number
                else:
                    wrong.append(start + index)
        if texts:
            indices = np.array(list(texts))
            numbers[indices], left = self._read_text(
                pl.Series("text", list(texts.values()), pl.String), style
            )
            wrong += indices[left].tolist()
        return numbers, np.array(wrong, np.int64)

    def _read_text(self, text: pl.Series, style: NumberStyle) -> tuple[Floats, Ints]:
        cell = pl.col(text.name)
        if style.is_plain:
            read = text.cast(pl.Float64, strict=False)
        else:
            read = text.to_frame().select(style.read(cell)).to_series()
        numbers, left = read.to_numpy(writable=True), _NONE
        if read.null_count() > text.null_count():
            left = (read.is_null() & text.is_not_null()).arg_true().to_numpy().astype(np.int64)
        # Each pass costs more per cell, and sees only the cells that the one before could not read.
        for slower in (style.read, style.read_rare):
            if len(left):
                is_missing = cell.str.strip_chars().is_in(list(self._words))
                cells = text.gather(left).to_frame()
                read = cells.select(pl.when(is_missing).then(nan).otherwise(slower(cell))).to_series()
                numbers[left] = read.to_numpy()
                left = left[read.is_null().to_numpy()]
        return self._without_placeholders(numbers), left

    def _without_placeholders(self, numbers: Floats) -> Floats:
        if self.placeholders:
            numbers[np.isin(numbers, self.placeholders)] = nan
        return numbers


def _number_of(value: Any) -> float | None:
    """An empty object or list is a missing value."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, int | float | Decimal):
        try:
            return float(value)
        except OverflowError:
            return inf
    return nan if value in ({}, []) else None
