"""Weighs the long memory's score against the short memories, by how each did on the labels that came.

Short memories look far better once a late label is here than they did when its row was predicted. So trust
is learned from the signals as they were then, which `samples` finds.
"""

import math

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.adaptive.samples import (
    are_alike,
    count_label,
    count_prediction,
    is_overdue,
    is_repeat,
)
from stream_gnb.model.kernels.adaptive.short_memories import remember, score_short_memories
from stream_gnb.model.kernels.choosing import highest
from stream_gnb.model.kernels.explaining import share_terms, undo_softening
from stream_gnb.model.kernels.jit import apart
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.lanes import lanes, total
from stream_gnb.model.kernels.loading import gather, scatter
from stream_gnb.model.kernels.logarithm import log
from stream_gnb.model.kernels.trust import Step, find_residuals, improve, softened, trust_in, weigh
from stream_gnb.model.layout import TINY, Floats

RATE = 0.1
FADE = 0.999  # Of past gradients, at each step: what is worth trusting drifts too.
SLOWING_LAG = 30.0  # Steps shrink with the lag, since all those in flight push the same way.
REACH = 2.0  # Where a score that is not calibrated begins to soften.
TRANSITION_DECAY = 2 ** (-1 / 32)  # A half-life of 32 labels after the same one.
UNSEEN_TRANSITION = 0.1


@apart
def adapt_prediction(
    job: int, cells: Floats, row: Floats, width: int, gathered: bool, key: float, wanted: int
) -> tuple[int, bool]:
    """Replace each class's SCORE. Return the winner, and whether the short memories had a say."""
    state, work, _, adaptive, _ = load_job(job)
    adaptation, pace, totals = state.adaptation, state.adaptation.pace[0], state.counts.totals
    scores, signals, memories = work.scores[at.SCORE], adaptive.signals, adaptive.scores
    is_new = not is_repeat(pace, key)
    mixes = not is_overdue(pace, pace.idle + is_new)
    place = count_prediction(pace, adaptation.stamps, key) if is_new and wanted != at.EXPLANATION else -1
    for f in lanes(width if place >= 0 else 0):
        adaptive.last_row[f] = row[f]

    recent, last = adaptive.gathered if gathered else adaptation.recent, highest(adaptation.last_label)
    if gathered:
        gather(adaptation.recent, recent, work.columns, 0, len(scores), width)
    for c in range(len(scores)):
        fast = mid = follows = -math.inf
        if totals[c] > TINY:
            fast, mid = score_short_memories(recent, cells, work.features, row, c, adaptive.terms, width)
            follows = log(adaptation.transitions[last, c] * adaptation.last_label[last] + UNSEEN_TRANSITION)
        memories[at.LONG, c], memories[at.FAST, c] = scores[c], fast
        memories[at.MID, c], memories[at.NEXT_LABEL, c] = mid, follows
    for memory in range(len(at.MEMORIES) if len(scores) else 0):
        best = memories[memory, highest(memories[memory])]
        is_calibrated = memory == at.NEXT_LABEL or (memory == at.LONG and state.evidence.cells.size > 0)
        for c in range(len(scores)):
            gap = best - memories[memory, c]
            signal = -gap if is_calibrated else softened(gap, REACH)
            signals[c, memory] = signal if totals[c] > TINY else 0.0

    trust = adaptation.trust if mixes else adaptive.long_only
    for c in range(len(scores)):
        if place >= 0:
            adaptation.known[place, c] = totals[c] > TINY
            for memory in range(len(at.MEMORIES)):
                adaptation.signals[place, c, memory] = signals[c, memory]
        if totals[c] > TINY:
            scores[c] = total(weigh(trust, signals, c, len(at.MEMORIES)))
    return highest(scores), mixes


@apart
def adapt_to_label(
    job: int, cells: Floats, row: Floats, width: int, gathered: bool, key: float, label: int, weight: float
) -> None:
    state, work, _, adaptive, inputs = load_job(job)
    adaptation, scores = state.adaptation, adaptive.scores[at.LONG]
    if not inputs.trains:
        return
    is_like_last = are_alike(row, adaptive.last_row, cells, width)
    place, lag = count_label(adaptation.pace[0], adaptation.stamps, key, is_like_last)
    if place >= 0 and adaptation.known[place, label]:
        signals = adaptation.signals[place]
        for c in range(len(scores)):
            scores[c] = (
                total(weigh(adaptation.trust, signals, c, len(at.MEMORIES)))
                if adaptation.known[place, c]
                else -math.inf
            )
        find_residuals(scores, label, weight, work.residuals)
        # Few labels find their prediction, too few for each class to have a trust of its own.
        step, trust = Step(RATE / math.sqrt(1.0 + lag / SLOWING_LAG), 0.0, FADE), adaptation.trust
        improve(trust, signals, work.residuals, len(at.MEMORIES), step)
        for memory in range(len(at.MEMORIES)):  # Betting against a memory is chasing noise.
            trust[-1, at.LEVEL, memory] = max(trust[-1, at.LEVEL, memory], 0.0)

    last = highest(adaptation.last_label)
    if adaptation.last_label[last]:
        for c in range(len(scores)):
            followed = adaptation.transitions[last, c] * TRANSITION_DECAY
            adaptation.transitions[last, c] = followed if followed > 1e-12 else 0.0
        adaptation.transitions[last, label] += weight
    adaptation.last_label[last] = 0.0
    adaptation.last_label[label] = 1.0

    recent = adaptive.gathered if gathered else adaptation.recent
    if gathered:
        gather(adaptation.recent, recent, work.columns, label, label + 1, width)
    remember(recent[label], row, width, weight)
    if gathered:
        scatter(adaptation.recent, recent, work.columns, label, width)


@apart
def explain_adaptation(job: int, width: int, mixed: bool) -> None:
    """Share out the short memories' part, and leave the factors on the long memory's scores."""
    state, work, _, adaptive, _ = load_job(job)
    trust = state.adaptation.trust if mixed else adaptive.long_only
    factors, signals = work.factors, adaptive.signals
    for c in range(len(signals)):
        work.explained[0].prior += (
            factors[0, c] * trust_in(trust, c, at.NEXT_LABEL) * signals[c, at.NEXT_LABEL]
        )
    for memory in (at.FAST, at.MID):
        undo_softening(factors, trust, signals, memory, adaptive.scores[memory])
        share_terms(factors[1], adaptive.terms[memory], work.feature_shares, width)
    undo_softening(factors, trust, signals, at.LONG, adaptive.scores[at.LONG])
    for c in range(len(signals)):
        factors[0, c] = factors[1, c]
