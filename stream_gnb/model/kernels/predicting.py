"""From densities to a winner and probabilities, under the long memory."""

import math

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.gaussians import (
    gaussian,
    pool_variances,
    prior_of,
    score_categories,
    score_classes,
    sum_classes,
    term_of,
)
from stream_gnb.model.kernels.jit import apart, exact
from stream_gnb.model.kernels.learning import (
    current_decay,
)
from stream_gnb.model.kernels.loading import value_at
from stream_gnb.model.layout import TINY, Floats, Inputs, Ints, State, Work

HUGE_DISTANCE = 1e4  # Past this, rounding in the sum of a row's terms would show in the probabilities.


@exact
def predict(state: State, cells: Floats, work: Work, inputs: Inputs, i: int, width: int, decay: float) -> int:
    smoothing = state.scalars[at.SMOOTHING]
    pool_variances(cells, work.features, width, decay)
    if (
        decay == 1.0 and smoothing == 1.0
    ):  # With the defaults as constants, the compiler drops a third of the work.
        score_classes(state, cells, work, width, 1.0, 1.0)
    else:
        score_classes(state, cells, work, width, decay, smoothing)
    winner = _choose(state.tallies, inputs.codes, i, decay, work.scores)
    return (
        _rescore(cells, work, width, decay, smoothing, winner)
        if _is_huge(work.scores, winner, width)
        else winner
    )


@apart
def predict_ahead(state: State, work: Work, inputs: Inputs, first: int, stop: int, wanted: int) -> None:
    """While nothing is learned the Gaussians stand still, so the loops can run across rows, which is faster.

    A row with a huge distance is left for `predict`.
    """
    features, gaussians, scores, block = work.features, work.gaussians, work.scores, work.block
    classes, width, decay = len(gaussians), inputs.width, current_decay(state.scalars)
    sum_classes(state.cells, features, width, decay)
    pool_variances(state.cells, features, width, decay)
    for c in range(classes):
        scores[at.LOG_PRIOR, c] = math.log(prior_of(state, c))
        for f in range(width):
            centre, precision = gaussian(state.cells, features, c, f, decay, state.scalars[at.SMOOTHING])
            gaussians[c, at.CENTRE, f], gaussians[c, at.PRECISION, f] = centre, precision
            gaussians[c, at.LOG_PRECISION, f] = math.log(min(precision * features[at.OVERALL, f], 1e300))
    for start in range(first, stop, block.shape[1]):
        count = min(block.shape[1], stop - start)
        for c in range(classes):
            for r in range(count):
                block[c, r] = 0.0
        for f in range(width):
            if features[at.OVERALL, f] > TINY:
                for r in range(count):
                    block[classes, r] = value_at(inputs, start + r, f)
                for c in range(classes):
                    centre, precision = gaussians[c, at.CENTRE, f], gaussians[c, at.PRECISION, f]
                    log_precision = gaussians[c, at.LOG_PRECISION, f]
                    for r in range(count):
                        x = block[classes, r]
                        block[c, r] += term_of(x, centre, precision) - log_precision if x == x else 0.0
        for r in range(count):
            for c in range(classes):
                scores[at.PEAK, c], scores[at.DISTANCE, c] = scores[at.LOG_PRIOR, c], block[c, r]
            winner = _choose(state.tallies, inputs.codes, start + r, decay, scores)
            if not _is_huge(scores, winner, width):
                write_prediction(scores, winner, inputs, start + r, wanted)


@exact
def write_prediction(scores: Floats, winner: int, inputs: Inputs, i: int, wanted: int) -> None:
    inputs.winners[i] = winner
    if wanted == at.PROBABILITIES and winner >= 0:
        softmax(scores, winner, inputs.probabilities, i)


@exact
def softmax(scores: Floats, winner: int, out: Floats, i: int) -> None:
    total, best = 0.0, scores[at.SCORE, winner]
    for c in range(scores.shape[1]):
        gap = scores[at.SCORE, c] - best
        out[i, c] = 1.0 if c == winner else math.exp(gap) if gap > -700.0 else 0.0
        total += out[i, c]
    for c in range(scores.shape[1]):
        out[i, c] /= total


@exact
def highest(scores: Floats, which: int) -> int:
    """Classes are sorted, so taking the first of equals breaks a tie by label."""
    winner, best = -1, -math.inf
    for c in range(scores.shape[1]):
        score = scores[which, c]
        winner = c if score > best else winner
        best = score if score > best else best
    return winner


@exact
def _choose(tallies: Floats, codes: Ints, i: int, decay: float, scores: Floats) -> int:
    """Give each class its SCORE, from its PEAK, its DISTANCE and the categories. Return the winner."""
    if codes.size:
        score_categories(tallies, codes, i, decay, scores)
    for c in range(scores.shape[1]):
        scores[at.SCORE, c] = scores[at.PEAK, c] - 0.5 * scores[at.DISTANCE, c]
    return highest(scores, at.SCORE)


@exact
def _is_huge(scores: Floats, winner: int, width: int) -> bool:
    return winner >= 0 and scores[at.DISTANCE, winner] > HUGE_DISTANCE + 4.0 * width


@apart
def _rescore(cells: Floats, work: Work, width: int, decay: float, smoothing: float, winner: int) -> int:
    """Score against the winner feature by feature, so that a huge term which classes share cancels."""
    features, scores = work.features, work.scores
    for c in range(scores.shape[1]):
        distance = 0.0
        for f in range(width):
            centre, precision = gaussian(cells, features, c, f, decay, smoothing)
            rival_centre, rival_precision = gaussian(cells, features, winner, f, decay, smoothing)
            x = features[at.QUERY, f]
            distance += term_of(x, centre, precision) - term_of(x, rival_centre, rival_precision)
        scores[at.SCORE, c] = scores[at.PEAK, c] - 0.5 * distance
    return highest(scores, at.SCORE)
