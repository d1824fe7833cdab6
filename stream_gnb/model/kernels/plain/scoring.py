"""Each class's log prior plus its log densities, less a constant that the classes share."""

import math
from typing import Any

import numpy as np

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.choosing import highest
from stream_gnb.model.kernels.gaussians import gaussian, pool_variances, term_of
from stream_gnb.model.kernels.jit import apart, exact, summing
from stream_gnb.model.layout import TINY, Counts, Floats, Inputs, Ints, State, Work

HUGE_DISTANCE = 1e4  # Past this, rounding in the sum of a row's terms would show in the probabilities.
EXPONENT_BIAS = 1023
BLOCK = 512  # This many mantissas multiply without overflow.


@exact
def predict(state: State, cells: Floats, work: Work, inputs: Inputs, i: int, width: int, decay: float) -> int:
    """Give each class its SCORE, and return the winner."""
    scores, smoothing = work.scores, state.constants.smoothing
    pool_variances(cells, work.features, width, decay)
    # With the defaults as constants, the compiler drops a third of the work.
    if decay == 1.0 and smoothing == 1.0:
        _score_numbers(cells, work.features, scores, width, 1.0, 1.0)
    else:
        _score_numbers(cells, work.features, scores, width, decay, smoothing)
    for c in range(scores.shape[1]):
        scores[at.PEAK, c] = _log_peak(scores, c, prior_of(state, c))
    if inputs.codes.size:
        score_categories(state.counts, inputs.codes, i, decay, scores)
    for c in range(scores.shape[1]):
        scores[at.SCORE, c] = scores[at.PEAK, c] - 0.5 * scores[at.DISTANCE, c]
    winner = highest(scores[at.SCORE])
    if winner >= 0 and is_huge(scores[at.DISTANCE, winner], width):
        return _rescore(cells, work.features, scores, width, decay, smoothing, winner)
    return winner


@exact
def prior_of(state: State, c: int) -> float:
    """Not normalised; 0 for a class with no weight."""
    if state.counts.totals[c] <= TINY:
        return 0.0
    return state.constants.priors[c] if state.constants.priors.size else state.counts.totals[c]


@exact
def category_likelihood(counts: Counts, c: int, category: int, value: int, decay: float) -> float:
    if value < 0 or not counts.seen[value]:
        return 1.0
    total = counts.category_totals[c, category]
    return (counts.tallies[c, value] * decay + 1.0) / (total * decay + counts.distinct[category])


@apart
def score_categories(counts: Counts, codes: Ints, i: int, decay: float, scores: Floats) -> None:
    for c in range(scores.shape[1]):
        score, product = 0.0, 1.0
        for category in range(codes.shape[1]):
            product *= category_likelihood(counts, c, category, codes[i, category], decay)
            if product < 1e-150:
                score, product = score + math.log(product), 1.0
        scores[at.TALLIED, c] = score + math.log(product)
        scores[at.PEAK, c] += scores[at.TALLIED, c]


@exact
def is_huge(distance: float, width: int) -> bool:
    return distance > HUGE_DISTANCE + 4.0 * width


@summing
def _score_numbers(
    cells: Floats, features: Floats, scores: Floats, width: int, decay: float, smoothing: float
) -> None:
    """Each class's DISTANCE, and the product of its precisions as PRODUCT and EXPONENT."""
    for start in range(0, width, BLOCK):
        stop = min(start + BLOCK, width)
        for c in range(scores.shape[1]):
            product, exponent, distance = 1.0, EXPONENT_BIAS * (start - stop), 0.0
            for f in range(np.uint64(start), np.uint64(stop)):
                x = features[at.QUERY, f]
                centre, precision = gaussian(cells, features, c, f, decay, smoothing)
                mantissa, power = _split_float(precision if x == x else 1.0)
                product *= mantissa
                exponent += power
                distance += term_of(x, centre, precision)
            _carry(scores, c, product, exponent, distance, start == 0)


@exact
def _split_float(value: float) -> tuple[Any, Any]:
    """A positive number as a mantissa in [1, 2) and a power of two, which is too high by EXPONENT_BIAS.

    A product kept in this form never leaves the range of a float, so a class needs only one `log`.
    """
    bits = np.float64(value).view(np.int64)
    return np.int64((bits & 0xFFFFFFFFFFFFF) | (EXPONENT_BIAS << 52)).view(np.float64), bits >> 52


@exact
def _carry(scores: Floats, c: int, product: float, exponent: int, distance: float, first: bool) -> None:
    """Add a block of features to a class's running product and sums."""
    if not first:
        mantissa, power = _split_float(scores[at.PRODUCT, c])
        product *= mantissa
        exponent += power - EXPONENT_BIAS + int(scores[at.EXPONENT, c])
        distance += scores[at.DISTANCE, c]
    scores[at.PRODUCT, c], scores[at.EXPONENT, c], scores[at.DISTANCE, c] = product, exponent, distance


@exact
def _log_peak(scores: Floats, c: int, prior: float) -> float:
    """The log of the prior times the density at the class's mean."""
    mantissa, power = _split_float(prior)
    product = scores[at.PRODUCT, c] * mantissa * mantissa
    exponent = scores[at.EXPONENT, c] + 2 * (power - EXPONENT_BIAS)
    return 0.5 * (math.log(product) + exponent * math.log(2.0)) if prior else -math.inf


@apart
def _rescore(
    cells: Floats, features: Floats, scores: Floats, width: int, decay: float, smoothing: float, winner: int
) -> int:
    """Score against the winner feature by feature, so that a huge term which classes share cancels."""
    for c in range(scores.shape[1]):
        distance = 0.0
        for f in range(width):
            centre, precision = gaussian(cells, features, c, f, decay, smoothing)
            rival_centre, rival_precision = gaussian(cells, features, winner, f, decay, smoothing)
            x = features[at.QUERY, f]
            distance += term_of(x, centre, precision) - term_of(x, rival_centre, rival_precision)
        scores[at.SCORE, c] = scores[at.PEAK, c] - 0.5 * distance
    return highest(scores[at.SCORE])
