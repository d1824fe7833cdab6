"""How a value reads as a number, whether a format gave it as one or as text."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from math import inf, nan
from typing import Any

import numpy as np
import polars as pl

from stream_gnb.formats.table import Column
from stream_gnb.model import Floats, Ints
from stream_gnb.plan.number_styles import NumberStyle
from stream_gnb.plan.values import text_of

_NONE = np.empty(0, np.int64)


class NumberReader:
    """A word for missing may be a number, such as -999. It then also stands for -999.0."""

    def __init__(self, missing: Sequence[str], *, only_in_text: bool = False) -> None:
        self._missing, self._only_in_text = list(missing), only_in_text
        numbers = pl.Series(self._missing, dtype=pl.String).cast(pl.Float64, strict=False)
        self.placeholders = numbers.drop_nulls().drop_nans().to_list()

    def read(self, column: Column, style: NumberStyle) -> tuple[Floats, Ints]:
        """The numbers, NaN where there is none, and the indices of the values that are not missing either."""
        if not isinstance(column, pl.Series):
            numbers, wrong = self._read_values(column, style)
        elif column.dtype.is_numeric() or column.dtype == pl.Boolean:
            numbers, wrong = column.cast(pl.Float64).to_numpy(writable=True), _NONE
        else:
            numbers, wrong = self._read_text(text_of(column), style)
        return numbers if self._only_in_text else self._without_placeholders(numbers), wrong

    def _read_values(self, values: Sequence[Any], style: NumberStyle) -> tuple[Floats, Ints]:
        with suppress(struct.error, OverflowError):
            return np.frombuffer(bytearray(struct.Struct(f"{len(values)}d").pack(*values))), _NONE
        numbers = np.array(
            [v if type(v) is float or (type(v) is int and abs(v) < 1e300) else nan for v in values],
            np.float64,
        )
        texts, wrong = [], []
        for index in np.flatnonzero(np.isnan(numbers)).tolist():
            if type(value := values[index]) is str:
                texts.append(index)
            elif value is not None:
                if (number := _number_of(value)) is None:
                    wrong.append(index)
                else:
                    numbers[index] = number
        if texts:
            text = pl.Series("text", [values[index] for index in texts], pl.String)
            numbers[texts], left = self._read_text(text, style)
            wrong += np.array(texts)[left].tolist()
        return numbers, np.array(wrong, np.int64)

    def _read_text(self, text: pl.Series, style: NumberStyle) -> tuple[Floats, Ints]:
        cell = pl.col(text.name)
        plain = cell.cast(pl.Float64, strict=False) if style.is_plain else style.read(cell)
        read = text.to_frame().select(plain).to_series()
        numbers, left = read.to_numpy(writable=True), _NONE
        if read.null_count() > text.null_count():
            left = (read.is_null() & text.is_not_null()).arg_true().to_numpy().astype(np.int64)
        # Each pass costs more per cell, and sees only the cells that the one before could not read.
        for slower in (style.read, style.read_rare):
            if len(left):
                is_missing = cell.str.strip_chars().is_in(self._missing)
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
    """For a value that is not text. An empty object or list is a missing value."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, int | float | Decimal):
        try:
            return float(value)
        except OverflowError:
            return inf
    return nan if value in ({}, []) else None
