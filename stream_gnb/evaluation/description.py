"""What a model has learned, and which features separate its classes best."""

import math
from collections import Counter
from typing import Any

import msgspec
import numpy as np

from stream_gnb.model import ModelSettings, StreamingGNB


class ClassCount(msgspec.Struct):
    label: Any
    count: float


class Gaussian(ClassCount):
    """The mean and the sample deviation are NaN where there are too few values."""

    mean: float
    deviation: float


class Tally(ClassCount):
    values: list[tuple[Any, float]]  # Most frequent first.


class Feature(msgspec.Struct):
    name: Any
    categorical: bool
    separation: float  # From 0, unrelated to the class, to 1.
    classes: list[Gaussian] | list[Tally]


class Description(msgspec.Struct):
    settings: ModelSettings
    clock: str | None  # What a half-life counts: "rows" or "time".
    classes: list[ClassCount]
    features: list[Feature]  # Best separation first.


def describe(model: StreamingGNB) -> Description:
    features = [
        (_categorical if name in model.categorical else _numeric)(model, name) for name in model.features
    ]
    return Description(
        model.settings,
        model.clock,
        [ClassCount(label, count) for label, count in model.class_counts.items()],
        sorted(features, key=lambda feature: -feature.separation),
    )


def _numeric(model: StreamingGNB, name: Any) -> Feature:
    cells = [
        Gaussian(c, model.weight(c, name), model.mean(c, name), math.sqrt(model.variance(c, name)))
        for c in model.classes
    ]
    return Feature(name, False, _correlation_ratio([cell for cell in cells if cell.count > 0]), cells)


def _categorical(model: StreamingGNB, name: Any) -> Feature:
    counts: dict[Any, Any] = {c: Counter(model.category_counts(c, name)) for c in model.classes}
    cells = [Tally(c, values.total(), values.most_common()) for c, values in counts.items()]
    return Feature(name, True, _cramers_v_squared([cell for cell in cells if cell.count > 0]), cells)


def _correlation_ratio(cells: list[Gaussian]) -> float:
    """Eta squared: the share of a feature's variance that lies between the classes."""
    if len(cells) < 2:
        return 0.0
    counts, means, deviations = np.array([(cell.count, cell.mean, cell.deviation) for cell in cells]).T
    means -= means[0]  # So that a constant gives exactly 0.
    between = counts @ (means - np.average(means, weights=counts)) ** 2
    return float(between / (between + np.nansum((counts - 1) * deviations**2))) if between else 0.0


def _cramers_v_squared(cells: list[Tally]) -> float:
    """The counterpart for a category. With two values it equals eta squared of a 0/1 feature."""
    totals: dict[Any, float] = {}
    for cell in cells:
        for value, count in cell.values:
            totals[value] = totals.get(value, 0.0) + count
    freedom = min(len(cells), sum(total > 0 for total in totals.values())) - 1
    if freedom < 1:
        return 0.0
    overlap = sum(n / cell.count * n / totals[value] for cell in cells for value, n in cell.values if n)
    return max(0.0, (overlap - 1) / freedom)
