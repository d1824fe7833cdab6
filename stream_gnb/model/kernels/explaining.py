"""The log-odds between two classes, taken apart by feature.

An explanation starts as factors on the classes' scores: 1 on the prediction and -1 on the runner-up. Each
layer of the model turns the factors on what it gives into shares, or into factors on what it takes.
"""

import math

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.choosing import highest
from stream_gnb.model.kernels.jit import apart, exact, fused
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.lanes import lanes
from stream_gnb.model.kernels.trust import trust_in
from stream_gnb.model.layout import Floats, Inputs


@apart
def start_explanation(job: int, i: int, cells: Floats, width: int, winner: int) -> bool:
    """Tell whether there is anything to explain. A feature that plays no part has NaN for its share."""
    state, work, _, _, inputs = load_job(job)
    explained = work.explained[0]
    runner_up = highest(work.scores[at.SCORE], winner)
    explained.winner, explained.runner_up, explained.prior, explained.width = winner, runner_up, 0.0, width
    if runner_up < 0:
        return False
    for c in range(work.factors.shape[1]):
        work.factors[0, c] = 1.0 if c == winner else -1.0 if c == runner_up else 0.0
    for f in range(width):
        x = work.features[at.ROW, f]
        work.feature_shares[f] = 0.0 if x == x and cells[-1, at.COUNT, f] > 0.0 else math.nan
    for category in range(inputs.codes.shape[1]):
        value = inputs.codes[i, category]
        work.category_shares[category] = 0.0 if value >= 0 and state.counts.seen[value] else math.nan
    return True


@apart
def undo_softening(factors: Floats, trust: Floats, signals: Floats, signal: int, scores: Floats) -> None:
    """From `factors[0]` on a weighed signal, find `factors[1]` on the scores that were softened into it."""
    best = highest(scores)
    for c in range(len(scores)):
        factors[1, c] = 0.0
    for c in range(len(scores)):
        if factors[0, c] and scores[c] < scores[best]:
            factor = (
                factors[0, c] * trust_in(trust, c, signal) * signals[c, signal] / (scores[c] - scores[best])
            )
            factors[1, c] += factor
            factors[1, best] -= factor


@fused
def share_terms(factors: Floats, terms: Floats, shares: Floats, width: int) -> None:
    """For scores that are sums of `terms[class, feature]`."""
    for c in range(len(factors)):
        for f in lanes(width if factors[c] else 0):
            shares[f] += factors[c] * terms[c, f]


@apart
def write_reasons(job: int, i: int, gathered: bool) -> None:
    """The shares that are largest in size, in order."""
    _, work, _, _, inputs = load_job(job)
    categories = inputs.codes.shape[1]
    for place in range(categories + work.explained[0].width if inputs.reasons.size else 0):
        f = place - categories
        share = work.category_shares[place] if f < 0 else work.feature_shares[f]
        if share == share:
            _rank(inputs, i, categories + work.columns[f] if gathered and f >= 0 else place, share)


@exact
def _rank(inputs: Inputs, i: int, place: int, share: float) -> None:
    for rank in range(inputs.reasons.shape[1] - 1, -1, -1):
        if inputs.reasons[i, rank] >= 0 and abs(inputs.reason_shares[i, rank]) >= abs(share):
            return
        if rank + 1 < inputs.reasons.shape[1]:
            inputs.reasons[i, rank + 1] = inputs.reasons[i, rank]
            inputs.reason_shares[i, rank + 1] = inputs.reason_shares[i, rank]
        inputs.reasons[i, rank], inputs.reason_shares[i, rank] = place, share
