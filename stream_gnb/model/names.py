"""What may name a class, a feature or a category's value: whatever a model file gives back unchanged."""

import math
from decimal import Decimal
from typing import Any, TypeAlias

import msgspec
import numpy as np

from stream_gnb.errors import quoted

Label: TypeAlias = bool | int | float | str
Feature: TypeAlias = int | str | tuple[Any, ...]  # Some of River's transformers name features by tuples.

LONGEST_NAME = 256  # In bytes of JSON, so that a prediction with every class in it fits in a message.
_LONGEST_TUPLE, _DEEPEST_TUPLE = 16, 3


def is_missing(value: object) -> bool:
    if type(value) is str:
        return False
    if isinstance(value, float | np.floating):
        return bool(value != value)
    # pandas is not a dependency, so its missing value is known by name.
    return (
        value is None or type(value).__name__ == "NAType" or (isinstance(value, Decimal) and value.is_nan())
    )


def as_label(value: object, what: str = "the label") -> Label:
    """The plain Python form of a label or a category's value. Raises ValueError saying what is wrong."""
    if type(value) is str and len(value) * 6 <= LONGEST_NAME and value.isascii():
        return value  # However JSON escapes it, it is short enough.
    if isinstance(value, np.bool_ | np.number) and not isinstance(value, np.timedelta64):
        value = value.item()
    if isinstance(value, bool):
        return value
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return int(value)
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if not isinstance(value, str):
        raise ValueError(
            f"{what} is {quoted(value)}. Use text, a boolean, a 64-bit integer or a finite number."
        )
    try:
        encoded = msgspec.json.encode(str.__str__(value)[: LONGEST_NAME + 1])
    except UnicodeEncodeError:
        raise ValueError(f"{what} {quoted(value)} is not valid Unicode. Fix the text.") from None
    if len(encoded) > LONGEST_NAME + 2:
        raise ValueError(f"{what} {quoted(value)} is over the limit of {LONGEST_NAME} bytes. Shorten it.")
    return str.__str__(value)  # Plain text, also from an enum.


def as_feature(value: object, depth: int = 0) -> Feature:
    if isinstance(value, tuple) and len(value) <= _LONGEST_TUPLE and depth < _DEEPEST_TUPLE:
        return tuple(as_feature(part, depth + 1) for part in value)
    name = as_label(value, "the feature name") if isinstance(value, str | int | np.integer) else None
    if isinstance(name, str | int) and not isinstance(name, bool):
        return name
    raise ValueError(
        f"the feature name {quoted(value)} is not text, an integer or a short tuple of those. Rename it."
    )


def label_order(label: Label) -> tuple[bool, Label]:
    """Numbers before text, each in its own order."""
    return isinstance(label, str), label
