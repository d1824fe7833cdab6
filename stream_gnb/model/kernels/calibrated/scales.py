"""Every number is seen on two scales: as it is, and as its logarithm if it is positive.

On each it is clipped, so that one absurd value costs about as much as one mislabelled row.
"""

import math

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.calibrated.joint import forget_feature
from stream_gnb.model.kernels.jit import apart, exact
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.logarithm import log
from stream_gnb.model.layout import COUNT, M2, MEAN, TINY, Floats

REACH = 30.0  # Deviations from a feature's mean. Even a rare class is seldom further.
ENOUGH = 10.0  # Values, before a feature's deviation is good enough to clip by.


@exact
def put_on_scales(cells: Floats, row: Floats, values: Floats, width: int, decay: float) -> None:
    for f in range(width):
        x = values[at.LINEAR, f] = row[f]
        values[at.LOG, f] = log(x) if x > TINY else math.nan
    for scale in range(len(values)):
        pooled = cells[scale, cells.shape[1] - 1]
        for f in range(width):
            count, mean, m2, x = pooled[COUNT, f], pooled[MEAN, f], pooled[M2, f], values[scale, f]
            reach = REACH * math.sqrt(m2 / count) if (count * decay >= ENOUGH) & (m2 > TINY) else math.inf
            values[scale, f] = mean + reach if x > mean + reach else mean - reach if x < mean - reach else x


@exact
def has_young_feature(pooled: Floats, values: Floats, width: int, decay: float) -> bool:
    found = False
    for f in range(width):
        found |= (values[f] == values[f]) & (pooled[COUNT, f] * decay < ENOUGH)
    return found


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
        # Take the furthest value out again, and measure it against the others.
        distance = max(highest - mean, mean - lowest) * count / (count - 1.0)
        others_m2 = cells[-1, M2, f] * decay - distance * distance * (count - 1.0) / count
        if distance * distance * (count - 1.0) > REACH * REACH * max(others_m2, 0.0):
            for c in range(len(cells)):
                cells[c, COUNT, f] = cells[c, MEAN, f] = cells[c, M2, f] = 0.0
            forget_feature(job, scale, column)
