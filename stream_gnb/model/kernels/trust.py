"""The one way of weighing signals: a trust for each, learned by AdaGrad on the log loss.

A class's score is the sum of each signal times its trust. That is a level which all classes share, in the
pooled row, plus one of the class's own. AdaGrad is Duchi, Hazan and Singer, 2011.
"""

import math

from stream_gnb.model.kernels.choosing import highest, softmax
from stream_gnb.model.kernels.jit import apart, exact, fused, summing
from stream_gnb.model.kernels.logarithm import log
from stream_gnb.model.layout import ENERGY, LEVEL, Floats

OWN_RATE = 0.5  # A class's own level moves this much slower than the shared one, having fewer rows to go by.
NEGLIGIBLE = 1e-5  # A class whose probability is wrong by less than this is passed over, which saves time.


@fused
def softened(gap: float, reach: float) -> float:
    """A signal for a class that is `gap` behind the best. It is about -gap until `reach`, and then slows."""
    return -reach * log(1.0 + min(gap, 1e100) / reach)


@exact
def trust_in(trust: Floats, c: int, signal: int) -> float:
    return trust[len(trust) - 1, LEVEL, signal] + trust[c, LEVEL, signal]


@summing
def weigh(trust: Floats, signals: Floats, c: int, width: int) -> float:
    total = 0.0
    for signal in range(width):
        total += trust_in(trust, c, signal) * signals[c, signal]
    return total


@exact
def find_residuals(scores: Floats, label: int, weight: float, residuals: Floats) -> None:
    """The gradient of a row's log loss in each class's score."""
    softmax(scores, highest(scores), residuals)
    residuals[label] -= 1.0
    for c in range(len(residuals)):
        residuals[c] = residuals[c] * weight if abs(residuals[c]) >= NEGLIGIBLE else 0.0


@apart
def improve(
    trust: Floats, signals: Floats, residuals: Floats, shared: Floats, width: int, rate: float, fade: float
) -> None:
    """One step. `fade` multiplies the past gradients' energy, and `shared` is scratch space."""
    for signal in range(width):
        shared[signal] = 0.0
    for c in range(len(residuals)):
        residual = residuals[c]
        for signal in range(width if residual else 0):
            gradient = residual * signals[c, signal]
            shared[signal] += gradient
            _descend(trust, c, signal, gradient, OWN_RATE * rate, fade)
    for signal in range(width):
        _descend(trust, len(residuals), signal, shared[signal], rate, fade)


@fused
def _descend(trust: Floats, row: int, signal: int, gradient: float, rate: float, fade: float) -> None:
    old = trust[row, ENERGY, signal]
    # Energy is counted from 1, so dropping a trace of it changes nothing, and keeps denormal numbers away.
    energy = (old * fade if old > 1e-30 else 0.0) + gradient * gradient
    trust[row, ENERGY, signal] = energy if gradient else old
    trust[row, LEVEL, signal] -= rate * gradient / math.sqrt(1.0 + energy)
