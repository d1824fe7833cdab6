"""From each class's score to a winner and probabilities."""

import math

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.jit import exact
from stream_gnb.model.layout import Floats, Inputs


@exact
def highest(scores: Floats, but: int = -1) -> int:
    """Classes are sorted, so taking the first of equals breaks a tie by label. -1 if none has a score."""
    winner, best = -1, -math.inf
    for c in range(len(scores)):
        better = (scores[c] > best) & (c != but)
        winner, best = c if better else winner, scores[c] if better else best
    return winner


@exact
def softmax(scores: Floats, winner: int, out: Floats) -> None:
    total, best = 0.0, scores[winner]
    for c in range(len(scores)):
        gap = scores[c] - best
        out[c] = 1.0 if c == winner else math.exp(gap) if gap > -700.0 else 0.0
        total += out[c]
    for c in range(len(scores)):
        out[c] /= total


@exact
def write_prediction(scores: Floats, winner: int, inputs: Inputs, i: int, wanted: int) -> int:
    """Return the class that is predicted, which under a threshold need not be the winner."""
    if wanted == at.PROBABILITIES and winner >= 0:
        softmax(scores, winner, inputs.probabilities[i])
        special = inputs.threshold_class
        if special >= 0 and scores[special] > -math.inf:
            other = highest(scores, special)
            winner = special if inputs.probabilities[i, special] >= inputs.threshold or other < 0 else other
    elif wanted == at.SCORES:
        for c in range(len(scores)):
            inputs.probabilities[i, c] = scores[c]
    inputs.winners[i] = winner
    return winner
