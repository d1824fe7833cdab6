"""From densities to a winner and probabilities, under the long memory."""

import math

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.gaussians import (
    gaussian,
    pool_variances,
    score_categories,
    score_classes,
    term_of,
)
from stream_gnb.model.kernels.jit import apart, exact
from stream_gnb.model.layout import Floats, Inputs, State, Work

HUGE_DISTANCE = 1e4  # Past this, rounding in the sum of a row's terms would show in the probabilities.


@exact
def predict(state: State, cells: Floats, work: Work, inputs: Inputs, i: int, width: int, decay: float) -> int:
    """Give each class its SCORE, and return the winner."""
    scores, smoothing = work.scores, state.scalars[at.SMOOTHING]
    pool_variances(cells, work.features, width, decay)
    # With the defaults as constants, the compiler drops a third of the work.
    if decay == 1.0 and smoothing == 1.0:
        score_classes(state, cells, work, width, 1.0, 1.0)
    else:
        score_classes(state, cells, work, width, decay, smoothing)
    if inputs.codes.size:
        score_categories(state.tallies, inputs.codes, i, decay, scores)
    for c in range(scores.shape[1]):
        scores[at.SCORE, c] = scores[at.PEAK, c] - 0.5 * scores[at.DISTANCE, c]
    winner = highest(scores, at.SCORE)
    if winner >= 0 and is_huge(scores[at.DISTANCE, winner], width):
        return _rescore(cells, work, width, decay, smoothing, winner)
    return winner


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
def is_huge(distance: float, width: int) -> bool:
    return distance > HUGE_DISTANCE + 4.0 * width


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
