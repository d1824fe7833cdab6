"""Two moving means per class and feature, and a row's log density under each."""

import math

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.gaussians import freedom_of, term_of
from stream_gnb.model.kernels.jit import exact, fused
from stream_gnb.model.kernels.lanes import Number, lanes, total, where
from stream_gnb.model.kernels.logarithm import log
from stream_gnb.model.layout import COUNT, MEAN, TINY, Floats

MID_DECAY, FAST_DECAY = 2 ** (-1 / 16), 2 ** (-1 / 2)  # Half-lives of 16 rows of a class, and of 2.


@fused
def remember(recent: Floats, row: Floats, width: int, weight: float) -> None:
    """Update one class's two means, and the faster one's recent squared error."""
    for f in lanes(width):
        x, count, mean, error = (
            row[f],
            recent[at.FAST_COUNT, f],
            recent[at.FAST_MEAN, f],
            recent[at.FAST_ERROR, f],
        )
        miss = where(count > 0.0, weight * (x - mean) * (x - mean), 0.0)
        recent[at.FAST_ERROR, f] = where(x == x, MID_DECAY * error + miss + 1e-300, error)
        recent[at.FAST_COUNT, f], recent[at.FAST_MEAN, f] = _tracked(count, mean, x, weight, FAST_DECAY)
        count, mean = recent[at.MID_COUNT, f], recent[at.MID_MEAN, f]
        recent[at.MID_COUNT, f], recent[at.MID_MEAN, f] = _tracked(count, mean, x, weight, MID_DECAY)


@exact
def _tracked(count: Number, mean: Number, x: Number, weight: float, decay: float) -> tuple[Number, Number]:
    """A moving mean's count and itself, after one more value, which may be missing."""
    grown = where(x == x, decay * count + weight, count)
    moved = mean + where(x == x, (x - mean) * (weight / grown), 0.0)
    return grown, where((moved > 1e-140) | (moved < -1e-140), moved, 0.0)  # Denormal numbers would be slow.


@fused
def score_short_memories(
    recent: Floats, cells: Floats, features: Floats, row: Floats, c: int, terms: Floats, width: int
) -> tuple[float, float]:
    """A class's log density under the fast memory and the mid one. `terms` gets them by feature."""
    fast = mid = 0.0
    for f in lanes(width):
        overall, within, count = features[at.OVERALL, f], features[at.WITHIN, f], recent[c, at.MID_COUNT, f]
        x, seen = where(overall > TINY, row[f], math.nan), cells[c, COUNT, f] > 0.0
        # With no short memory (after a merge, or for a feature new to the class) use the long one.
        fallback = where(seen, cells[c, MEAN, f], cells[len(cells) - 1, MEAN, f])
        fast_mean = where(count > 0.0, recent[c, at.FAST_MEAN, f], fallback)
        mid_mean = where(count > 0.0, recent[c, at.MID_MEAN, f], fallback)
        precision = (freedom_of(count) + 1.0) / where(seen, recent[c, at.FAST_ERROR, f] + within, overall)
        terms[at.FAST, c, f] = 0.5 * (where(x == x, log(precision), 0.0) - term_of(x, fast_mean, precision))
        terms[at.MID, c, f] = -0.5 * term_of(x, mid_mean, 1.0 / within)
        fast += terms[at.FAST, c, f]
        mid += terms[at.MID, c, f]
    return total(fast), total(mid)
