"""The arrays that Python hands to the kernels.

Each array states its axes, from which `arrays.py` makes, grows, copies and stores it. An axis is a list
of the model's names, or a fixed tuple of names whose positions are the constants beside it.
"""

from enum import Enum, auto
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Record = NDArray[Any]  # One element, with named fields.

LARGEST_VALUE = 1e100
TINY = 1e-280  # A weight or a variance below this is zero: its inverse could overflow.
MOST_JOINT_FEATURES = 100
MOST_JOINT_CELLS = 50_000  # Classes times features squared. Every snapshot on Kafka carries them.
SAMPLES = 64  # How many predictions adaptive mode keeps for their labels.
BLOCK_ROWS = 256  # How many rows the plain model scores together while it learns nothing,
AHEAD_ROWS = 64  # and the calibrated one.
LANES = 4  # Kernels take this many features at a time, so arrays have room for a multiple of it.


def joint_fits(classes: int, features: int) -> bool:
    """Whether a model is small enough to keep a covariance for each pair of features."""
    return features <= MOST_JOINT_FEATURES and classes * features * features <= MOST_JOINT_CELLS


class Axis(Enum):
    CLASS = auto()
    POOLED = auto()  # The classes, and then a row for all of them together.
    FEATURE = auto()  # The numeric ones.
    JOINT = auto()  # The first of those, while they have covariances.
    CATEGORY = auto()  # The categorical features,
    VALUE = auto()  # and all of their values.


CLASS, POOLED, FEATURE, JOINT, CATEGORY, VALUE = Axis

MOMENTS = ("count", "mean", "m2")
COUNT, MEAN, M2 = range(3)
SCALES = ("linear", "log")
LINEAR, LOG = range(2)
EXTREMES = ("lowest", "highest")
LOWEST, HIGHEST = range(2)
TRUST = ("level", "energy")  # How much a signal counts, and the sum of its squared gradients.
LEVEL, ENERGY = range(2)
ROW_SIGNALS = ("linear_joint", "log_joint", "prior", "bias")  # The first two are in the order of SCALES.
PRIOR, BIAS = 2, 3
RECENT = ("mid_count", "mid_mean", "fast_count", "fast_mean", "fast_error")
MID_COUNT, MID_MEAN, FAST_COUNT, FAST_MEAN, FAST_ERROR = range(5)
MEMORIES = ("long", "fast", "mid", "next_label")
LONG, FAST, MID, NEXT_LABEL = range(4)
STAMPS = ("key", "predicted_at", "learned_at")
KEY, PREDICTED_AT, LEARNED_AT = range(3)


class Counts(NamedTuple):
    """Plain Naive Bayes. All of it merges exactly."""

    cells: Annotated[Floats, POOLED, MOMENTS, FEATURE]
    totals: Annotated[Floats, POOLED]  # The weight of each class.
    tallies: Annotated[Floats, CLASS, VALUE]
    category_totals: Annotated[Floats, CLASS, CATEGORY]
    seen: Annotated[Floats, VALUE]  # 1 once a value is learned. A batch names its values before that.
    distinct: Annotated[Floats, CATEGORY]
    # The latest time, and the time at which stored weights were last true ones.
    clock: Annotated[Record, {"now": float, "origin": float}]


class Evidence(NamedTuple):
    """What the calibrated model knows of the numbers, on each scale and with outliers clipped."""

    cells: Annotated[Floats, SCALES, POOLED, MOMENTS, FEATURE]
    extremes: Annotated[Floats, SCALES, EXTREMES, FEATURE]  # Of the values that came before clipping began.
    comoments: Annotated[Floats, SCALES, CLASS, JOINT, JOINT]
    # The joint signal reads copies, which are renewed on a schedule, because inverting them is slow.
    settled_cells: Annotated[Floats, SCALES, POOLED, MOMENTS, JOINT]
    settled_comoments: Annotated[Floats, SCALES, CLASS, JOINT, JOINT]
    joint: Annotated[Record, {"width": int, "ended": bool, "labels": int, "settle_at": int}]


class Calibration(NamedTuple):
    """How far each signal is trusted. A class's trust is its own row plus the pooled one."""

    features: Annotated[Floats, SCALES, POOLED, TRUST, FEATURE]
    categories: Annotated[Floats, POOLED, TRUST, CATEGORY]
    row: Annotated[Floats, POOLED, TRUST, ROW_SIGNALS]
    run: Annotated[Floats, CLASS]  # How many times in a row the last label came; 0 for the others.
    progress: Annotated[Record, {"steps": int, "stepped_at": float}]


_PACE = {
    "predicted": float,
    "learned": float,
    "idle": float,  # Predictions since the last label.
    "backlog": float,  # Predictions that wait for a label.
    "lag": float,  # How many rows late a label usually is.
    "last_key": float,
    "newest": int,  # Among the samples.
}


class Adaptation(NamedTuple):
    """What adaptive mode keeps beside the long memory."""

    recent: Annotated[Floats, POOLED, RECENT, FEATURE]
    last_label: Annotated[Floats, CLASS]  # 1 for that class.
    transitions: Annotated[Floats, CLASS, CLASS]  # How often one label followed another lately.
    trust: Annotated[Floats, POOLED, TRUST, MEMORIES]
    # A ring of predictions that wait for their labels: what each memory said, and which classes were known.
    stamps: Annotated[Floats, STAMPS, SAMPLES]
    signals: Annotated[Floats, SAMPLES, CLASS, MEMORIES]
    known: Annotated[Floats, SAMPLES, CLASS]
    pace: Annotated[Record, _PACE]


class Constants(NamedTuple):
    """The settings. They are stored by name, apart from the state."""

    smoothing: float
    decay_rate: float
    priors: Floats  # By class; empty when the totals are the priors.


class State(NamedTuple):
    """A part that the model's mode does not use has empty arrays."""

    constants: Constants
    counts: Counts
    evidence: Evidence
    calibration: Calibration
    adaptation: Adaptation


# Scratch space. None of it is stored, so its fixed axes need no names.

FREEDOM_SUM, M2_SUM, OVERALL, WITHIN, QUERY, ROW, BEST, FEATURE_ROWS = range(8)
SCORE, PEAK, LOG_PRIOR, TALLIED, PRODUCT, EXPONENT, DISTANCE, SCORE_ROWS = range(8)
CENTRE, PRECISION, LOG_PEAK, NOT_POSITIVE, GAUSSIAN_PLANES = range(5)


class Work(NamedTuple):
    features: Annotated[Floats, FEATURE_ROWS, FEATURE]
    scores: Annotated[Floats, SCORE_ROWS, CLASS]
    gaussians: Annotated[Floats, CLASS, GAUSSIAN_PLANES, FEATURE]
    block: Annotated[Floats, POOLED, BLOCK_ROWS]
    # A sparse row is worked on as a narrow dense one: these are its columns, and a copy of their cells.
    columns: Annotated[Ints, FEATURE]
    gathered: Annotated[Floats, POOLED, MOMENTS, FEATURE]
    residuals: Annotated[Floats, CLASS]
    # An explanation: what each class's score is multiplied by, and each part's share of the result.
    factors: Annotated[Floats, 2, CLASS]
    feature_shares: Annotated[Floats, FEATURE]
    category_shares: Annotated[Floats, CATEGORY]
    explained: Annotated[Record, {"winner": int, "runner_up": int, "prior": float, "width": int}]


_MEMO = {
    "width": int,  # Of the row at hand.
    "gathered": bool,  # Whether its columns are a copy.
    "blank": bool,  # Whether none of its features tells the classes apart.
    "scored": bool,  # Whether the signals and scores are this row's,
    "tabulated": bool,  # the Gaussians are the present state's,
    "inverted": bool,  # and the inverses are the settled copies'.
}


class CalibratedWork(NamedTuple):
    values: Annotated[Floats, SCALES, FEATURE]  # The row on each scale.
    gaussians: Annotated[Floats, SCALES, CLASS, GAUSSIAN_PLANES, FEATURE]
    rarities: Annotated[Floats, CLASS]  # The inverse of each class's share.
    feature_signals: Annotated[Floats, SCALES, CLASS, FEATURE]
    category_signals: Annotated[Floats, CLASS, CATEGORY]
    row_signals: Annotated[Floats, CLASS, ROW_SIGNALS]
    scores: Annotated[Floats, CLASS]
    best_categories: Annotated[Floats, CATEGORY]
    # The joint signal: its log density by feature and in all, and what is derived from the settled copies.
    terms: Annotated[Floats, SCALES, CLASS, FEATURE]
    densities: Annotated[Floats, SCALES, CLASS]
    inverses: Annotated[Floats, SCALES, POOLED, JOINT, JOINT]
    log_variances: Annotated[Floats, SCALES, CLASS, JOINT]
    units: Annotated[Floats, SCALES, JOINT]
    vector: Annotated[Floats, JOINT]
    gathered_cells: Annotated[Floats, SCALES, POOLED, MOMENTS, FEATURE]
    gathered_trust: Annotated[Floats, SCALES, POOLED, TRUST, FEATURE]
    # The row before. One that is learned straight after it was predicted is not scored again.
    last_values: Annotated[Floats, FEATURE]
    last_columns: Annotated[Ints, FEATURE]
    last_codes: Annotated[Ints, CATEGORY]
    memo: Annotated[Record, _MEMO]


class AheadWork(NamedTuple):
    """One thread's scratch for predicting across rows."""

    given: Annotated[Floats, AHEAD_ROWS]  # One feature's values as they came, or a category's tallies.
    values: Annotated[Floats, JOINT, SCALES, AHEAD_ROWS]
    densities: Annotated[Floats, CLASS, AHEAD_ROWS]  # One feature's,
    best: Annotated[Floats, AHEAD_ROWS]  # and the highest of them.
    distances: Annotated[Floats, JOINT, AHEAD_ROWS]  # From one class.
    joint: Annotated[Floats, SCALES, CLASS, AHEAD_ROWS]
    speaks: Annotated[Floats, AHEAD_ROWS]  # 1 if any of the row's features tells the classes apart.
    scores: Annotated[Floats, CLASS, AHEAD_ROWS]
    row: Annotated[Floats, CLASS]  # One row's scores.


class AdaptiveWork(NamedTuple):
    gathered: Annotated[Floats, POOLED, RECENT, FEATURE]
    terms: Annotated[Floats, MEMORIES, CLASS, FEATURE]  # Only the short memories have any.
    scores: Annotated[Floats, MEMORIES, CLASS]
    signals: Annotated[Floats, CLASS, MEMORIES]
    last_row: Annotated[Floats, FEATURE]  # The one that was last predicted.
    long_only: Annotated[Floats, POOLED, TRUST, MEMORIES]  # The trust for when labels have stopped.


class Inputs(NamedTuple):
    """Rows to work on. An empty array means that no row has that part."""

    values: Floats
    columns: Ints  # Sparse rows: each value's feature, or -1.
    starts: Ints  # Sparse rows: where each begins.
    codes: Ints  # [row, category]: a value's index, or -1.
    labels: Ints  # -1 learns nothing.
    weights: Floats
    times: Floats
    queried: Bools  # Empty: every row.
    winners: Ints  # Output.
    probabilities: Floats  # Output: [row, class].
    reasons: Ints  # Output: [row, rank], counting through the categories and then the features; or -1.
    reason_shares: Floats  # Output.
    skews: Floats  # By class: the log of how much commoner it is in these rows' source than in all.
    width: int = 0  # Dense rows: value (i, f) is at i * row_step + f * column_step.
    row_step: int = 0
    column_step: int = 1
    threshold_class: int = -1
    threshold: float = 0.0
    trains: bool = True  # If not, only what merges is learned, and trust stays as it is.


class Job(NamedTuple):
    """All that a kernel is given."""

    state: State
    work: Work
    calibrated: CalibratedWork
    adaptive: AdaptiveWork
    inputs: Inputs


JOB_BYTES = 8192  # Room for numba's description of all those arrays.
NOTHING, WINNER, PROBABILITIES, SCORES, EXPLANATION = range(5)  # What `step` is asked to predict.
TOO_LARGE = -2

NO_FLOATS: Floats = np.empty(0)
NO_INTS: Ints = np.empty(0, np.int64)
NO_BOOLS: Bools = np.empty(0, np.bool_)
NO_INPUTS = Inputs(
    values=NO_FLOATS,
    columns=NO_INTS,
    starts=NO_INTS,
    codes=np.empty((0, 0), np.int64),
    labels=NO_INTS,
    weights=NO_FLOATS,
    times=NO_FLOATS,
    queried=NO_BOOLS,
    winners=NO_INTS,
    probabilities=np.empty((0, 0)),
    reasons=np.empty((0, 0), np.int64),
    reason_shares=np.empty((0, 0)),
    skews=NO_FLOATS,
)
