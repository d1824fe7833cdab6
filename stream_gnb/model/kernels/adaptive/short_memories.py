"""Two moving means per class and feature, and a row's log density under each."""

import math

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.gaussians import freedom_of, term_of
from stream_gnb.model.kernels.jit import apart, exact, summing
from stream_gnb.model.kernels.logarithm import log
from stream_gnb.model.layout import COUNT, MEAN, TINY, Floats

MID_DECAY, FAST_DECAY = 2 ** (-1 / 16), 2 ** (-1 / 2)  # Half-lives of 16 rows of a class, and of 2.


@apart
def remember(recent: Floats, row: Floats, width: int, weight: float) -> None:
    """Update one class's two means, and the faster one's recent squared error."""
    for f in range(width):
        x, count, mean, error = (
            row[f],
            recent[at.FAST_COUNT, f],
            recent[at.FAST_MEAN, f],
            recent[at.FAST_ERROR, f],
        )
        miss = weight * (x - mean) * (x - mean) if count > 0.0 else 0.0
        grown = FAST_DECAY * count + weight
        recent[at.FAST_ERROR, f] = MID_DECAY * error + miss + 1e-300 if x == x else error
        recent[at.FAST_MEAN, f] = _tracked(mean, x, weight / grown) if x == x else mean
        recent[at.FAST_COUNT, f] = grown if x == x else count
    for f in range(width):
        x, count, mean = row[f], recent[at.MID_COUNT, f], recent[at.MID_MEAN, f]
        grown = MID_DECAY * count + weight
        recent[at.MID_MEAN, f] = _tracked(mean, x, weight / grown) if x == x else mean
        recent[at.MID_COUNT, f] = grown if x == x else count


@exact
def _tracked(mean: float, x: float, share: float) -> float:
    moved = mean + (x - mean) * share
    return moved if abs(moved) > 1e-140 else 0.0  # Decaying into denormal numbers would be slow.


@summing
def score_short_memories(
    recent: Floats, cells: Floats, features: Floats, row: Floats, c: int, terms: Floats, width: int
) -> tuple[float, float]:
    """A class's log density under the fast memory and the mid one. `terms` gets them by feature."""
    fast = mid = 0.0
    for f in range(width):
        overall, within = features[at.OVERALL, f], features[at.WITHIN, f]
        x = row[f] if overall > TINY else math.nan
        count, error = recent[c, at.MID_COUNT, f], recent[c, at.FAST_ERROR, f]
        fast_mean, mid_mean = recent[c, at.FAST_MEAN, f], recent[c, at.MID_MEAN, f]
        # With no short memory (after a merge, or for a feature new to the class) use the long one.
        seen, long_mean, overall_mean = (
            cells[c, COUNT, f] > 0.0,
            cells[c, MEAN, f],
            cells[len(cells) - 1, MEAN, f],
        )
        fallback = long_mean if seen else overall_mean
        precision = (freedom_of(count) + 1.0) / (error + within if seen else overall)
        log_peak = log(precision) if x == x else 0.0
        fast_term = 0.5 * (log_peak - term_of(x, fast_mean if count > 0.0 else fallback, precision))
        mid_term = -0.5 * term_of(x, mid_mean if count > 0.0 else fallback, 1.0 / within)
        terms[at.FAST, c, f], terms[at.MID, c, f] = fast_term, mid_term
        fast, mid = fast + fast_term, mid + mid_term
    return fast, mid
