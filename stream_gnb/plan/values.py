"""How a value reads as a label, a category or an id. `numbers` and `times` have the other rules."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import polars as pl

from stream_gnb.errors import quoted
from stream_gnb.formats.table import Column, as_list
from stream_gnb.model import Bools, Coded, Label

_BOOLEANS = {"true": True, "false": False}
_JSON_TYPES = frozenset([type(None), str, int, float, bool])
_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:\.0*)?")


def label_of(value: Any) -> Any:
    """The one form of a label that is spelt in several: 1.0 and "1" are 1, and "007" stays text."""
    if isinstance(value, str):
        text = unicodedata.normalize("NFC", value.strip())
        integer = _INTEGER.fullmatch(text)
        return int(integer[1]) if integer else _BOOLEANS.get(text.lower(), text)
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e18:
        return int(value)
    return value


def label_text(label: Label) -> str:
    """A label as a JSON object's key."""
    return str(label).lower() if isinstance(label, bool) else str(label)


def id_text(id: Any) -> str | None:
    """An id as the text by which a label finds its event, and as which `send` keys both."""
    return id if isinstance(id, str) or id is None else str(label_of(id))


def text_of(column: Column) -> pl.Series:
    """A column as text. A duration is in seconds."""
    if not isinstance(column, pl.Series) or column.dtype.is_nested() or column.dtype == pl.Binary:
        return pl.Series("text", [v if type(v) is str else _text(v) for v in as_list(column)], pl.String)
    column = column.alias("text")  # polars would take a name such as "*" for a pattern.
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    return column if column.dtype == pl.String else column.cast(pl.String)


def _text(value: Any) -> str | None:
    if value is None or type(value) in (dict, list):
        return quoted(value) if value else None
    if isinstance(value, bytes):
        return value.hex()
    return str(value.total_seconds() if isinstance(value, timedelta) else value)


def as_json(values: list[Any]) -> list[Any]:
    """With text for a value that JSON has no type for, and None for an empty object or list."""
    if _JSON_TYPES.issuperset(map(type, values)):
        return values
    return [v if type(v) in _JSON_TYPES or (type(v) in (dict, list) and v) else _text(v) for v in values]


def is_given(column: Column) -> Bools:
    return np.array([value is not None for value in as_list(column)], bool)


def first_given(columns: Sequence[Column]) -> Column:
    """For each record, the first of its values that is not None."""
    first, *others = columns
    for other in others:
        first = [b if a is None else a for a, b in zip(as_list(first), as_list(other), strict=True)]
    return first


def key_text(key: bytes | None) -> str | None:
    return None if key is None else key.decode(errors="backslashreplace")


def id_of_key(key: Any) -> Any:
    """A key, as bytes or decoded, as an id. An object with one field gives that field."""
    if isinstance(key, bytes):
        text = key_text(key)
        if key.startswith(b"{"):
            with suppress(ValueError, RecursionError):
                if len(document := msgspec.json.decode(key)) == 1:
                    return id_of_key(document)
        return text
    while isinstance(key, dict) and len(key) == 1:
        (key,) = key.values()
    return msgspec.json.encode(key).decode() if isinstance(key, dict | list) else key


@lru_cache(maxsize=2**15, typed=True)  # Each batch with a new value asks this of all the known ones.
def _canonical_text(label: Label) -> str:
    return label_text(label_of(label))


def canonical(column: Coded, known: Collection[Label], missing: Collection[str]) -> Coded:
    """Give each value the known one with the same canonical text, or else its canonical form."""
    values: list[Any] = []
    by_text: dict[str, Label] | None = None
    for value in column.values:
        if isinstance(value, float):  # 1.0 equals a prior's 1, so it would pass for known as it is.
            value = label_of(value) if value == value else None
        if isinstance(value, str) and value.strip() in missing and value not in known:
            value = None
        elif value is not None and value not in known and (value := label_of(value)) not in known:
            if by_text is None:
                by_text = dict(zip(map(_canonical_text, known), known, strict=True))
            value = by_text.setdefault(label_text(value), value)
        values.append(value)
    recoded = Coded.of(values)
    return Coded(recoded.values, column.through(recoded.codes.tolist()))
