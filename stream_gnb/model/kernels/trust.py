"""The one way of weighing signals: a trust for each, learned by AdaGrad on the log loss.

A class's score is the sum of each signal times its trust. That is a level which all classes share, in the
pooled row, plus one of the class's own. AdaGrad is Duchi, Hazan and Singer, 2011.
"""

from typing import Any, NamedTuple

from stream_gnb.model.kernels.choosing import highest, softmax
from stream_gnb.model.kernels.jit import exact, fused
from stream_gnb.model.kernels.lanes import Number, lanes, sqrt, where
from stream_gnb.model.kernels.logarithm import log
from stream_gnb.model.layout import ENERGY, LEVEL, Floats

NEGLIGIBLE = 1e-5  # A class whose probability is wrong by less than this is passed over, which saves time.


class Step(NamedTuple):
    shared_rate: float
    own_rate: float
    fade: float  # Multiplies the energy of the past gradients.


@fused
def softened(gap: Number, reach: float) -> Number:
    """A signal for a class that is `gap` behind the best. It is about -gap until `reach`, and then slows."""
    return -reach * log(1.0 + where(gap < 1e100, gap, 1e100) / reach)


@exact
def trust_in(trust: Floats, c: int, signal: Any) -> Number:
    return trust[len(trust) - 1, LEVEL, signal] + trust[c, LEVEL, signal]


@fused
def weigh(trust: Floats, signals: Floats, c: int, width: int) -> Number:
    """A class's score, which is the `total` of the result."""
    score = 0.0
    for signal in lanes(width):
        score += trust_in(trust, c, signal) * signals[c, signal]
    return score


@exact
def find_residuals(scores: Floats, label: int, weight: float, residuals: Floats) -> None:
    """The gradient of a row's log loss in each class's score."""
    softmax(scores, highest(scores), residuals)
    residuals[label] -= 1.0
    for c in range(len(residuals)):
        residuals[c] = residuals[c] * weight if abs(residuals[c]) >= NEGLIGIBLE else 0.0


@fused
def improve(trust: Floats, signals: Floats, residuals: Floats, width: int, step: Step) -> None:
    for signal in lanes(width):
        shared = 0.0
        for c in range(len(residuals)):
            if residuals[c]:
                gradient = residuals[c] * signals[c, signal]
                shared += gradient
                _descend(trust, c, signal, gradient, step.own_rate, step.fade)
        _descend(trust, len(residuals), signal, shared, step.shared_rate, step.fade)


@fused
def _descend(trust: Floats, row: int, signal: Any, gradient: Number, rate: float, fade: float) -> None:
    old = trust[row, ENERGY, signal]
    # Energy is counted from 1, so a trace of it need not fade. It would end as a denormal, which is slow.
    energy = old * where((gradient == 0.0) | (old < 1e-30), 1.0, fade) + gradient * gradient
    trust[row, ENERGY, signal] = energy
    trust[row, LEVEL, signal] -= rate * gradient / sqrt(1.0 + energy)
