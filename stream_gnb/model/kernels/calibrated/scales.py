"""Every number is seen on two scales: as it is, and as its logarithm if it is positive.

On each it is clipped, so that one absurd value costs about as much as one mislabelled row.
"""

import math
from typing import Any

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.calibrated.joint import forget_feature
from stream_gnb.model.kernels.jit import apart, exact
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.lanes import Number, lanes, sqrt, total, where
from stream_gnb.model.kernels.logarithm import log
from stream_gnb.model.layout import COUNT, M2, MEAN, TINY, Floats

REACH = 20.0  # Deviations from a feature's mean. Even a rare class is seldom further.
ENOUGH = 10.0  # Values, before a feature's deviation is good enough to clip by.


@exact
def put_on_scales(cells: Floats, row: Floats, values: Floats, width: int, decay: float) -> None:
    for f in lanes(width):
        values[at.LINEAR, f], values[at.LOG, f] = on_scales(row[f], cells, f, decay)


@exact
def on_scales(x: Number, cells: Floats, f: Any, decay: float) -> tuple[Number, Number]:
    pooled = cells.shape[1] - 1
    linear = _clipped(x, cells[at.LINEAR, pooled], f, decay)
    return linear, _clipped(where(x > TINY, log(x), math.nan), cells[at.LOG, pooled], f, decay)


@exact
def _clipped(x: Number, pooled: Floats, f: Any, decay: float) -> Number:
    count, mean, m2 = pooled[COUNT, f], pooled[MEAN, f], pooled[M2, f]
    is_far = (count * decay >= ENOUGH) & (m2 > TINY) & ((x - mean) * (x - mean) * count > REACH * REACH * m2)
    if not total(where(is_far, 1.0, 0.0)):  # The usual case, which needs no root.
        return x
    return where(is_far, mean + where(x > mean, REACH, -REACH) * sqrt(m2 / count), x)


@exact
def has_young_feature(pooled: Floats, values: Floats, width: int, decay: float) -> bool:
    young = 0.0
    for f in lanes(width):
        young += where((values[f] == values[f]) & (pooled[COUNT, f] * decay < ENOUGH), 1.0, 0.0)
    return total(young) > 0.0


@apart
def watch_first_values(job: int, cells: Floats, scale: int, width: int, weight: float, decay: float) -> None:
    """A feature's first values cannot be clipped. If one proves absurd beside the others, start again.

    `cells` have just learned the row, whose stored weight is `weight`.
    """
    state, work, calibrated, _, _ = load_job(job)
    extremes = state.evidence.extremes[scale]
    for f in range(width):
        x, count, mean = calibrated.values[scale, f], cells[-1, COUNT, f], cells[-1, MEAN, f]
        if x != x or (count - weight) * decay >= ENOUGH:
            continue
        column = work.columns[f] if calibrated.memo[0].gathered else f
        is_first = count <= weight
        lowest = extremes[at.LOWEST, column] = x if is_first else min(extremes[at.LOWEST, column], x)
        highest = extremes[at.HIGHEST, column] = x if is_first else max(extremes[at.HIGHEST, column], x)
        count *= decay
        if count < ENOUGH:
            continue
        # Take the furthest value out again, and measure it against the others. That presumes a weight of
        # about 1. Any other leaves a large M2, of either sign, and the feature goes on.
        distance = max(highest - mean, mean - lowest) * count / (count - 1.0)
        others_m2 = cells[-1, M2, f] * decay - distance * distance * (count - 1.0) / count
        if distance * distance * (count - 1.0) > REACH * REACH * abs(others_m2):
            for c in range(len(cells)):
                cells[c, COUNT, f] = cells[c, MEAN, f] = cells[c, M2, f] = 0.0
            forget_feature(job, scale, column)
