"""A signal for each number on each scale: its log density in each class.

The log scale also counts how often a class has a positive value, and how often another. That is what lets a
feature speak which is only ever 1 or absent, such as a word.
"""

import math

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.calibrated.counted import counted
from stream_gnb.model.kernels.gaussians import find_variances, gaussian, term_of
from stream_gnb.model.kernels.jit import apart
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.logarithm import log
from stream_gnb.model.layout import COUNT, TINY, Floats


@apart
def tabulate(job: int, unclipped: Floats, cells: Floats, scale: int, width: int, decay: float) -> None:
    """All that does not depend on the row. It holds until something is learned."""
    state, work, calibrated, _, _ = load_job(job)
    features, smoothing = work.features, state.constants.smoothing
    find_variances(cells, features, width, decay)
    for c in range(len(cells) - 1):
        if state.counts.totals[c] <= TINY:
            continue
        table, rarity = calibrated.gaussians[scale, c], calibrated.rarities[c]
        for f in range(width):
            centre, precision = gaussian(cells, features, c, f, decay, smoothing)
            varies = features[at.OVERALL, f] > TINY
            table[at.CENTRE, f], table[at.PRECISION, f] = centre, precision if varies else 0.0
            table[at.LOG_PEAK, f] = 0.5 * log(precision) if varies else 0.0
        for f in range(width if scale == at.LOG else 0):
            positive = cells[c, COUNT, f]
            others = unclipped[c, COUNT, f] - positive
            table[at.LOG_PEAK, f] += counted(positive * decay, rarity)
            table[at.NOT_POSITIVE, f] = counted(others * decay if others > 0.0 else 0.0, rarity)


@apart
def find_densities(job: int, scale: int, width: int) -> None:
    """Write the log densities where the signals will be, and each feature's highest in BEST."""
    state, work, calibrated, _, _ = load_job(job)
    features, values, densities = work.features, calibrated.values[scale], calibrated.feature_signals[scale]
    for f in range(width):
        features[at.BEST, f] = -math.inf
    for c in range(len(densities)):
        table = calibrated.gaussians[scale, c]
        for f in range(width if state.counts.totals[c] > TINY else 0):
            x, given, best = values[f], features[at.ROW, f], features[at.BEST, f]
            density = table[at.LOG_PEAK, f] - 0.5 * term_of(x, table[at.CENTRE, f], table[at.PRECISION, f])
            not_positive = table[at.NOT_POSITIVE, f]
            density = densities[c, f] = density if x == x else not_positive if given == given else 0.0
            features[at.BEST, f] = density if density > best else best
