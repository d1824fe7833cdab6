"""What may name a class, a feature or a category's value: whatever a model file gives back unchanged."""

import math
from decimal import Decimal
from typing import TypeAlias

import numpy as np

from stream_gnb.errors import quoted

Label: TypeAlias = bool | int | float | str
Feature: TypeAlias = int | str

LONGEST_NAME = 256


def is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    # pandas is not a dependency, so its missing value is known by name.
    return (
        value is None or type(value).__name__ == "NAType" or (isinstance(value, Decimal) and value.is_nan())
    )


def as_label(value: object, what: str = "the label") -> Label:
    """The plain Python form of a label or a category's value. Raises ValueError saying what is wrong."""
    if isinstance(value, np.bool_ | np.number):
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
    if len(value) > LONGEST_NAME:
        raise ValueError(
            f"{what} {quoted(value)} is over the limit of {LONGEST_NAME} characters. Shorten it."
        )
    try:
        return value.encode().decode()  # Also turns a subclass, such as an enum, into plain text.
    except UnicodeEncodeError:
        raise ValueError(f"{what} {quoted(value)} is not valid Unicode. Fix the text.") from None


def as_feature(value: object) -> Feature:
    name = as_label(value, "the feature name") if isinstance(value, str | int | np.integer) else None
    if isinstance(name, str | int) and not isinstance(name, bool):
        return name
    raise ValueError(f"the feature name {quoted(value)} is neither text nor an integer. Rename the feature.")


def label_order(label: Label) -> tuple[bool, Label]:
    """Numbers before text, each in its own order."""
    return isinstance(label, str), label
