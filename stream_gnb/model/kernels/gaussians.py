"""From Welford's cells to each class's smoothed Gaussians."""

import math

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.jit import exact
from stream_gnb.model.layout import COUNT, M2, MEAN, TINY, Floats

LARGEST_TERM = 1e290


@exact
def freedom_of(count: float) -> float:
    return count - 1.0 if count > 1.0 else 0.0


@exact
def add_to_sums(cells: Floats, features: Floats, c: int, width: int, decay: float, sign: float) -> None:
    for f in range(width):
        features[at.FREEDOM_SUM, f] += sign * freedom_of(cells[c, COUNT, f] * decay)
        features[at.M2_SUM, f] += sign * cells[c, M2, f]


@exact
def sum_classes(cells: Floats, features: Floats, width: int, decay: float) -> None:
    for f in range(width):
        features[at.FREEDOM_SUM, f] = freedom_of(cells[0, COUNT, f] * decay)
        features[at.M2_SUM, f] = cells[0, M2, f]
    for c in range(1, len(cells) - 1):
        add_to_sums(cells, features, c, width, decay, 1.0)


@exact
def pool_variances(cells: Floats, features: Floats, width: int, decay: float) -> None:
    """Each feature's overall variance V and within-class variance W. The query skips one with V = 0."""
    pooled = len(cells) - 1
    for f in range(width):
        freedom, m2, x = features[at.FREEDOM_SUM, f], features[at.M2_SUM, f], features[at.ROW, f]
        overall = cells[pooled, M2, f] / cells[pooled, COUNT, f]
        features[at.OVERALL, f] = overall
        features[at.WITHIN, f] = (m2 * decay + overall) / (freedom + 1.0)
        features[at.QUERY, f] = x if overall > TINY else math.nan


@exact
def find_variances(cells: Floats, features: Floats, width: int, decay: float) -> None:
    sum_classes(cells, features, width, decay)
    pool_variances(cells, features, width, decay)


@exact
def gaussian(cells: Floats, features: Floats, c: int, f: int, decay: float, k: float) -> tuple[float, float]:
    """A class's mean for a feature, and the inverse of its smoothed variance."""
    count, mean, m2 = cells[c, COUNT, f], cells[c, MEAN, f], cells[c, M2, f] * decay
    overall, within = features[at.OVERALL, f], features[at.WITHIN, f]
    overall_mean = cells[len(cells) - 1, MEAN, f]
    freedom = freedom_of(count * decay)
    k = k if (k > 0.0) | ((freedom > 0.0) & (m2 > TINY)) else 1.0
    precision = (freedom + k) / (m2 + k * within if count > 0.0 else k * overall)
    return mean if count > 0.0 else overall_mean, precision


@exact
def term_of(x: float, centre: float, precision: float) -> float:
    """A value's squared distance from a class, in variances."""
    term = (x - centre) * (x - centre) * precision
    return (term if term < LARGEST_TERM else LARGEST_TERM) if x == x else 0.0
