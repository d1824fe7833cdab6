"""What a column is for, guessed from its name and its first values."""

import re
from collections.abc import Collection, Mapping
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_gnb.files.numbers import looks_numeric
from stream_gnb.files.times import DATE_OR_TIME
from stream_gnb.model import Ints

_ENOUGH = 20  # values, before "nearly unique" or "counts up" means anything
_INDEX_NAME = re.compile(r"(?i)unnamed: ?0(\W.*)?|__index_level_\d+__")
_COUNTER_NAME = re.compile(r"(?i)index|idx|level_0|row ?(names?|number)?|no\.?|nr\.?|#|\.\.\.1|(?-i:X)")
_ID_NAME = re.compile(r"(?i)(.*[\s_.-])?(uu|gu)?id|(?-i:.*[a-z](Id|ID))")
_DATE_NAME = re.compile(
    r"(?i)(.*[\s_.-])?(date|date_?time|time_?stamp|day)|.*[\s_](at|on)|created|updated|modified|when"
)
_TIME_NAME = re.compile(r"(?i)(.*[\s_.-])?(time|ts)(_?[mun]s)?")


class Role(StrEnum):
    """The values are saved in model files."""

    LABEL = "label"
    ID = "id"
    WEIGHT = "weight"
    TIME = "time"
    NUMBER = "number"
    CATEGORY = "category"
    # The rest are not used, each for the reason that it names.
    IGNORED = "ignored"
    INDEX = "row index"
    DATE = "date or time"
    UNIQUE = "nearly unique"
    NESTED = "not a single value"
    NEW_WORDS = "words that are new to the saved model"


class _Profile(NamedTuple):
    values: int = 0
    distinct: int = 0
    numbers: int = 0
    dates: int = 0
    least: float | None = None
    counts_up: bool = False


def sample_cells(columns: Mapping[str, pl.Series], lines: Ints, missing: Collection[str]) -> pl.DataFrame:
    """Columns of text as `tidy_cells`."""
    names = pl.Series(list(columns), dtype=pl.String)
    cells = {
        "column": names.gather(np.repeat(np.arange(len(columns)), len(lines))),
        "line": np.tile(lines, len(columns)),
        "text": pl.concat([pl.Series(dtype=pl.String), *columns.values()]),
    }
    return tidy_cells(pl.DataFrame(cells), missing)


def tidy_cells(cells: pl.DataFrame, missing: Collection[str]) -> pl.DataFrame:
    """A sample has one row for each cell that holds a value: its column, line and text."""
    return cells.with_columns(pl.col("text").str.strip_chars()).filter(~pl.col("text").is_in(["", *missing]))


def guess_roles(cells: pl.DataFrame, columns: Collection[str]) -> dict[str, Role]:
    text, number = pl.col("text"), pl.col("number")
    cells = cells.with_columns(number=text.cast(pl.Float64, strict=False))
    others = cells.filter(number.is_null())["text"].unique().to_frame()
    numeric, dates = (
        others.filter(looks_numeric(others["text"])),
        others.filter(text.str.contains(DATE_OR_TIME)),
    )
    profiles = cells.group_by("column").agg(
        values=pl.len(),
        distinct=text.n_unique(),
        numbers=(number.is_not_null() | text.is_in(numeric["text"].implode())).sum(),
        dates=text.is_in(dates["text"].implode()).sum(),
        least=number.min(),
        counts_up=(number.diff() == 1).sum() == pl.len() - 1,
    )
    found = {column: _Profile(*profile) for column, *profile in profiles.iter_rows()}
    return {column: _role(column, found.get(column, _Profile())) for column in columns}


def _role(name: str, profile: _Profile) -> Role:
    values, distinct, numbers, dates, least, counts_up = profile
    nearly_unique = distinct > 0.9 * values
    if _INDEX_NAME.fullmatch(name):
        return Role.INDEX
    if counts_up and (_COUNTER_NAME.fullmatch(name) or (name == "1" and values >= _ENOUGH)):
        return Role.INDEX
    if dates * 2 > values or _is_numeric_date(name, least):
        return Role.DATE
    if nearly_unique and _ID_NAME.fullmatch(name):
        return Role.UNIQUE
    words = values - numbers
    # A few words among numbers are bad cells. Many, among few values, are a scale such as 2, 3, 4, "5more".
    is_scale = values >= _ENOUGH and distinct <= 12 and words >= max(3, values / 10)
    if words <= numbers and not is_scale:
        return Role.NUMBER
    return Role.UNIQUE if nearly_unique and values >= _ENOUGH else Role.CATEGORY


def _is_numeric_date(name: str, least: float | None) -> bool:
    """A spreadsheet's serial day, 20240131, or seconds since 1970. A small "time" is a duration."""
    if least is None:
        return False
    return bool(
        (least > 20_000 and _DATE_NAME.fullmatch(name)) or (least > 5e8 and _TIME_NAME.fullmatch(name))
    )
