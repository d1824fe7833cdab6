"""What comes of a batch. A bad record is a value here, not an exception."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.records import Reject
from stream_gnb.model import Bools, Coded, Ints, Predictions
from stream_gnb.plan.batch import Batch
from stream_gnb.stream.scorecard import Scored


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
    skipped: int = 0  # Deletes, updates that bring no label, and repeats of a waiting event.
    left_out: int = 0  # Values that were not learned, because their names would pass a limit.

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(int.__add__, msgspec.structs.astuple(self), msgspec.structs.astuple(other)))


@dataclass(slots=True)
class Outcome:
    """`predictions`, `ids`, `positions`, `keys` and each column of `kept` have one entry per prediction."""

    predictions: Predictions
    ids: Sequence[Any] | None
    positions: Ints
    keys: Sequence[bytes | None]
    rejects: list[Reject]
    counts: Counts
    kept: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    scored: list[Scored] = field(default_factory=list)  # The predictions whose labels became known.
    unused: Mapping[str, int] = field(default_factory=dict)  # As in the batch.

    @classmethod
    def of(cls, batch: Batch, predicted: Ints, predictions: Predictions, labels: Coded | None) -> "Outcome":
        """`predictions` are for the records at the indices `predicted`. `labels` has one for each record."""
        kinds = np.delete(batch.kinds, list(batch.faults)) if batch.faults else batch.kinds
        tombstones = int(np.count_nonzero(kinds == Kind.TOMBSTONE))
        counts = Counts(
            accepted=len(kinds) - tombstones,
            predicted=len(predicted),
            tombstones=tombstones,
            skipped=int(np.count_nonzero(kinds == Kind.SKIPPED)),
            left_out=predictions.left_out,
        )
        keys = batch.records.keys if batch.records else None
        outcome = cls(
            predictions,
            picked(batch.ids, predicted),
            picked(batch.positions, predicted),
            [None] * len(predicted) if keys is None else picked(keys, predicted),
            [batch.reject(index, batch.faults[index]) for index in sorted(batch.faults)],
            counts,
            {path: picked(column, predicted) for path, column in batch.kept.items()},
            unused=batch.unused,
        )
        if labels is not None:
            own = Coded(labels.values, picked(labels.codes, predicted))
            outcome.score(Scored(predictions.classes, predictions.probabilities, predictions.best, own))
        return outcome

    def score(self, scored: Scored, has_probabilities: Bools | None = None) -> None:
        """Count these predictions against their labels. A scorecard can use only those with probabilities."""
        counted = (scored.labels.codes >= 0) & (scored.predicted >= 0)
        if not counted.any():
            return
        place = {label: index for index, label in enumerate(scored.classes)}
        actual = scored.labels.through([place.get(label, -1) for label in scored.labels.values])
        self.counts.scored += int(np.count_nonzero(counted))
        self.counts.correct += int(np.count_nonzero(counted & (actual == scored.predicted)))
        if has_probabilities is not None:
            scored = scored._replace(labels=only(scored.labels, has_probabilities))
        self.scored.append(scored)


def only(labels: Coded, kept: Bools) -> Coded:
    """The other rows' labels become missing."""
    return Coded(labels.values, np.where(kept, labels.codes, -1))


def picked(column: Any, indices: Ints) -> Any:
    """Some of a column's entries, given in ascending order."""
    if column is None or len(indices) == len(column):
        return column
    if isinstance(column, Sequence):
        return list(map(column.__getitem__, indices.tolist()))
    return column[indices]
