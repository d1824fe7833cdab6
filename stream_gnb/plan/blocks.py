"""Numbers as they were read, and the `Rows` that they make: dense, unless most values are absent."""

from collections.abc import Sequence
from math import nan
from typing import Any, NamedTuple

import numpy as np

from stream_gnb.model import Bools, Floats, Ints, Rows


class Block(NamedTuple):
    """Each value with its record and its field, in arrays that broadcast to one shape.

    Columns are `values[field, row]`, and need no index for each value. Cells are three flat arrays.
    """

    rows: Ints
    fields: Ints
    values: Floats

    def entries(self, mask: Bools) -> "Block":
        rows, fields, values = (np.broadcast_to(part, mask.shape)[mask] for part in self)
        return Block(rows, fields, values)  # type: ignore[arg-type]


def rows_of(blocks: Sequence[Block], places: Ints, names: Sequence[str], count: int) -> Rows:
    """`places` has each field's index into `names`, or -1. No record may have two values for one name."""
    if 2 * sum(block.values.size for block in blocks) < count * len(names):
        rows, fields, values = given(blocks)
        if (np.diff(rows) < 0).any():
            order = np.argsort(rows, kind="stable")
            rows, fields, values = rows[order], fields[order], values[order]
        return Rows(names, values, columns=places[fields], starts=np.searchsorted(rows, np.arange(count + 1)))
    if (
        len(blocks) == 1
        and blocks[0].values.ndim == 2
        and np.array_equal(places[blocks[0].fields], np.arange(len(names))[:, None])
    ):
        return Rows(names, blocks[0].values.T)
    dense = np.full((len(names) + 1, count), nan)  # The spare last column takes the fields with no place.
    for rows, fields, values in blocks:
        where: Any = places[fields[:, 0]] if values.ndim == 2 else (places[fields], rows)
        dense[where] = values
    return Rows(names, dense[:-1].T)


def given(blocks: Sequence[Block]) -> Block:
    """The values that are not missing, as cells."""
    none = Block(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    parts = [block.entries(~np.isnan(block.values)) for block in blocks]
    return Block(*map(np.concatenate, zip(none, *parts, strict=True)))
