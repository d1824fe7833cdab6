"""The row at hand, and the state's columns for its features: the state's own, or a sparse row's copy."""

import math
from typing import NamedTuple

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.jit import apart, exact
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.loading import gather, load_dense, load_sparse, pad, padded, scatter
from stream_gnb.model.layout import Floats, Ints


class Columns(NamedTuple):
    unclipped: Floats  # `Counts.cells`
    cells: Floats  # `Evidence.cells`
    trust: Floats  # `Calibration.features`


@exact
def columns_of(job: int) -> Columns:
    state, work, calibrated, _, _ = load_job(job)
    if calibrated.memo[0].gathered:
        return Columns(work.gathered, calibrated.gathered_cells, calibrated.gathered_trust)
    return Columns(state.counts.cells, state.evidence.cells, state.calibration.features)


@exact
def width_of(job: int) -> int:
    """The number of columns at hand, padded."""
    return padded(load_job(job).calibrated.memo[0].width)


@apart
def load_row(job: int, i: int) -> bool:
    """False if a value is too large. The memo notes whether this is the row that was last scored."""
    state, work, calibrated, _, inputs = load_job(job)
    row, memo, sparse = work.features[at.ROW], calibrated.memo[0], inputs.starts.size > 0
    width, too_large = load_sparse(inputs, i, row, work.columns) if sparse else load_dense(inputs, i, row)
    gathered = sparse and state.evidence.joint[0].ended
    if sparse and not gathered:  # Covariances need each feature in its own place. Such a model is narrow.
        width = _spread(row, work.columns, work.features[at.BEST], width, state.evidence.joint[0].width)
    pad(row, width)

    same = memo.scored and memo.width == width and memo.gathered == gathered
    for f in range(width):
        last = calibrated.last_values[f]
        same &= (row[f] == last) | ((row[f] != row[f]) & (last != last))
        calibrated.last_values[f] = row[f]
    for f in range(width if gathered else 0):
        same &= work.columns[f] == calibrated.last_columns[f]
        calibrated.last_columns[f] = work.columns[f]
    for category in range(inputs.codes.shape[1]):
        same &= inputs.codes[i, category] == calibrated.last_codes[category]
        calibrated.last_codes[category] = inputs.codes[i, category]
    if gathered or memo.gathered or width > memo.width:
        memo.tabulated = False
    memo.scored, memo.width, memo.gathered = same, width, gathered
    if gathered and not same:
        gather_classes(job, 0, len(work.gathered))
    return not too_large


@exact
def _spread(row: Floats, columns: Ints, scratch: Floats, present: int, width: int) -> int:
    for f in range(present):
        scratch[f], width = row[f], max(width, columns[f] + 1)
    for f in range(width):
        row[f] = math.nan
    for f in range(present):
        row[columns[f]] = scratch[f]
    return width


@apart
def gather_classes(job: int, first: int, stop: int) -> None:
    state, work, calibrated, _, _ = load_job(job)
    width = calibrated.memo[0].width
    _gather(state.counts.cells, work.gathered, work.columns, first, stop, width)
    for scale in range(len(at.SCALES)):
        _gather(
            state.evidence.cells[scale], calibrated.gathered_cells[scale], work.columns, first, stop, width
        )
        _gather(
            state.calibration.features[scale],
            calibrated.gathered_trust[scale],
            work.columns,
            first,
            stop,
            width,
        )


@apart
def _gather(cells: Floats, gathered: Floats, columns: Ints, first: int, stop: int, width: int) -> None:
    gather(cells, gathered, columns, first, stop, width)


@apart
def put_back(job: int, cells: Floats, gathered: Floats, c: int) -> None:
    """Write one class's part of a copy back."""
    _, work, calibrated, _, _ = load_job(job)
    scatter(cells, gathered, work.columns, c, calibrated.memo[0].width)
