"""Stops a stream whose every record is rejected, before all of it drains into dead letters."""

from collections.abc import Sequence
from dataclasses import dataclass

from stream_gnb.errors import StreamGNBError, printable
from stream_gnb.formats.records import Reject
from stream_gnb.model import Ints
from stream_gnb.stream.outcome import Outcome

PATIENCE = 1_000


class WrongMapping(StreamGNBError):
    """The settings do not fit the records, and to go on would lose them or their labels."""


@dataclass
class MappingCheck:
    accepted: int = 0
    rejected: int = 0
    place: str = "offset"  # What a position is called.

    def observe(self, outcome: Outcome) -> None:
        self.count(outcome.rejects, outcome.positions, outcome.counts.accepted)

    def count(self, rejects: Sequence[Reject], positions: Ints, accepted: int) -> None:
        """`positions` are those of the predictions."""
        # Only the rejects ahead of the first prediction count, so that batch size changes nothing.
        first = positions[0] if len(positions) else None
        leading = [reject for reject in rejects if first is None or reject.position < first]
        waiting_only = accepted and first is None
        if not (self.accepted or waiting_only) and leading and self.rejected + len(leading) >= PATIENCE:
            raise all_rejected(leading[0], self.place)
        self.accepted += accepted
        self.rejected += len(rejects)


def all_rejected(example: Reject, place: str = "offset") -> WrongMapping:
    start = (example.value or b"")[:300]
    is_text = start and b"\0" not in start  # A registry's framing begins with a zero byte.
    shown = f", {printable(start.decode(errors='replace'))}" if is_text else ""
    return WrongMapping(
        f"The first {PATIENCE:,} records were all rejected, so the mapping is probably wrong. "
        f"Once it is mended they will be processed. "
        f"Here is the one at {place} {example.position}{shown}: {example.reason}"
    )
