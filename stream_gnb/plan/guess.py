"""What a field is for, guessed from its name and its first values."""

import re
from collections.abc import Collection
from math import inf
from typing import NamedTuple

import polars as pl

from stream_gnb.plan.names import words
from stream_gnb.plan.number_styles import looks_numeric
from stream_gnb.plan.roles import Role
from stream_gnb.plan.times import DATE_OR_TIME, EPOCH_SECONDS

ENOUGH_VALUES = 20  # Before "nearly unique" or "counts up" means anything.

_INDEX_NAME = re.compile(r"(?i)unnamed: ?0(\W.*)?|__index_level_\d+__")
_COUNTER_NAME = re.compile(r"(?i)index|idx|level_0|row ?(names?|number)?|no\.?|nr\.?|#|\.\.\.1|(?-i:X)")
# These five match a name's `words`.
_ID_NAME = re.compile(r"(.*_)?(uu|gu)?id")
_SERIAL_NAME = re.compile(r"(.*_)?(no|nr|number|seq|sequence|offset|lsn|phone)")
_CODE_NAME = re.compile(r"(.*_)?(?<!of_)(code|zip|zipcode|postcode|mcc)")
_DATE_NAME = re.compile(r"(.*_)?(date|date_?time|time_?stamp|day)|.*_(at|on)|created|updated|modified|when")
_TIME_NAME = re.compile(
    r"(.*_)?(time|ts|timestamp|epoch|at|created|updated|modified|since|until|login|seen|expiry|expires)"
    r"(_?([mun]s|millis|micros|seconds|utc))?"
)
# A UUID or a hash, an address, or a sentence. Even one such value shows that its field is no category.
_ONE_OF_A_KIND = r"(?i)^[0-9a-f-]{16,}$|^\S+@\S+\.\S+$|^https?://|^(\d{1,3}\.){3}\d{1,3}$|^(\S+ ){7}"


class _Profile(NamedTuple):
    values: int
    distinct: int
    numbers: int
    distinct_words: int
    dates: int
    one_of_a_kind: int
    least: float | None
    most: float | None
    whole: bool
    steps_up: int
    steps_down: int


def guess_roles(cells: pl.DataFrame, columns: Collection[str]) -> dict[str, Role]:
    text, number = pl.col("text"), pl.col("number")
    cells = cells.with_columns(number=text.cast(pl.Float64, strict=False))
    others = cells.filter(number.is_null())["text"].unique()

    def among(chosen: pl.Series) -> pl.Expr:
        return text.is_in(others.filter(chosen).implode())

    cells = cells.with_columns(
        is_number=number.is_not_null() | among(looks_numeric(others)),
        is_date=among(others.str.contains(DATE_OR_TIME)),
        is_one_of_a_kind=among(others.str.contains(_ONE_OF_A_KIND)),
        is_whole=(number == number.floor()).fill_null(False),
    )
    profiles = cells.group_by("column").agg(
        values=pl.len(),
        distinct=text.n_unique(),
        numbers=pl.col("is_number").sum(),
        distinct_words=text.filter(~pl.col("is_number")).n_unique(),
        dates=pl.col("is_date").sum(),
        one_of_a_kind=pl.col("is_one_of_a_kind").sum(),
        least=number.min(),
        most=number.max(),
        whole=pl.col("is_whole").all(),
        steps_up=(number.diff() > 0).sum(),
        steps_down=(number.diff() < 0).sum(),
    )
    found = {column: _Profile(*profile) for column, *profile in profiles.iter_rows()}
    roles = {name: _role(name, found[name]) if name in found else Role.UNSEEN for name in columns}
    return roles | {name: Role.INDEX for name in columns if _INDEX_NAME.fullmatch(name)}


def has_counter_name(name: str) -> bool:
    return bool(_INDEX_NAME.fullmatch(name) or _COUNTER_NAME.fullmatch(name))


def is_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(words(name)) or _INDEX_NAME.fullmatch(name))


def least_time(name: str) -> float:
    """Above this, a number under this name is a time: a spreadsheet's serial day, 20240131, or seconds
    since 1970. A small "time" is a duration.
    """
    name = words(name)
    return 20_000 if _DATE_NAME.fullmatch(name) else 5e8 if _TIME_NAME.fullmatch(name) else inf


def _role(name: str, profile: _Profile) -> Role:
    values, distinct = profile.values, profile.distinct
    enough, nearly_unique = values >= ENOUGH_VALUES, distinct > 0.9 * values
    if profile.dates * 2 > values or _is_numeric_time(name, profile):
        return Role.DATE
    if is_id(name):  # As a number, it would make id 7 nearly the same as id 8.
        return Role.UNIQUE if nearly_unique else Role.CATEGORY
    if _CODE_NAME.fullmatch(words(name)) and not nearly_unique:
        return Role.CATEGORY
    if _SERIAL_NAME.fullmatch(words(name)) and enough and nearly_unique and profile.whole:
        return Role.UNIQUE
    if _counts_up(name, profile):
        return Role.INDEX
    # A few words among numbers are bad cells. Many are a scale such as 2, 3, "5more", or else codes.
    word_count = values - profile.numbers
    many_words = enough and word_count >= max(3, values / 10)
    if word_count <= profile.numbers and not (many_words and (distinct <= 12 or profile.distinct_words > 3)):
        return Role.NUMBER
    return Role.UNIQUE if nearly_unique and (enough or profile.one_of_a_kind * 2 > values) else Role.CATEGORY


def _counts_up(name: str, profile: _Profile) -> bool:
    if (
        profile.least is None
        or profile.most is None
        or not profile.whole
        or profile.distinct < profile.values
    ):
        return False
    values, span = profile.values, profile.most - profile.least
    if _COUNTER_NAME.fullmatch(name) and profile.steps_up == span == values - 1:
        return values > 2 or profile.least in (0, 1)
    # A topic's partitions each have only some of a counter's values. Sorted measurements that lay this
    # close together would repeat.
    return values >= ENOUGH_VALUES and profile.steps_down <= values / 10 and span <= values**2 / 20


def _is_numeric_time(name: str, profile: _Profile) -> bool:
    least, most = profile.least, profile.most
    if least is None or most is None or least <= 20_000:
        return False
    start, end = EPOCH_SECONDS
    units = [unit for unit in (1, 1e3, 1e6, 1e9) if start * unit <= least and most < end * unit]
    runs_on = profile.steps_up > 3 * profile.steps_down
    # A measurement may be as large as seconds since 1970, but hardly as milliseconds.
    is_since_1970 = profile.values >= ENOUGH_VALUES and any(runs_on or unit > 1 for unit in units)
    return least > least_time(name) or is_since_1970
