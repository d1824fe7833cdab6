"""Moving a row, and for a sparse row its cells, into the scratch space and back."""

import math

import numpy as np

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.jit import exact
from stream_gnb.model.layout import Floats, Inputs, Work


@exact
def value_at(inputs: Inputs, i: int, f: int) -> float:
    return inputs.values[np.uint64(i * inputs.row_step + f * inputs.column_step)]


@exact
def load_dense(inputs: Inputs, i: int, work: Work) -> tuple[int, bool]:
    """Copy a row. Give its width, and whether a value is too large."""
    too_large = False
    for f in range(inputs.width):
        x = work.features[at.ROW, f] = value_at(inputs, i, f)
        too_large |= abs(x) > at.LARGEST_VALUE
    return inputs.width, too_large


@exact
def load_sparse(inputs: Inputs, i: int, work: Work) -> tuple[int, bool]:
    """Copy a row's values of known features. Give their number, and whether a value is too large."""
    width, too_large = 0, False
    for entry in range(inputs.starts[i], inputs.starts[i + 1]):
        x = inputs.values[entry]
        too_large |= abs(x) > at.LARGEST_VALUE
        if inputs.columns[entry] >= 0 and x == x:
            work.features[at.ROW, width], work.columns[width] = x, inputs.columns[entry]
            width += 1
    return width, too_large


@exact
def pad(work: Work, width: int) -> int:
    padded = 4 if width <= 4 else (width + 7) & ~7
    for f in range(width, padded):
        work.features[at.ROW, f] = math.nan
    return padded


@exact
def gather(cells: Floats, work: Work, first: int, stop: int, width: int) -> None:
    for c in range(first, stop):
        for plane in range(cells.shape[1]):
            for f in range(width):
                work.gathered[c, plane, f] = cells[c, plane, np.uint64(work.columns[f])]


@exact
def scatter(cells: Floats, work: Work, c: int, width: int) -> None:
    for plane in range(cells.shape[1]):
        for f in range(width):
            cells[c, plane, np.uint64(work.columns[f])] = work.gathered[c, plane, f]


@exact
def any_over(values: Floats, limit: float) -> bool:
    found = False
    for i in range(len(values)):
        found |= abs(values[i]) > limit
    return found
