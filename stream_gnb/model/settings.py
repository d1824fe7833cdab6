"""The settings that shape a model."""

import math
from collections.abc import Iterable, Mapping
from datetime import timedelta
from numbers import Real
from typing import Any

import msgspec

from stream_gnb.errors import InvalidSetting, quoted
from stream_gnb.model.names import Feature, Label, as_feature, as_label, label_order


class ModelSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`StreamingGNB`'s arguments in one form, so that equal settings compare equal."""

    smoothing: float = 1.0
    priors: tuple[tuple[Label, float], ...] | None = None
    half_life: float | None = None
    adaptive: bool = False
    categorical: tuple[int | str, ...] = ()
    calibrated: bool = False  # As in format 1, which does not have this field.

    def arguments(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self) | {"priors": dict(self.priors) if self.priors else None}

    def differences(self, other: "ModelSettings") -> list[tuple[str, str, str]]:
        """Each setting that differs: its name, and both values quoted for a message."""
        ours, theirs = self.arguments(), other.arguments()
        return [
            (name, quoted(ours[name]), quoted(theirs[name])) for name in ours if ours[name] != theirs[name]
        ]


def checked_settings(
    smoothing: float,
    priors: Mapping[Any, float] | None,
    half_life: float | timedelta | None,
    adaptive: bool,
    categorical: Iterable[Feature] | None,
    calibrated: bool | None,
) -> ModelSettings:
    if adaptive not in (True, False):
        raise InvalidSetting(f"adaptive is {quoted(adaptive)}. Pass True or False.")
    if calibrated not in (True, False, None):
        raise InvalidSetting(f"calibrated is {quoted(calibrated)}. Pass True, False or None.")
    if isinstance(half_life, timedelta):
        half_life = half_life.total_seconds()
    if adaptive and half_life is not None:
        raise InvalidSetting("half_life and adaptive are two ways to forget. Choose one.")
    return ModelSettings(
        smoothing=_number("smoothing", smoothing, 0.0, 1e30),
        priors=None if priors is None else _priors(priors),
        half_life=None if half_life is None else _number("half_life", half_life, 1e-30, math.inf),
        adaptive=bool(adaptive),
        categorical=_categorical(categorical),
        calibrated=smoothing != 0 if calibrated is None else bool(calibrated),
    )


def _number(name: str, value: Any, least: float, most: float) -> float:
    if isinstance(value, Real) and least <= float(value) <= most and math.isfinite(value):
        return float(value)
    sign = "above 0" if least else "of 0 or more"
    limit = f", at most {most:g}" if math.isfinite(most) else ""
    raise InvalidSetting(f"{name} is {quoted(value)}. Pass a finite number {sign}{limit}.")


def _priors(priors: Mapping[Any, float]) -> tuple[tuple[Label, float], ...]:
    if not isinstance(priors, Mapping) or not priors:
        raise InvalidSetting(
            'priors must map each class to its probability, as in {"ok": 0.99, "fraud": 0.01}.'
        )
    try:
        labels = [as_label(label) for label in priors]
    except ValueError as error:
        raise InvalidSetting(f"In priors, {error}") from None
    shares = [
        _number(f"The prior of {quoted(label)}", share, 1e-200, 1e30) for label, share in priors.items()
    ]
    return tuple(sorted(zip(labels, shares, strict=True), key=lambda pair: label_order(pair[0])))


def _categorical(names: Iterable[Feature] | None) -> tuple[int | str, ...]:
    if names is None:
        return ()
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise InvalidSetting(
            f"categorical is {quoted(names)}. Pass a list of names, such as [{quoted(names)}]."
        )
    try:
        features: set[Any] = set(map(as_feature, names))
    except ValueError as error:
        raise InvalidSetting(f"In categorical, {error}") from None
    if any(isinstance(name, tuple) for name in features):
        raise InvalidSetting("In categorical, a name is a tuple. Name a category by text or an integer.")
    return tuple(sorted(features, key=label_order))
