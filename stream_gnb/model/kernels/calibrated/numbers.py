"""A signal for each number on each scale: its log density in each class.

The log scale also counts how often a class has a positive value, and how often another. That is what lets a
feature speak which is only ever 1 or absent, such as a word.
"""

import math
from typing import Any

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.calibrated.counted import counted
from stream_gnb.model.kernels.gaussians import find_variances, gaussian, term_of
from stream_gnb.model.kernels.jit import exact, fused
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.lanes import Number, lanes, where
from stream_gnb.model.kernels.logarithm import log
from stream_gnb.model.layout import COUNT, TINY, Floats


@fused
def tabulate(job: int, unclipped: Floats, cells: Floats, scale: int, width: int, decay: float) -> None:
    """All that does not depend on the row. It holds until something is learned."""
    state, work, calibrated, _, _ = load_job(job)
    features, smoothing = work.features, state.constants.smoothing
    find_variances(cells, features, width, decay)
    for c in range(len(cells) - 1):
        if state.counts.totals[c] <= TINY:
            continue
        table, rarity = calibrated.gaussians[scale, c], calibrated.rarities[c]
        for f in lanes(width):
            centre, precision = gaussian(cells, features, c, f, decay, smoothing)
            varies = features[at.OVERALL, f] > TINY
            table[at.CENTRE, f], table[at.PRECISION, f] = centre, where(varies, precision, 0.0)
            squared_peak = where(varies, precision, 1.0)
            if scale == at.LOG:
                positive = cells[c, COUNT, f]
                others, rate = unclipped[c, COUNT, f] - positive, counted(positive * decay, rarity)
                squared_peak = where(squared_peak < 1e200, squared_peak, 1e200) * rate * rate
                table[at.NOT_POSITIVE, f] = log(counted(where(others > 0.0, others * decay, 0.0), rarity))
            table[at.LOG_PEAK, f] = 0.5 * log(squared_peak)


@exact
def gaussian_in(table: Floats, f: Any) -> tuple[Number, ...]:
    return table[at.CENTRE, f], table[at.PRECISION, f], table[at.LOG_PEAK, f], table[at.NOT_POSITIVE, f]


@fused
def density_of(x: Number, given: Number, tabulated: tuple[Number, ...]) -> Number:
    """`x` is the value on a scale, and `given` the value as it came."""
    centre, precision, log_peak, not_positive = tabulated
    otherwise = where(given == given, not_positive, 0.0)
    return where(x == x, log_peak - 0.5 * term_of(x, centre, precision), otherwise)


@fused
def find_densities(job: int, scale: int, width: int) -> None:
    """Write the log densities where the signals will be, and each feature's highest in BEST."""
    state, work, calibrated, _, _ = load_job(job)
    tables, densities = calibrated.gaussians[scale], calibrated.feature_signals[scale]
    for f in lanes(width):
        x, given, best = calibrated.values[scale, f], work.features[at.ROW, f], -math.inf
        for c in range(len(densities)):
            if state.counts.totals[c] > TINY:
                density = densities[c, f] = density_of(x, given, gaussian_in(tables[c], f))
                best = where(density > best, density, best)
        work.features[at.BEST, f] = best
