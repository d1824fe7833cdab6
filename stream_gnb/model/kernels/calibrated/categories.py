"""A signal for each categorical feature: how common the row's value is in each class."""

import math

from stream_gnb.model.kernels.calibrated.counted import counted, to_signals
from stream_gnb.model.kernels.jit import fused
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.lanes import lanes, where
from stream_gnb.model.kernels.loading import padded
from stream_gnb.model.kernels.logarithm import log
from stream_gnb.model.layout import TINY


@fused
def signal_categories(job: int, i: int, decay: float) -> None:
    state, _, calibrated, _, inputs = load_job(job)
    counts, signals, best = state.counts, calibrated.category_signals, calibrated.best_categories
    categories = inputs.codes.shape[1]
    for f in lanes(categories):
        best[f] = -math.inf
    for c in range(len(signals)):
        for category in range(padded(categories)):
            value = inputs.codes[i, category] if category < categories else -1
            signals[c, category] = counts.tallies[c, value] * decay if value >= 0 else 0.0
    for c in range(len(signals)):
        for f in lanes(categories if counts.totals[c] > TINY else 0):
            density = signals[c, f] = log(counted(signals[c, f], calibrated.rarities[c]))
            best[f] = where(density > best[f], density, best[f])
    to_signals(signals, counts.totals, best, categories)
