"""Records as they were read from a topic or a file, and as they are given back when they cannot be used."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_gnb.errors import Fault


class Reject(NamedTuple):
    position: int  # The line or the offset.
    kind: str
    reason: str
    key: bytes | None = None
    value: bytes | None = None
    from_label_topic: bool = False
    headers: dict[str, bytes] | None = None  # Those that were read, and so are needed to read it again.


class Records(NamedTuple):
    """A value of None is a tombstone."""

    values: Sequence[bytes | None]
    positions: Sequence[int] | NDArray[np.int64]
    keys: Sequence[bytes | None] | None = None
    times: Sequence[float] | NDArray[np.float64] | None = None  # In seconds, as stamped; NaN for no stamp.
    from_label_topic: Sequence[bool] | None = None
    headers: Mapping[str, Sequence[bytes | None]] | None = None  # Only those that were asked for, by name.

    def reject(self, index: int, fault: Fault) -> Reject:
        headers = {name: value for name, column in (self.headers or {}).items() if (value := column[index])}
        return Reject(
            int(self.positions[index]),
            *fault,
            key=None if self.keys is None else self.keys[index],
            value=self.values[index],
            from_label_topic=self.from_label_topic is not None and self.from_label_topic[index],
            headers=headers or None,
        )
