"""Recognise dates and times, and read a record's time as seconds."""

from contextlib import suppress
from datetime import UTC, datetime

import msgspec
import polars as pl

from stream_gnb.errors import InvalidSetting, quoted
from stream_gnb.plan.errors import PlanError

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(st|nd|rd|th)?"
_DATE = (
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.](\d{4}|\d{2})|\d{4}[-/](0[1-9]|1[0-2])"
    rf"|{_DAY}\.?[-/ ]{_MONTH}[-/, ]+\d{{2,4}}|{_MONTH}[- ]({_DAY},? )?\d{{2,4}}"
)
_CLOCK = r"\d{1,2}:\d{2}(:\d{2}([.,]\d+)?)?( ?[ap]m)?( ?(z|[a-z]{3,4}|(utc|gmt)?[+-]\d{2}(:?\d{2})?))?"
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
DATE_OR_TIME = rf"(?i-u)^(({_WEEKDAY})?({_DATE})((t|,? +){_CLOCK}( \d{{4}})?)?|{_CLOCK}|\d{{8}}t\d{{6}}z?)$"

_DAY_FORMATS = (
    "%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y",
    "%d %B %Y", "%d-%B-%Y", "%B %d, %Y",
)  # fmt: skip
_CLOCK_FORMATS = (" %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M", " %I:%M:%S %p", " %I:%M %p", "")
UNITS = {"days": 86_400.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
EPOCH_SECONDS = (1e9, 2.2e9)  # From 2001 to 2039.
_NOT_SECONDS = (
    (25_000, 75_000, "a spreadsheet's count of days"),
    (19_000_101, 21_001_231, "a year, month and day"),
    (1e11, float("inf"), "in a unit smaller than seconds"),
)
_EARLIEST_SECONDS = -3e10  # A two-digit year that was read as a whole one lies before this.


class TimeStyle(msgspec.Struct, frozen=True):
    formats: tuple[str, ...] = ()
    unit: float = 1.0  # The seconds in one unit of a time that is a number.

    @classmethod
    def find(cls, cells: pl.DataFrame, stated: str | None) -> "TimeStyle":
        return cls(_find_formats(cells, stated), _find_unit(cells, stated))

    def read(self, text: pl.Series) -> pl.Series:
        """Seconds since 1970, or null. ISO 8601 is read whatever the formats are."""
        seconds = _read_seconds(text, self.formats)
        if len(left := (seconds.is_null() & text.is_not_null()).arg_true()):
            seconds = seconds.scatter(
                left, pl.Series(list(map(_iso_seconds, text.gather(left))), dtype=pl.Float64)
            )
        return seconds


def _find_unit(cells: pl.DataFrame, stated: str | None) -> float:
    """The seconds in one unit of a time column of numbers, from its sample cells."""
    if stated:
        return UNITS.get(stated, 1.0)
    numbers = cells["text"].str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    for unit in (UNITS["ms"], UNITS["us"], UNITS["ns"]):
        if numbers.count() and (numbers * unit).is_between(*EPOCH_SECONDS).all():
            return unit
    for least, most, meaning in _NOT_SECONDS:
        if numbers.count() and numbers.is_between(least, most).all():
            column, position, text = (
                cells.filter(numbers.is_not_null()).select("column", "position", "text").row(0)
            )
            raise PlanError(
                f"{quoted(column)} is {text}, which may be {meaning}. "
                f"Pass `time_format` with its unit ({', '.join(UNITS)}), or a format such as %Y%m%d.",
                position,
            )
    return 1.0


def _find_formats(cells: pl.DataFrame, stated: str | None) -> tuple[str, ...]:
    """The time column's formats, from its sample cells. A column of numbers has none."""
    if stated in UNITS:
        return ()
    if stated:
        with suppress(pl.exceptions.PolarsError):
            if "%" in stated and _read_seconds(cells["text"], (stated,)) is not None:
                return (stated,)
        raise InvalidSetting(
            f"`time_format` {quoted(stated)} is neither a unit ({', '.join(UNITS)}) "
            "nor a date format, such as '%d/%m/%Y %H:%M'."
        )
    dates = cells.filter(pl.col("text").str.contains(DATE_OR_TIME))
    if dates.is_empty():
        return ()
    formats = {day: tuple(day + clock for clock in _CLOCK_FORMATS) for day in _DAY_FORMATS}
    readings = [_read_seconds(dates["text"], formats[day]).alias(day) for day in formats]
    best, rival = sorted(readings, key=pl.Series.null_count)[:2]
    unreadable = best.null_count() == len(dates)
    if unreadable and _iso_seconds(dates["text"][0]) is not None:
        return formats[_DAY_FORMATS[0]]
    if unreadable or best.null_count() == rival.null_count():
        column, position, text = dates.select("column", "position", "text").row(0)
        problem = "is in an unknown format" if unreadable else "may start with the day or with the month"
        raise PlanError(
            f"{quoted(column)} is {quoted(text)}, which {problem}. "
            "Pass its format, such as `time_format='%d/%m/%Y %H:%M'`.",
            position,
        )
    return formats[best.name]


def _read_seconds(text: pl.Series, formats: tuple[str, ...]) -> pl.Series:
    """Seconds since 1970, or null. A time without a zone is UTC, wherever this runs."""
    if len(formats) > 1:
        text = text.str.replace(r"^([0-9-]{10})T", "$1 ").str.replace(r" UTC$", "Z")
    seconds = pl.Series(dtype=pl.Float64).extend_constant(None, len(text))
    for format in formats:
        if seconds.null_count() > text.null_count():
            times = text.str.to_datetime(format, time_unit="us", strict=False, cache=False)
            seconds = seconds.fill_null(times.dt.epoch("us") / 1e6)
    return seconds.set(seconds < _EARLIEST_SECONDS, None)


def _iso_seconds(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
