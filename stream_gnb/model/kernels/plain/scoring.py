"""Each class's log prior plus its log densities, less a constant that the classes share."""

import math

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.choosing import highest
from stream_gnb.model.kernels.gaussians import gaussian, pool_variances, term_of
from stream_gnb.model.kernels.jit import apart, exact, fused
from stream_gnb.model.kernels.lanes import lanes, product_of, split, total, where
from stream_gnb.model.kernels.logarithm import log
from stream_gnb.model.layout import TINY, Counts, Floats, Inputs, Ints, State, Work

HUGE_DISTANCE = 1e4  # Past this, rounding in the sum of a row's terms would show in the probabilities.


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
    rows = counts.category_totals[c, category]
    return (counts.tallies[c, value] * decay + 1.0) / (rows * decay + counts.distinct[category])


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


@fused
def _score_numbers(
    cells: Floats, features: Floats, scores: Floats, width: int, decay: float, smoothing: float
) -> None:
    """Each class's DISTANCE, and the product of its precisions as PRODUCT times 2 ** EXPONENT.

    A product kept in this form never leaves the range of a float, so a class needs only one `log`.
    """
    for c in range(scores.shape[1]):
        product, exponent, distance = 1.0, 0.0, 0.0
        for f in lanes(width):
            x = features[at.QUERY, f]
            centre, precision = gaussian(cells, features, c, f, decay, smoothing)
            product, power = split(product * where(x == x, precision, 1.0))
            exponent += power
            distance += term_of(x, centre, precision)
        scores[at.PRODUCT, c], scores[at.EXPONENT, c] = product_of(product), total(exponent)
        scores[at.DISTANCE, c] = total(distance)


@exact
def _log_peak(scores: Floats, c: int, prior: float) -> float:
    """The log of the prior times the density at the class's mean."""
    mantissa, power = split(prior)
    product, exponent = scores[at.PRODUCT, c] * mantissa * mantissa, scores[at.EXPONENT, c] + 2.0 * power
    return 0.5 * (log(product) + exponent * math.log(2.0)) if prior else -math.inf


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
