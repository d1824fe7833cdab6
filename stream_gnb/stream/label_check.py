"""Whether labels find their events. If they do not, every event would be learned as the default class.

Until labels have been seen to come in time, a wait does not end while there are records left to read: the
labels may have been published in bulk, after all their events. When a wait must end after all, and labels
have come but missed their events, the stream stops.
"""

import zlib
from collections.abc import Callable

import msgspec

from stream_gnb.errors import quoted
from stream_gnb.stream.mapping_check import WrongMapping

ENOUGH_IN_TIME = 10  # Labels that found their events in time, to pass the check.
ENOUGH_TO_JUDGE = 30  # Events, and labels.
ENOUGH_MISPLACED = 10
# It is this low because the first labels may be for events from before the stream began.
NEARLY_NONE = 0.02

_REMEDY = "No more is learned as `label_default`. Mend it and start a new group, or remove `label_default`."


def _murmur2(key: bytes) -> int:
    from kafka.partitioner import murmur2  # Slow to import, and of no use to a file.

    return int(murmur2(key)) & 0x7FFFFFFF


# How producers choose a key's partition: Java's way, and librdkafka's.
_HASHES: dict[str, Callable[[bytes], int]] = {"murmur2": _murmur2, "crc32": zlib.crc32}


class LabelCheck(msgspec.Struct, omit_defaults=True):
    """One partition's evidence, which is gathered until it has passed. This is a stored format."""

    has_passed: bool = False
    events: int = 0  # That began to wait,
    labelled_events: int = 0  # and that brought their own labels.
    in_time: int = 0  # Labels that found their events within the wait,
    overdue: int = 0  # or after it,
    missed: int = 0  # or not at all, or could not be read.
    misplaced: int = 0  # Those of the missed whose events would be on another partition.
    example: str = ""  # Of a miss.
    unused_hashes: set[str] = set()  # They would have put one of the first events on another partition.

    def note_event(self, id: str, partition: int, partitions: int) -> None:
        self.events += 1
        if self.events <= ENOUGH_TO_JUDGE and partitions > 1:
            key = id.encode(errors="replace")
            self.unused_hashes |= {name for name in _HASHES if _HASHES[name](key) % partitions != partition}

    def note_match(self, in_time: bool) -> None:
        self.in_time += in_time
        self.overdue += not in_time

    def note_unreadable(self, reason: str) -> None:
        if self.events:
            self.missed += 1
            self.example = f"One was rejected: {reason}"

    def note_miss(self, id: str, partition: int, partitions: int) -> None:
        if not self.events:  # It is older than any event.
            return
        self.missed += 1
        self.example = f"One is for the id {quoted(id)}."
        hashes = [_HASHES[name] for name in _HASHES if name not in self.unused_hashes]
        if hashes and partitions > 1:
            key = id.encode(errors="replace")
            self.misplaced += all(hash(key) % partitions != partition for hash in hashes)

    def passes(self) -> bool:
        self.has_passed = self.has_passed or (
            self.in_time >= max(ENOUGH_IN_TIME, self.overdue)
            and self.events >= ENOUGH_TO_JUDGE
            and not self._nearly_none_match
            and not self._many_are_misplaced
        )
        return self.has_passed

    def check_before_default(self, more_to_read: bool) -> None:
        """Raises `WrongMapping` if the events whose wait is over may well have labels of their own."""
        matched = self.in_time + self.overdue
        if self._nearly_none_match:
            raise WrongMapping(
                f"{matched + self.missed:,} labels came, and {matched:,} found their events. {self.example} "
                f"Check `label`, `label_id`, the labels' keys and `label_wait_seconds`. {_REMEDY}"
            )
        if self._many_are_misplaced and self.misplaced >= ENOUGH_MISPLACED:
            raise WrongMapping(
                f"{self.misplaced:,} of {matched + self.missed:,} labels are on another partition than their "
                "events. Key both by the event's id, with the same hash: librdkafka needs "
                f"partitioner=murmur2_random to agree with Java. {_REMEDY}"
            )
        if more_to_read and not (matched or self.labelled_events):
            raise WrongMapping(
                f"The cap on waiting rows was reached, and none of {self.events:,} events has had its label. "
                "If the labels were published later in bulk, raise `max_waiting` and "
                "`max_waiting_megabytes`. If there are none, remove `label_default`."
            )

    @property
    def do_most_events_bring_labels(self) -> bool:
        return not self.has_passed and self.labelled_events > max(self.events, ENOUGH_TO_JUDGE)

    @property
    def _nearly_none_match(self) -> bool:
        matched = self.in_time + self.overdue
        chances = min(self.events, matched + self.missed)
        return chances >= ENOUGH_TO_JUDGE and matched < NEARLY_NONE * chances

    @property
    def _many_are_misplaced(self) -> bool:
        """With the wrong hash at least half are. Early labels, which count as missed, are not."""
        is_keyed_by_id = self.events >= ENOUGH_TO_JUDGE and len(self.unused_hashes) < len(_HASHES)
        return is_keyed_by_id and self.misplaced > (self.in_time + self.overdue + self.missed) / 5
