"""From Welford's cells to each class's smoothed Gaussians."""

import math
from typing import Any

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.jit import exact, fused
from stream_gnb.model.kernels.lanes import Number, lanes, where
from stream_gnb.model.layout import COUNT, M2, MEAN, TINY, Floats

LARGEST_TERM = 1e290


@exact
def freedom_of(count: Number) -> Number:
    return where(count > 1.0, count - 1.0, 0.0)


@exact
def add_to_sums(cells: Floats, features: Floats, c: int, width: int, sign: float) -> None:
    """Mend the sums over classes for one class, in a model that does not forget."""
    for f in lanes(width):
        features[at.FREEDOM_SUM, f] += sign * freedom_of(cells[c, COUNT, f])
        features[at.M2_SUM, f] += sign * cells[c, M2, f]


@exact
def sum_classes(cells: Floats, features: Floats, width: int, decay: float) -> None:
    for f in lanes(width):
        freedom = m2 = 0.0
        for c in range(len(cells) - 1):
            freedom += freedom_of(cells[c, COUNT, f] * decay)
            m2 += cells[c, M2, f]
        features[at.FREEDOM_SUM, f], features[at.M2_SUM, f] = freedom, m2


@exact
def pool_variances(cells: Floats, features: Floats, width: int, decay: float) -> None:
    """Each feature's overall variance V and within-class variance W. The query skips one with V = 0."""
    pooled = len(cells) - 1
    for f in lanes(width):
        overall = cells[pooled, M2, f] / cells[pooled, COUNT, f]
        features[at.OVERALL, f] = overall
        features[at.WITHIN, f] = (features[at.M2_SUM, f] * decay + overall) / (
            features[at.FREEDOM_SUM, f] + 1.0
        )
        features[at.QUERY, f] = where(overall > TINY, features[at.ROW, f], math.nan)


@exact
def find_variances(cells: Floats, features: Floats, width: int, decay: float) -> None:
    sum_classes(cells, features, width, decay)
    pool_variances(cells, features, width, decay)


@fused
def gaussian(
    cells: Floats, features: Floats, c: int, f: Any, decay: float, k: float
) -> tuple[Number, Number]:
    """A class's mean for a feature, and the inverse of its smoothed variance."""
    count, m2 = cells[c, COUNT, f], cells[c, M2, f] * decay
    freedom = freedom_of(count * decay)
    rows = where((k > 0.0) | ((freedom > 0.0) & (m2 > TINY)), k, 1.0)
    spread = where(count > 0.0, m2 + rows * features[at.WITHIN, f], rows * features[at.OVERALL, f])
    return where(count > 0.0, cells[c, MEAN, f], cells[len(cells) - 1, MEAN, f]), (freedom + rows) / spread


@exact
def term_of(x: Number, centre: Number, precision: Number) -> Number:
    """A value's squared distance from a class, in variances."""
    term = (x - centre) * (x - centre) * precision
    return where(x == x, where(term < LARGEST_TERM, term, LARGEST_TERM), 0.0)
