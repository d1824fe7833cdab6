"""Errors, split by whose fault they are. Each message says where, what, and what to do."""

import json
import reprlib
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

_short = reprlib.Repr()
_short.maxother = 60


class StreamGNBError(Exception):
    """The base of every error that this package raises on purpose."""


class InvalidObservation(StreamGNBError, ValueError):
    """A row was refused. The model did not change."""


class InvalidSetting(StreamGNBError, ValueError):
    """An argument, flag or configuration value is wrong."""


class IncompatibleModels(StreamGNBError, ValueError):
    """Two models cannot be merged exactly."""


class ModelFileError(StreamGNBError, ValueError):
    """A model file is truncated, damaged, foreign or from a newer release."""


class UnknownName(StreamGNBError, KeyError):
    """The model has no such class or feature."""

    __str__ = Exception.__str__  # KeyError's would put the message in quotes.


class Fault(NamedTuple):
    """Why one record or row cannot be used. In a stream that is a result, not an exception."""

    kind: str  # One of a few fixed words, fit for a metric's label. docs/events.md lists them.
    reason: str


def quoted(value: object) -> str:
    """A user's value for a message: short, on one line, and with no control characters."""
    if isinstance(value, str):
        text = json.dumps(value if len(value) <= 60 else value[:57] + "...", ensure_ascii=False)
    elif isinstance(value, int) and value.bit_length() > 256:
        text = "a huge integer"
    else:
        text = _short.repr(value)
    return printable(text)


def printable(value: object) -> str:
    """A user's value as text that a terminal shows and does not obey."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(value))


def listed(values: Collection[object], most: int = 12) -> str:
    """Users' values for a message, cut short after `most`."""
    shown = ", ".join(map(quoted, islice(values, most))) or "none"
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
