"""What goes into the `Processor`, and what comes out. A bad record is a value here, not an exception."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_gnb.model import Floats, Ints, Predictions, Refusal, Rows


class Reject(NamedTuple):
    position: int  # The line or the offset.
    kind: str  # One of a few fixed words, fit for a metric's label.
    reason: str
    key: bytes | None = None
    value: bytes | None = None
    from_label_topic: bool = False


class Records(NamedTuple):
    """JSON records as they were read. A value of None is a tombstone."""

    values: Sequence[bytes | None]
    positions: Sequence[int] | Ints
    keys: Sequence[bytes | None] | None = None
    times: Sequence[float] | Floats | None = None  # In seconds.
    from_label_topic: Sequence[bool] | None = None

    def reject(self, index: int, refusal: Refusal) -> Reject:
        return Reject(
            int(self.positions[index]),
            *refusal,
            key=None if self.keys is None else self.keys[index],
            value=self.values[index],
            from_label_topic=self.from_label_topic is not None and self.from_label_topic[index],
        )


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

    def without(self, refused: Mapping[int, Refusal]) -> "Batch":
        """The batch with these rows moved to its rejects."""
        if not refused:
            return self
        batch = self.take(np.delete(np.arange(len(self.rows)), list(refused)))
        batch.rejects = self.rejects_with(refused)
        return batch

    def rejects_with(self, refused: Mapping[int, Refusal]) -> list[Reject]:
        more = [Reject(int(self.positions[row]), *refusal) for row, refusal in refused.items()]
        return sorted([*self.rejects, *more], key=lambda reject: reject.position)


class Counts(msgspec.Struct):
    accepted: int = 0  # Records that were neither rejected nor tombstones.
    predicted: int = 0
    learned: int = 0
    scored: int = 0  # Published predictions whose label is known,
    correct: int = 0  # and those of them that were right.
    tombstones: int = 0
    defaulted: int = 0  # Events whose label did not come in time, learned as the default class,
    expired: int = 0  # or dropped for want of one.
    evicted: int = 0  # Waiting rows dropped at a cap.
    orphans: int = 0  # Labels whose event did not come in time.

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(int.__add__, msgspec.structs.astuple(self), msgspec.structs.astuple(other)))


@dataclass(slots=True)
class Outcome:
    """All but `rejects` and `counts` have one entry per prediction."""

    predictions: Predictions
    ids: Sequence[Any] | None
    positions: Ints
    keys: Sequence[bytes | None]
    reasons: list[dict[str, float]] | None  # The features that weighed most, with their log-odds.
    rejects: list[Reject]
    counts: Counts


def picked(column: Any, indices: Ints) -> Any:
    """Some of a column's entries, given in ascending order."""
    if column is None or len(indices) == len(column):
        return column
    return (
        list(map(column.__getitem__, indices.tolist()))
        if isinstance(column, list | tuple | range)
        else column[indices]
    )
