"""A signal for each categorical feature: how common the row's value is in each class."""

import math

from stream_gnb.model.kernels.calibrated.counted import counted, to_signals
from stream_gnb.model.kernels.jit import apart
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.layout import TINY


@apart
def signal_categories(job: int, i: int, decay: float) -> None:
    state, _, calibrated, _, inputs = load_job(job)
    counts, signals, best = state.counts, calibrated.category_signals, calibrated.category_scratch
    for category in range(len(best)):
        best[category] = -math.inf
    for c in range(len(signals)):
        if counts.totals[c] > TINY:
            for category in range(len(best)):
                value = inputs.codes[i, category]
                signals[c, category] = counts.tallies[c, value] * decay if value >= 0 else 0.0
            for category in range(len(best)):
                signal = signals[c, category] = counted(signals[c, category], calibrated.rarities[c])
                best[category] = signal if signal > best[category] else best[category]
    to_signals(signals, counts.totals, best, len(best))
