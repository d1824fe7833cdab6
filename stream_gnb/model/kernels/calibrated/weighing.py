"""From a row's signals to each class's score, and from its label to better trust."""

import math

import numpy as np

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.calibrated.categories import signal_categories
from stream_gnb.model.kernels.calibrated.columns import columns_of, put_back, width_of
from stream_gnb.model.kernels.calibrated.counted import find_rarities, to_signals
from stream_gnb.model.kernels.calibrated.joint import find_joint_densities, invert_covariances
from stream_gnb.model.kernels.calibrated.numbers import find_densities, tabulate
from stream_gnb.model.kernels.choosing import highest
from stream_gnb.model.kernels.explaining import share_terms, undo_softening
from stream_gnb.model.kernels.jit import apart, exact, fused
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.lanes import lanes, total, where
from stream_gnb.model.kernels.logarithm import log
from stream_gnb.model.kernels.trust import Step, find_residuals, improve, softened, trust_in, weigh
from stream_gnb.model.layout import TINY, Floats, Ints, State

SHARED_RATE, OWN_RATE = 0.1, 0.05  # A class's own trust has fewer rows to go by.
WIDE_ROW = 64.0  # Values. With more, each one's step shrinks, or together they would overshoot.
JOINT_REACH = 4.0  # In log density: where the joint signal begins to soften.
BIAS_SIGNAL = 5.0  # A constant, so that each class can be moved. Its size sets how fast.
# A run of one label that is this unlikely, in nats, is no accident. The rows are sorted, and steps
# would only teach "always this class".
LONGEST_RUN = 12.0


@apart
def score_row(job: int, i: int, decay: float) -> None:
    state, work, calibrated, _, inputs = load_job(job)
    totals, memo = state.counts.totals, calibrated.memo[0]
    scores, row_signals = calibrated.scores, calibrated.row_signals
    columns, width, categories = columns_of(job), width_of(job), inputs.codes.shape[1]
    if not memo.tabulated:
        find_rarities(totals, calibrated.rarities, decay)
        _signal_priors(totals, row_signals)
    for scale in range(len(at.SCALES)):
        if not (memo.inverted or state.evidence.joint[0].ended):
            invert_covariances(job, scale)
        if not memo.tabulated:
            tabulate(job, columns.unclipped, columns.cells[scale], scale, width, decay)
        find_densities(job, scale, width)
        find_joint_densities(job, scale, width)
        to_signals(calibrated.feature_signals[scale], totals, work.features[at.BEST], width)
        densities = calibrated.densities[scale]
        best = densities[highest(densities)]
        for c in range(len(scores)):
            row_signals[c, scale] = softened(best - densities[c], JOINT_REACH) if totals[c] > TINY else 0.0
    if categories:
        signal_categories(job, i, decay)
    memo.inverted = memo.tabulated = memo.scored = memo.blank = True
    for c in range(len(scores)):
        scores[c] = -math.inf
        if totals[c] > TINY:
            score = weigh(state.calibration.categories, calibrated.category_signals, c, categories)
            for scale in range(len(at.SCALES)):
                score += weigh(columns.trust[scale], calibrated.feature_signals[scale], c, width)
            memo.blank &= total(score) == 0.0
            scores[c] = total(score + weigh(state.calibration.row, row_signals, c, len(at.ROW_SIGNALS)))
    # Trust in the prior was learned beside other signals. A row that has none gets the classes' shares.
    for c in range(len(scores) if memo.blank else 0):
        scores[c] = row_signals[c, at.PRIOR] if totals[c] > TINY else -math.inf


@exact
def _signal_priors(totals: Floats, row_signals: Floats) -> None:
    commonest = totals[highest(totals[:-1])]
    for c in range(len(row_signals)):
        row_signals[c, at.PRIOR] = log(max(totals[c] / commonest, 1e-300))
        row_signals[c, at.BIAS] = BIAS_SIGNAL


@exact
def prior_shift(state: State, c: int) -> float:
    """Moves the odds from the classes' shares, at which they are calibrated, to the priors that were set."""
    priors, weight = state.constants.priors, state.counts.totals[c]
    return math.log(priors[c]) - math.log(weight) if priors.size and weight > TINY else 0.0


@apart
def train(job: int, i: int, label: int, weight: float) -> None:
    """One step, from the row's score before it is learned. So a label may be any amount late."""
    state, work, calibrated, _, inputs = load_job(job)
    calibration, totals, progress = state.calibration, state.counts.totals, state.calibration.progress[0]
    run = calibration.run[label] + 1.0
    for c in range(len(calibration.run)):
        calibration.run[c] = run if c == label else 0.0
    if totals[label] <= TINY or calibrated.memo[0].blank:
        return
    skew = inputs.skews[label] if inputs.skews.size else 0.0
    if run * (log(totals[-1] / totals[label]) - skew) >= LONGEST_RUN:
        return
    now, rate = state.counts.clock[0].now, state.constants.decay_rate
    fade = np.exp2(min(progress.stepped_at - now, 0.0) * rate) if rate else 1.0
    progress.steps, progress.stepped_at = progress.steps + 1, now

    residuals, trust = work.residuals, columns_of(job).trust
    # A source with its own mix of classes is judged at that mix, so that trust does not learn the mix.
    for c in range(len(inputs.skews)):
        calibrated.scores[c] += inputs.skews[c]
    find_residuals(calibrated.scores, label, weight, residuals)
    if not residuals[label]:
        return
    step = Step(SHARED_RATE, OWN_RATE, fade)
    improve(calibration.row, calibrated.row_signals, residuals, len(at.ROW_SIGNALS), step)
    values = _values_in(work.features[at.ROW], width_of(job), inputs.codes, i)
    pace = math.sqrt(WIDE_ROW / max(values, WIDE_ROW))
    step = Step(SHARED_RATE * pace, OWN_RATE * pace, fade)
    improve(calibration.categories, calibrated.category_signals, residuals, inputs.codes.shape[1], step)
    for scale in range(len(at.SCALES)):
        improve(trust[scale], calibrated.feature_signals[scale], residuals, width_of(job), step)
        for c in range(len(totals) if calibrated.memo[0].gathered else 0):
            if c == len(residuals) or residuals[c]:
                put_back(job, calibration.features[scale], trust[scale], c)


@exact
def _values_in(row: Floats, width: int, codes: Ints, i: int) -> float:
    numbers, categories = 0.0, 0
    for f in lanes(width):
        numbers += where(row[f] == row[f], 1.0, 0.0)
    for category in range(codes.shape[1]):
        categories += codes[i, category] >= 0
    return total(numbers) + categories


@apart
def explain_calibrated(job: int) -> None:
    state, work, calibrated, _, _ = load_job(job)
    calibration, factors, row_signals = state.calibration, work.factors, calibrated.row_signals
    trust, blank, joint = columns_of(job).trust, calibrated.memo[0].blank, state.evidence.joint[0]
    width = width_of(job)
    for c in range(len(row_signals)):
        factor = factors[0, c]
        if factor:
            prior = trust_in(calibration.row, c, at.PRIOR) * row_signals[c, at.PRIOR]
            prior += trust_in(calibration.row, c, at.BIAS) * BIAS_SIGNAL
            work.explained[0].prior += factor * (
                (calibrated.scores[c] if blank else prior) + prior_shift(state, c)
            )
            signals, shares = calibrated.category_signals, work.category_shares
            _share(factor, calibration.categories, signals, c, shares, len(shares))
            for scale in range(len(at.SCALES)):
                _share(factor, trust[scale], calibrated.feature_signals[scale], c, work.feature_shares, width)
    for scale in range(0 if blank else len(at.SCALES)):
        undo_softening(factors, calibration.row, row_signals, scale, calibrated.densities[scale])
        covered = width if joint.ended else joint.width
        share_terms(factors[1], calibrated.terms[scale], work.feature_shares, covered)


@fused
def _share(factor: float, trust: Floats, signals: Floats, c: int, shares: Floats, width: int) -> None:
    for f in lanes(width):
        shares[f] += factor * trust_in(trust, c, f) * signals[c, f]
