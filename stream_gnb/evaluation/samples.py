"""Batches as the dicts and labels that every model in a comparison can take."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stream_gnb.events import Batch, EventMapping, MappingCheck, Processor, Reject
from stream_gnb.model import Feature, Rows, StreamingGNB

PIECE = 512  # Rows. Dicts are large, so a batch never becomes dicts all at once.


class Sample(NamedTuple):
    """Missing values are left out."""

    features: dict[Feature, Any]
    numbers: dict[Feature, float]  # The features without the categories.
    label: Any  # None if there is none.


class Sieve:
    """Lets through the rows that `run` would accept, so that a row counts for all models or none."""

    def __init__(self, categorical: Collection[Feature], mapping: EventMapping | None) -> None:
        # This model is never judged. It learns in order to enforce the limits on classes and features.
        self._processor = Processor(StreamingGNB(categorical=categorical), mapping)
        self._mapping_check = MappingCheck(place="line")

    def sift(self, batch: Batch) -> Iterator[tuple[list[Sample], list[Reject]]]:
        # River's model takes neither weights nor times.
        batch = replace(batch, rows=replace(batch.rows, weights=None, times=None))
        for piece in map(self._processor.screen, batch.parts(PIECE)):
            outcome = self._processor.process(piece)
            self._mapping_check.observe(outcome)
            accepted = np.flatnonzero(np.isin(piece.positions, outcome.positions))
            yield samples_of(piece.rows.take(accepted)), outcome.rejects


def samples_of(rows: Rows) -> list[Sample]:
    present = ~np.isnan(rows.values)
    owners, columns = rows.entries(present)
    names, values = [rows.names[column] for column in columns.tolist()], rows.values[present].tolist()
    edges = np.searchsorted(owners, np.arange(len(rows) + 1)).tolist()
    numbers = [
        dict(zip(names[start:stop], values[start:stop], strict=True)) for start, stop in pairwise(edges)
    ]
    features = list(map(dict, numbers)) if rows.categories else numbers
    for name, column in rows.categories.items():
        for row, value in zip(features, column.tolist(), strict=True):
            if value is not None:
                row[name] = value
    return list(map(Sample, features, numbers, rows.labels.tolist() if rows.labels else [None] * len(rows)))
