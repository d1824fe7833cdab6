"""From the accumulators to each class's smoothed Gaussians, and a row's density under them."""

import math
from typing import Any

import numpy as np

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.jit import apart, exact, summing
from stream_gnb.model.layout import COUNT, M2, MEAN, TINY, Floats, Ints, State, Work

LARGEST_TERM = 1e290
BIAS = 1023
BLOCK = 512  # This many mantissas multiply without overflow.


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


@exact
def split_float(value: float) -> tuple[Any, Any]:
    """A positive number as a mantissa in [1, 2) and a power of two, which is too high by BIAS.

    A product kept in this form never leaves the range of a float, so a class needs only one `log`.
    """
    bits = np.float64(value).view(np.int64)
    return np.int64((bits & 0xFFFFFFFFFFFFF) | (BIAS << 52)).view(np.float64), bits >> 52


@exact
def prior_of(state: State, c: int) -> float:
    """Not normalised; 0 for a class with no weight."""
    if state.weights[c] <= TINY:
        return 0.0
    return state.priors[c] if state.priors.size else state.weights[c]


@exact
def carry(scores: Floats, c: int, product: float, exponent: int, distance: float, first: bool) -> None:
    """Add a block of features to a class's running product and sums."""
    if not first:
        mantissa, power = split_float(scores[at.PRODUCT, c])
        product, exponent = product * mantissa, exponent + power - BIAS + int(scores[at.EXPONENT, c])
        distance += scores[at.DISTANCE, c]
    scores[at.PRODUCT, c], scores[at.EXPONENT, c], scores[at.DISTANCE, c] = product, exponent, distance


@exact
def log_peak(scores: Floats, c: int, prior: float) -> float:
    """The log of the prior times the density at the class's mean, less a constant that classes share."""
    mantissa, power = split_float(prior)
    product, exponent = (
        scores[at.PRODUCT, c] * mantissa * mantissa,
        scores[at.EXPONENT, c] + 2 * (power - BIAS),
    )
    return 0.5 * (math.log(product) + exponent * math.log(2.0)) if prior else -math.inf


@summing
def score_classes(
    state: State, cells: Floats, work: Work, width: int, decay: float, smoothing: float
) -> None:
    """Each class's PEAK and DISTANCE."""
    features, scores = work.features, work.scores
    for start in range(0, width, BLOCK):
        stop = min(start + BLOCK, width)
        for c in range(scores.shape[1]):
            product, exponent, distance = 1.0, BIAS * (start - stop), 0.0
            for f in range(np.uint64(start), np.uint64(stop)):
                x = features[at.QUERY, f]
                centre, precision = gaussian(cells, features, c, f, decay, smoothing)
                mantissa, power = split_float(precision if x == x else 1.0)
                product *= mantissa
                exponent += power
                distance += term_of(x, centre, precision)
            carry(scores, c, product, exponent, distance, start == 0)
    for c in range(scores.shape[1]):
        scores[at.PEAK, c] = log_peak(scores, c, prior_of(state, c))


@exact
def category_likelihood(tallies: Floats, c: int, feature: int, slot: int, decay: float) -> float:
    if slot < 0 or not tallies[-1, slot]:
        return 1.0
    return (tallies[c, slot] * decay + 1.0) / (tallies[c, feature] * decay + tallies[-1, feature])


@apart
def score_categories(tallies: Floats, codes: Ints, i: int, decay: float, scores: Floats) -> None:
    for c in range(scores.shape[1]):
        score, product = 0.0, 1.0
        for feature in range(codes.shape[1]):
            product *= category_likelihood(tallies, c, feature, codes[i, feature], decay)
            if product < 1e-150:
                score, product = score + math.log(product), 1.0
        scores[at.SHARED, c] = score + math.log(product)
        scores[at.PEAK, c] += scores[at.SHARED, c]
