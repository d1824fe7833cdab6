"""What goes into the `Processor`, and what comes out. A bad record is a value here, not an exception."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_gnb.errors import Fault
from stream_gnb.formats.records import Records as Records
from stream_gnb.formats.records import Reject as Reject
from stream_gnb.model import Ints, Rows
from stream_gnb.stream.outcome import Counts as Counts
from stream_gnb.stream.outcome import Outcome as Outcome


@dataclass(slots=True)
class Batch:
    rows: Rows
    positions: Ints
    ids: Sequence[Any] | None = None
    rejects: list[Reject] = field(default_factory=list)  # Records that did not become rows.

    def take(self, kept: Ints) -> "Batch":
        return Batch(self.rows.take(kept), self.positions[kept], picked(self.ids, kept), self.rejects)

    def parts(self, size: int) -> Iterator["Batch"]:
        """Runs of at most `size` rows, each with the rejects that lie among them."""
        count = len(self.positions)
        if count <= size:
            yield self
            return
        for start in range(0, count, size):
            stop = min(start + size, count)
            part = self.take(np.arange(start, stop))
            first, end = (
                self.positions[start] if start else 0,
                self.positions[stop] if stop < count else np.inf,
            )
            part.rejects = [reject for reject in self.rejects if first <= reject.position < end]
            yield part

    def without(self, refused: Mapping[int, Fault]) -> "Batch":
        """The batch with these rows moved to its rejects."""
        if not refused:
            return self
        batch = self.take(np.delete(np.arange(len(self.rows)), list(refused)))
        batch.rejects = self.rejects_with(refused)
        return batch

    def rejects_with(self, refused: Mapping[int, Fault]) -> list[Reject]:
        more = [Reject(int(self.positions[row]), *refusal) for row, refusal in refused.items()]
        return sorted([*self.rejects, *more], key=lambda reject: reject.position)


def picked(column: Any, indices: Ints) -> Any:
    """Some of a column's entries, given in ascending order."""
    if column is None or len(indices) == len(column):
        return column
    return (
        list(map(column.__getitem__, indices.tolist()))
        if isinstance(column, list | tuple | range)
        else column[indices]
    )
