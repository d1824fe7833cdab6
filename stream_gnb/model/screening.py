"""Which rows a model refuses, and why. Nothing here changes the model."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from stream_gnb.errors import Fault, InvalidObservation, listed, quoted
from stream_gnb.model.accumulator import Accumulator
from stream_gnb.model.compiled import any_too_large
from stream_gnb.model.layout import LARGEST_VALUE
from stream_gnb.model.names import Feature, as_feature, as_label
from stream_gnb.model.rows import Coded, Rows

LARGEST_WEIGHT = 1e30


def refusals(model: Accumulator, rows: Rows, as_if_labelled: bool = False) -> dict[int, Fault]:
    """The rows that are wrong in themselves, each with its first reason. `newcomers` finds the others."""
    rows.check()  # Its fields may have been set since it was made.
    found: dict[int, Fault] = {}
    for row, refusal in _faults(model, rows, as_if_labelled):
        found.setdefault(int(row), refusal)
    return found


def check_clock(model: Accumulator, timed: bool) -> None:
    if model.clock == "rows" and timed:
        raise InvalidObservation(
            "This model's half-life counts rows, because it first learned without t. Omit t."
        )
    if model.clock == "time" and not timed:
        raise InvalidObservation(
            "This model's half-life is in time, because it first learned with t. Pass t."
        )


def check_names(model: Accumulator, rows: Rows) -> bool:
    """Tell whether the rows have a value that the model can use. Raise if they have only others."""
    names = [*rows.names, *rows.categories]
    if not model.features or any(
        _has_value(rows, j) for j, name in enumerate(names) if name in model.features
    ):
        return True
    if given := [name for j, name in enumerate(names) if _has_value(rows, j)]:
        raise InvalidObservation(
            f"The data has no value for any feature that the model knows. The data has {listed(given)}; "
            f"the model has {listed(model.features)}. Rename the features, or use another model."
        )
    return False


def not_a_number(name: Feature, value: object) -> str:
    problem = f"{quoted(name)} is {quoted(value)}, which is"
    if isinstance(value, str):
        return f"{problem} text. Convert it to a number, or name the feature in `categorical`."
    return f"{problem} not a number. Convert it to one, or leave it out."


def too_large(name: Feature, value: object) -> str:
    return f"{quoted(name)} is {quoted(value)}, over the limit of {LARGEST_VALUE:g} in size. Fix it."


def _has_value(rows: Rows, feature: int) -> bool:
    """`feature` counts through the numeric features, then the categorical ones."""
    if feature >= len(rows.names):
        return bool((list(rows.categories.values())[feature - len(rows.names)].codes >= 0).any())
    values = rows.values[:, feature] if rows.columns is None else rows.values[rows.columns == feature]
    return not (np.isnan(values[:1]).all() and np.isnan(values).all())  # The first row usually tells.


def _faults(model: Accumulator, rows: Rows, as_if_labelled: bool) -> Iterator[tuple[int, Fault]]:
    if any_too_large(rows.values):
        mask = np.abs(rows.values) > LARGEST_VALUE
        for row, column, value in zip(*rows.entries(mask), rows.values[mask].tolist(), strict=True):
            yield row, Fault("value", too_large(rows.names[column], value))
    for row, column in zip(*rows.repeats(), strict=True):
        yield row, Fault("value", f"The row has {quoted(rows.names[column])} twice. Keep one.")
    for name, values in rows.categories.items():
        yield from _bad_values(values, "value", partial(as_label, what=quoted(name)), model.slots[name])
    if rows.labels is None:
        return
    yield from _bad_values(rows.labels, "label", partial(_check_label, model), model.classes)
    labelled = (rows.labels.codes >= 0) | as_if_labelled
    if bad_names := _reasons(rows.names, as_feature, model.columns):
        for row, column in zip(*rows.entries(~np.isnan(rows.values) | (rows.columns is None)), strict=True):
            if labelled[row] and column in bad_names:
                yield row, Fault("value", bad_names[column])
    if rows.weights is not None:
        for row in np.flatnonzero(
            labelled & ~((rows.weights >= 0) & (rows.weights <= LARGEST_WEIGHT))
        ).tolist():
            reason = f"The weight is {rows.weights[row]}. Use a number from 0 to {LARGEST_WEIGHT:g}."
            yield row, Fault("weight", reason)
    if model.settings.half_life and rows.times is not None:
        for row in np.flatnonzero(labelled & ~(np.abs(rows.times) <= LARGEST_VALUE)).tolist():
            yield (
                row,
                Fault("time", f"The time is {rows.times[row]}. A half-life in time needs a finite one."),
            )


def _check_label(model: Accumulator, label: object) -> None:
    priors = dict(model.settings.priors or ())
    if as_label(label) not in priors and priors:
        raise ValueError(
            f"the label {quoted(label)} is not among the priors' {listed(priors)}. Give it a prior."
        )


def _reasons(values: Sequence[Any], check: Callable[[Any], object], known: dict[Any, int]) -> dict[int, str]:
    reasons = {}
    for code, value in enumerate(values):
        try:
            if value not in known:
                check(value)
        except ValueError as error:
            reasons[code] = str(error)[0].upper() + str(error)[1:]
    return reasons


def _bad_values(
    column: Coded, kind: str, check: Callable[[Any], object], known: dict[Any, int]
) -> Iterator[tuple[int, Fault]]:
    if reasons := _reasons(column.values, check, known):
        for row in np.flatnonzero(column.among(reasons)).tolist():
            yield row, Fault(kind, reasons[column.codes[row]])
