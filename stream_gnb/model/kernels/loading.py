"""Moving a row, and for a sparse row its cells, into the scratch space and back."""

import math

import numpy as np

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.jit import exact
from stream_gnb.model.layout import Floats, Inputs, Ints


@exact
def asked_of(inputs: Inputs, i: int, wanted: int) -> tuple[bool, int]:
    """Whether to predict a row, and its label or -1."""
    queried = wanted != at.NOTHING and (inputs.queried[i] if inputs.queried.size else True)
    return queried, inputs.labels[i] if inputs.labels.size else -1


@exact
def value_at(inputs: Inputs, i: int, f: int) -> float:
    return inputs.values[np.uint64(i * inputs.row_step + f * inputs.column_step)]


@exact
def load_dense(inputs: Inputs, i: int, row: Floats) -> tuple[int, bool]:
    """Copy a row. Give its width, and whether a value is too large."""
    too_large = False
    for f in range(inputs.width):
        x = row[f] = value_at(inputs, i, f)
        too_large |= abs(x) > at.LARGEST_VALUE
    return inputs.width, too_large


@exact
def load_sparse(inputs: Inputs, i: int, row: Floats, columns: Ints) -> tuple[int, bool]:
    """Copy a row's values of known features. Give their number, and whether a value is too large."""
    width, too_large = 0, False
    for entry in range(inputs.starts[i], inputs.starts[i + 1]):
        x = inputs.values[entry]
        too_large |= abs(x) > at.LARGEST_VALUE
        if inputs.columns[entry] >= 0 and x == x and width < len(row):
            row[width], columns[width] = x, inputs.columns[entry]
            width += 1
    return width, too_large


@exact
def padded(width: int) -> int:
    return (width + at.LANES - 1) & -at.LANES


@exact
def pad(row: Floats, width: int) -> int:
    for f in range(width, padded(width)):
        row[f] = math.nan
    return padded(width)


@exact
def gather(cells: Floats, gathered: Floats, columns: Ints, first: int, stop: int, width: int) -> None:
    """Copy these classes' cells for a sparse row's columns, side by side."""
    for c in range(first, stop):
        for plane in range(cells.shape[1]):
            for f in range(width):
                gathered[c, plane, f] = cells[c, plane, np.uint64(columns[f])]


@exact
def scatter(cells: Floats, gathered: Floats, columns: Ints, c: int, width: int) -> None:
    for plane in range(cells.shape[1]):
        for f in range(width):
            cells[c, plane, np.uint64(columns[f])] = gathered[c, plane, f]


@exact
def any_over(values: Floats, limit: float) -> bool:
    found = False
    for i in range(len(values)):
        found |= abs(values[i]) > limit
    return found
