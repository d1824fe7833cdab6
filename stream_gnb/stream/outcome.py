"""What comes of a batch. A bad record is a value here, not an exception."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from stream_gnb.formats.records import Reject
from stream_gnb.model import Ints, Predictions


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
    """All but `rejects` and `counts` have one entry per prediction."""

    predictions: Predictions
    ids: Sequence[Any] | None
    positions: Ints
    keys: Sequence[bytes | None]
    rejects: list[Reject]
    counts: Counts
    kept: Mapping[str, Sequence[Any]] = field(default_factory=dict)
