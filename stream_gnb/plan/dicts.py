"""Rows as one dict each, for whatever takes no columns: River's models, and events on a topic."""

from itertools import pairwise
from typing import Any

import numpy as np

from stream_gnb.model import Feature, Rows


def feature_dicts(rows: Rows, *, categories: bool = True) -> list[dict[Feature, Any]]:
    """Missing values are left out. Dicts are large, so pass a few thousand rows at a time."""
    present = ~np.isnan(rows.values)
    owners, columns = rows.entries(present)
    names, values = [rows.names[column] for column in columns.tolist()], rows.values[present].tolist()
    edges = np.searchsorted(owners, np.arange(len(rows) + 1)).tolist()
    dicts = [dict(zip(names[start:stop], values[start:stop], strict=True)) for start, stop in pairwise(edges)]
    for name, column in rows.categories.items() if categories else ():
        for features, value in zip(dicts, column.tolist(), strict=True):
            if value is not None:
                features[name] = value
    return dicts
