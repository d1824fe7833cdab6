"""The arrays that Python hands to the kernels.

In every array indexed by class, the row after the last class holds all classes pooled.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

# Planes of `State.cells`. Only adaptive mode has the short memories, from MID_COUNT on.
COUNT, MEAN, M2, MID_COUNT, MID_MEAN, FAST_COUNT, FAST_MEAN, FAST_ERROR = range(8)
LONG_PLANES, ADAPTIVE_PLANES = 3, 8

# Adaptive mode mixes four signals: the long memory, two short ones, and which label tends to come next.
SIGNALS = 4
LONG, FAST, MID, NEXT_LABEL, KNOWN, LEAD = range(6)  # Planes of `State.sample_scores`.
KEY, PREDICTED_AT, LEARNED_AT = range(3)  # Rows of `State.samples`.
SAMPLES = 64

# Slots of `State.scalars`. Those from LAST_LABEL on belong to adaptive mode.
SMOOTHING, DECAY_RATE, NOW, ORIGIN = range(4)
LAST_LABEL, LAST_KEY, PREDICTED, LEARNED, IDLE, BACKLOG, LAG, NEWEST, WINS, WINS_SPREAD, RUN, TRUST = range(
    4, 16
)
MIX, MIX_ENERGY, SCALARS = 16, 20, 24

CENTRE, PRECISION, LOG_PRECISION = range(3)  # Planes of `Work.gaussians`.
FREEDOM_SUM, M2_SUM, OVERALL, WITHIN, QUERY, ROW = range(6)  # Rows of `Work.features`.
# Rows of `Work.scores`; the first SIGNALS rows are named above.
SCORE, PEAK, LOG_PRIOR, SHARED, PRODUCT, EXPONENT, DISTANCE, SCORE_ROWS = range(4, 12)

NOTHING, WINNER, PROBABILITIES = range(3)  # What `step` is asked to predict.
TOO_LARGE = -2
JOB_BYTES = 2048  # Room for numba's description of all the arrays below.

LARGEST_VALUE = 1e100
TINY = 1e-280  # A weight or a variance below this is zero: its inverse could overflow.


class State(NamedTuple):
    """What the model has learned."""

    cells: Floats  # [class, plane, feature]
    weights: Floats  # [class]
    priors: Floats  # [class]; empty when the weights are the priors.
    # [class, slot]: a slot per categorical feature for its total, then one per value.
    # The pooled row has a feature's number of distinct values, and 1 for a value that was seen.
    tallies: Floats
    scalars: Floats
    transitions: Floats  # Adaptive mode. [class, class]: how often one label followed another lately.
    samples: Floats  # Adaptive mode. A ring of recent predictions that wait for their labels,
    sample_scores: Floats  # and what each signal said: [class, plane, sample].


class Work(NamedTuple):
    """Scratch space. A sparse row is worked on as a narrow dense one, in `gathered`."""

    features: Floats
    columns: Ints
    gathered: Floats
    gaussians: Floats  # [class, plane, feature]
    block: Floats  # [class, row of the inputs]
    scores: Floats  # [row, class]


class Inputs(NamedTuple):
    """Rows to work on. An empty array means that no row has that part."""

    values: Floats
    columns: Ints  # Sparse rows: each value's feature, or -1.
    starts: Ints  # Sparse rows: where each begins.
    codes: Ints  # [row, categorical feature]: a slot of the tallies, or -1.
    labels: Ints  # -1 learns nothing.
    weights: Floats
    times: Floats
    queried: Bools  # Empty: every row.
    winners: Ints  # Output.
    probabilities: Floats  # Output: [row, class].
    width: int  # Dense rows: value (i, f) is at i * row_step + f * column_step.
    row_step: int
    column_step: int


NO_FLOATS: Floats = np.empty(0)
NO_INTS: Ints = np.empty(0, np.int64)
NO_BOOLS: Bools = np.empty(0, np.bool_)


def new_work(state: State) -> Work:
    classes, _, capacity = state.cells.shape
    return Work(
        features=aligned_zeros(ROW + 1, capacity),
        columns=np.zeros(capacity, np.int64),
        gathered=aligned_zeros(*state.cells.shape),
        gaussians=aligned_zeros(classes - 1, LOG_PRECISION + 1, capacity),
        block=aligned_zeros(classes, 256),
        scores=np.zeros((SCORE_ROWS, classes - 1)),
    )


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape))
    room = np.zeros(size + 8)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + size].reshape(shape)
