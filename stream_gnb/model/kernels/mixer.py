"""Adaptive mode: weighs the memories against each other, by how they did on the labels that came.

A label may come long after its prediction, and with no id. So a sample of predictions is kept in a
ring under a hash of the row, and a label is judged on the scores as they were at prediction time.
"""

import math

import numpy as np

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.jit import exact, summing
from stream_gnb.model.kernels.predicting import highest, softmax
from stream_gnb.model.kernels.short_memories import score_short_memories
from stream_gnb.model.layout import COUNT, TINY, Floats, Inputs, State, Work

TRANSITION_DECAY = 2 ** (-1 / 32)
EVIDENCE_DECAY = 0.999


@exact
def adapt_prediction(state: State, cells: Floats, work: Work, width: int, key: float, winner: int) -> int:
    place = _count_prediction(state, key)
    if winner < 0:
        return winner
    score_short_memories(state, cells, work, width)
    return _blend(state, work.scores, place, winner)


@exact
def adapt_to_label(state: State, scores: Floats, key: float, label: int, weight: float) -> None:
    scalars, last = state.scalars, int(state.scalars[at.LAST_LABEL])
    if _overdue(scalars, scalars[at.BACKLOG]):  # What was earned at a shorter lag proves nothing now.
        scalars[at.WINS] = scalars[at.WINS_SPREAD] = scalars[at.RUN] = scalars[at.TRUST] = 0.0
    if label != last:
        scalars[at.RUN] = 0.0
    place = _find_sample(state, key)
    if place >= 0:
        lag = _measure_lag(state, place)
        if state.sample_scores[label, at.KNOWN, place]:
            _improve_mix(state, scores, place, label, weight, lag)
            _update_trust(scalars, weight * state.sample_scores[label, at.LEAD, place])
    scalars[at.BACKLOG] = max(0.0, scalars[at.BACKLOG] - 1.0)
    scalars[at.LEARNED] += 1.0
    scalars[at.IDLE], scalars[at.LAST_KEY], scalars[at.LAST_LABEL] = 0.0, -1.0, label
    if last >= 0:
        for c in range(len(state.transitions)):
            followed = state.transitions[last, c] * TRANSITION_DECAY
            state.transitions[last, c] = followed if followed > 1e-12 else 0.0
        state.transitions[last, label] += weight


@summing
def row_key(state: State, cells: Floats, work: Work, inputs: Inputs, i: int, width: int) -> float:
    """A 52-bit hash of the row's known values, by which a label finds its prediction."""
    key, sparse = 0, inputs.starts.size > 0
    for f in range(width):
        x, column = work.features[at.ROW, f], work.columns[f]
        mixed = _mix_bits(int(np.float64(x).view(np.int64)), column if sparse else f)
        key += mixed if (x == x) & (cells[len(cells) - 1, COUNT, f] > 0.0) else 0
    for feature in range(inputs.codes.shape[1]):
        slot = inputs.codes[i, feature]
        key += _mix_bits(slot, -1) if slot >= 0 and state.tallies[-1, slot] else 0
    if not key:  # Nothing in the row is known yet, so its values have no columns to be salted with.
        for entry in range(inputs.starts[i], inputs.starts[i + 1]) if sparse else range(width):
            x = inputs.values[entry] if sparse else work.features[at.ROW, entry]
            key += _mix_bits(int(np.float64(x).view(np.int64)), 1) if x == x else 0
    return float(key & (2**52 - 1))


@exact
def _mix_bits(bits: int, salt: int) -> int:
    mixed = ((bits ^ (bits >> 32)) + salt * 0x1E3779B97F4A7C15) * 0x3F58476D1CE4E5B9
    return mixed ^ (mixed >> 29)


@exact
def _overdue(scalars: Floats, waiting: float) -> bool:
    """Whether so many predictions without a label is far more than the usual lag."""
    return waiting > 4.0 * scalars[at.LAG] + 16.0


@exact
def _count_prediction(state: State, key: float) -> int:
    """Return the place in the ring where this prediction is kept, or -1. The ring spans the backlog."""
    scalars, samples = state.scalars, state.samples
    # The same row again, as from predict_one and predict_proba_one. Key 0 tells no rows apart.
    if key and key == scalars[at.LAST_KEY]:
        return -1
    scalars[at.LAST_KEY] = key
    scalars[at.PREDICTED] += 1.0
    scalars[at.BACKLOG] += 1.0
    scalars[at.IDLE] += 1.0
    newest = int(scalars[at.NEWEST])
    if scalars[at.PREDICTED] - samples[at.PREDICTED_AT, newest] < 3.0 * scalars[at.BACKLOG] / at.SAMPLES:
        return -1
    scalars[at.NEWEST] = place = (newest + 1) % at.SAMPLES
    samples[at.KEY, place] = key
    samples[at.PREDICTED_AT, place] = scalars[at.PREDICTED]
    samples[at.LEARNED_AT, place] = scalars[at.LEARNED]
    return place


@exact
def _blend(state: State, scores: Floats, place: int, long_winner: int) -> int:
    """Turn the signals into each class's SCORE, and keep them at `place`. Return the winner."""
    scalars, classes = state.scalars, scores.shape[1]
    last = int(scalars[at.LAST_LABEL])
    for c in range(classes):
        scores[at.LONG, c] = scores[at.SCORE, c]
        followed = state.transitions[last, c] if last >= 0 else 0.0
        scores[at.NEXT_LABEL, c] = math.log(followed + 0.1) if followed else math.log(0.1)
    for signal in range(at.NEXT_LABEL):
        best = scores[signal, highest(scores, signal)]
        for c in range(classes):
            gap = best - scores[signal, c]
            scores[signal, c] = -2.0 * math.log(1.0 + 0.5 * min(gap, 1e6)) if gap > 0.0 else 0.0
    for c in range(classes):
        mixed = 0.0
        for signal in range(at.SIGNALS):
            mixed += scalars[at.MIX + signal] * scores[signal, c]
        scores[at.SCORE, c] = mixed if state.weights[c] > TINY else -math.inf
    mixed_winner = highest(scores, at.SCORE)
    if place >= 0:
        for c in range(classes):
            for signal in range(at.SIGNALS):
                state.sample_scores[c, signal, place] = scores[signal, c]
            state.sample_scores[c, at.KNOWN, place] = state.weights[c] > TINY
            state.sample_scores[c, at.LEAD, place] = int(c == mixed_winner) - int(c == long_winner)
    trust = 0.0 if _overdue(scalars, scalars[at.IDLE]) else scalars[at.TRUST]
    for c in range(classes):
        if state.weights[c] > TINY:
            scores[at.SCORE, c] = trust * scores[at.SCORE, c] + (1.0 - trust) * scores[at.LONG, c]
    return highest(scores, at.SCORE)


@exact
def _find_sample(state: State, key: float) -> int:
    """Of the kept predictions for this row, the one nearest to being due; or -1."""
    samples, newest = state.samples, int(state.scalars[at.NEWEST])
    due = state.scalars[at.PREDICTED] + 1.0 - state.scalars[at.BACKLOG]
    if samples[at.KEY, newest] == key and samples[at.PREDICTED_AT, newest] <= due:
        return newest
    found, nearest = -1, math.inf
    for place in range(at.SAMPLES):
        if samples[at.KEY, place] == key and abs(samples[at.PREDICTED_AT, place] - due) < nearest:
            found, nearest = place, abs(samples[at.PREDICTED_AT, place] - due)
    return found


@exact
def _measure_lag(state: State, place: int) -> float:
    scalars = state.scalars
    age = scalars[at.PREDICTED] - state.samples[at.PREDICTED_AT, place]
    scalars[at.BACKLOG] += 0.25 * (age + 1.0 - scalars[at.BACKLOG])
    lag = max(age, scalars[at.LEARNED] - state.samples[at.LEARNED_AT, place], scalars[at.BACKLOG] - 1.0)
    usual = scalars[at.LAG] + 0.25 * (lag - scalars[at.LAG])
    scalars[at.LAG] = usual if usual > 1e-3 else 0.0
    return lag


@exact
def _improve_mix(state: State, scores: Floats, place: int, label: int, weight: float, lag: float) -> None:
    """A gradient step on the log loss, from the scores as they were at prediction time."""
    scalars, kept, classes = state.scalars, state.sample_scores, scores.shape[1]
    for c in range(classes):
        mixed = 0.0
        for signal in range(at.SIGNALS):
            mixed += scalars[at.MIX + signal] * kept[c, signal, place]
        scores[at.SCORE, c] = mixed if kept[c, at.KNOWN, place] else -math.inf
    softmax(scores, highest(scores, at.SCORE), scores, at.PRODUCT)
    for signal in range(at.SIGNALS):
        gradient = 0.0
        for c in range(classes):
            gradient += weight * scores[at.PRODUCT, c] * (kept[c, signal, place] - kept[label, signal, place])
        energy = scalars[at.MIX_ENERGY + signal] = (
            0.999 * scalars[at.MIX_ENERGY + signal] + 0.001 + gradient**2
        )
        change = 0.2 * gradient / math.sqrt(energy * (1.0 + lag / 10.0))
        scalars[at.MIX + signal] = max(0.0, scalars[at.MIX + signal] - change)


@exact
def _update_trust(scalars: Floats, win: float) -> None:
    """Once labels lag, trust the mix only as far as it beats the long memory significantly."""
    run = EVIDENCE_DECAY * scalars[at.RUN]  # A run of one label counts as one observation.
    wins = EVIDENCE_DECAY * scalars[at.WINS] + win
    spread = EVIDENCE_DECAY**2 * scalars[at.WINS_SPREAD] + win * (win + 2.0 * run)
    if spread < 1e-100:
        wins = spread = run = win = 0.0
    scalars[at.WINS], scalars[at.WINS_SPREAD], scalars[at.RUN] = wins, spread, run + win
    significance = wins / math.sqrt(spread + 1.0)
    scalars[at.TRUST] = 1.0 if scalars[at.LAG] < 1.0 else min(max(significance - 1.0, 0.0), 1.0)
