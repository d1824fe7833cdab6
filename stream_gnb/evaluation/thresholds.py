"""What would come of alerting on a class at each of a few round probabilities."""

import msgspec
import numpy as np

from stream_gnb.model import Label, Threshold
from stream_gnb.stream.scorecard import Scorecard

# The table aims at these numbers of alerts for each true case, and rounds the threshold that gives each.
ALERTS_PER_CASE = (0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 20)
NEAREST_TO_CERTAIN = 1e-9


class ThresholdRow(msgspec.Struct, frozen=True):
    threshold: float
    alerts: int
    alert_rate: float
    precision: float
    recall: float


def threshold_rows(
    card: Scorecard, label: Label | None, in_use: Threshold | None = None
) -> list[ThresholdRow]:
    """From the highest threshold down. Empty until there are rows both of the class and of another."""
    if label is None or not (curves := card.curves(label)):
        return []
    curve, rows, cases = curves[0], card.rows, card.class_rows[label]
    aims = [alerts for per_case in ALERTS_PER_CASE if (alerts := per_case * cases) < 0.9 * rows]
    landmarks = {0.5, in_use.probability} if in_use and in_use.label == label else {0.5}
    thresholds = {
        *landmarks,
        *map(_rounded, curve.probabilities()[np.searchsorted(curve.rows, aims)].tolist()),
    }
    table: list[ThresholdRow] = []
    for threshold in sorted(thresholds, reverse=True):
        alerts, caught = curve.at_least(threshold)
        # A lower threshold that catches no more is never the better choice.
        if alerts and (threshold in landmarks or caught / cases > (table[-1].recall if table else 0)):
            table.append(ThresholdRow(threshold, alerts, alerts / rows, caught / alerts, caught / cases))
    return table


def _rounded(probability: float) -> float:
    """To two digits of its distance from 0 or 1, whichever is nearer."""
    distance = float(f"{max(min(probability, 1 - probability), NEAREST_TO_CERTAIN):.2g}")
    return distance if probability < 0.5 else round(1 - distance, 12)
