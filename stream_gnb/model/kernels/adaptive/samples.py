"""Finds a label's prediction, and measures how late labels are.

A label may come long after its prediction, and with no id. So a sample of predictions is kept in a ring,
under a hash of the row.
"""

import math
from typing import Any

import numpy as np

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.jit import apart, exact
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.lanes import lanes, total, where
from stream_gnb.model.layout import COUNT, M2, TINY, Floats

LAG_RATE = 0.25  # How far one measured lag moves the usual one.
ALIKE = 0.03  # Deviations, a feature.
RING_SPAN = 3.0  # The ring reaches back over this many backlogs.


@apart
def row_key(job: int, i: int, cells: Floats, width: int, gathered: bool) -> float:
    """A 52-bit hash of the row's known values."""
    state, work, _, _, inputs = load_job(job)
    key, row, categories = 0, work.features[at.ROW], inputs.codes.shape[1]
    for f in range(width):
        x, column = row[f], work.columns[f]
        mixed = _mix_bits(_bits(x), column if gathered else f)
        key += mixed if (x == x) & (cells[len(cells) - 1, COUNT, f] > 0.0) else 0
    for category in range(categories):
        value = inputs.codes[i, category]
        key += _mix_bits(categories + value, -1) if value >= 0 and state.counts.seen[value] else 0
    if not key:  # Nothing in the row is known yet, so its values have no columns to be salted with.
        sparse = inputs.starts.size > 0
        for entry in range(inputs.starts[i], inputs.starts[i + 1]) if sparse else range(width):
            x = inputs.values[entry] if sparse else row[entry]
            key += _mix_bits(_bits(x), 1) if x == x else 0
    return float(key & (2**52 - 1))


@exact
def _bits(x: float) -> int:
    return int(np.float64(x).view(np.int64))


@exact
def _mix_bits(bits: int, salt: int) -> int:
    mixed = ((bits ^ (bits >> 32)) + salt * 0x1E3779B97F4A7C15) * 0x3F58476D1CE4E5B9
    return mixed ^ (mixed >> 29)


@exact
def is_repeat(pace: Any, key: float) -> bool:
    """The same row again, as from predict_one and then predict_proba_one. Key 0 tells no rows apart."""
    return key != 0.0 and key == pace.last_key


@exact
def is_overdue(pace: Any, waiting: float) -> bool:
    """Whether so many predictions without a label is far more than the usual lag."""
    return waiting > 4.0 * pace.lag + 16.0


@exact
def count_prediction(pace: Any, stamps: Floats, key: float) -> int:
    """Return the place in the ring where this prediction is to be kept, or -1."""
    pace.last_key = key
    pace.predicted += 1.0
    pace.backlog += 1.0
    pace.idle += 1.0
    if pace.predicted - stamps[at.PREDICTED_AT, pace.newest] < RING_SPAN * pace.backlog / at.SAMPLES:
        return -1
    pace.newest = place = (pace.newest + 1) % at.SAMPLES
    stamps[at.KEY, place] = key
    stamps[at.PREDICTED_AT, place] = pace.predicted
    stamps[at.LEARNED_AT, place] = pace.learned
    return place


@exact
def count_label(pace: Any, stamps: Floats, key: float, is_like_last: bool) -> tuple[int, float]:
    """Return the place of this label's prediction, or -1, and how many rows ago that was made."""
    place, lag = _find_sample(pace, stamps, key, is_like_last), 0.0
    if place >= 0:
        age = pace.predicted - stamps[at.PREDICTED_AT, place]
        pace.backlog += LAG_RATE * (age + 1.0 - pace.backlog)
        lag = max(age, pace.learned - stamps[at.LEARNED_AT, place], pace.backlog - 1.0)
        usual = pace.lag + LAG_RATE * (lag - pace.lag)
        pace.lag = usual if usual > 1e-3 else 0.0
    pace.backlog = max(0.0, pace.backlog - 1.0)
    pace.learned += 1.0
    pace.idle, pace.last_key = 0.0, -1.0
    return place, lag


@exact
def _find_sample(pace: Any, stamps: Floats, key: float, is_like_last: bool) -> int:
    """Of the kept predictions for this row, the one nearest to being due."""
    newest, due = pace.newest, pace.predicted + 1.0 - pace.backlog
    if stamps[at.KEY, newest] == key and stamps[at.PREDICTED_AT, newest] <= due:
        return newest
    found, nearest = -1, math.inf
    for place in range(at.SAMPLES):
        if stamps[at.KEY, place] == key and abs(stamps[at.PREDICTED_AT, place] - due) < nearest:
            found, nearest = place, abs(stamps[at.PREDICTED_AT, place] - due)
    # A scaler that is still learning changes a row a little before its label comes.
    only_one_waits = pace.idle == 1.0 and stamps[at.PREDICTED_AT, newest] == pace.predicted
    return newest if found < 0 and only_one_waits and is_like_last else found


@exact
def are_alike(row: Floats, other: Floats, cells: Floats, width: int) -> bool:
    """Whether two rows are far nearer to each other than two of the stream's rows usually are."""
    distance = features = 0.0
    for f in lanes(width):
        variance, gap = cells[len(cells) - 1, M2, f] / cells[len(cells) - 1, COUNT, f], row[f] - other[f]
        counts = (variance > TINY) & (gap == gap)
        distance += where(counts, gap * gap / variance, 0.0)
        features += where(counts, 1.0, 0.0)
    return total(distance) < ALIKE * ALIKE * total(features)
