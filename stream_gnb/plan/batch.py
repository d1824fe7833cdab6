"""Records once a plan has read them: what files and topics both hand to the stream."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_gnb.errors import Fault
from stream_gnb.formats.records import Records, Reject
from stream_gnb.model import Ints, Rows


@dataclass(slots=True)
class Batch:
    """Every record has one entry in each column, whether it is good or bad."""

    rows: Rows  # Dense unless most values are absent. Labels and categories are as they were spelt.
    positions: Ints  # Lines or offsets.
    kinds: NDArray[np.int8]  # Of `formats.kinds.Kind`.
    faults: dict[int, Fault] = field(default_factory=dict)  # By index: the records to reject.
    ids: Sequence[Any] | None = None  # A late label has its event's.
    kept: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # Copied to the predictions, by path.
    unused: Mapping[str, int] = field(default_factory=dict)  # How often each unplanned, unused field came.
    records: Records | None = None  # The keys and bytes, where the source has them.

    def __len__(self) -> int:
        return len(self.positions)

    def reject(self, index: int, fault: Fault) -> Reject:
        if self.records is None:
            return Reject(int(self.positions[index]), *fault)
        return self.records.reject(index, fault)
