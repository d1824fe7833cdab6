"""What the state topic holds.

    partition 0    manifest      the group, its plan, and the base model with the settings
                   shared/P      a recent copy of snapshot P, which every worker follows
                   replayed      how far `replay` has come, which workers pass over
    P's home       snapshot/P    input partition P's shard and scorecard, and its progress at that moment
                   progress/P    its progress alone, written by a commit that leaves the shard as it was
                   journal/P/N   chunk N of the rows that wait for a label

These are stored by field name. A new field needs a default, and a changed meaning needs a new format.
"""

from typing import Annotated

import msgspec

from stream_gnb.model import Label
from stream_gnb.plan import Plan
from stream_gnb.stream import Counts, JoinState
from stream_gnb.stream.clock import Clock

MANIFEST = "manifest"
COMMON_PARTITION = 0

Natural = Annotated[int, msgspec.Meta(ge=0)]


class StoredThreshold(msgspec.Struct, frozen=True):
    label: Label
    probability: float


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    group: str
    state_partitions: Annotated[int, msgspec.Meta(ge=1)]
    base: bytes  # The warm start, or an empty model. It is only here, so it counts once.
    fingerprint: str  # Of the settings, other than the model's, that decide whether a record is accepted.
    plan: Plan | None = None  # A group that began in format 1 has none, and reads as it did then.
    awaits_plan: bool = False  # No event has come yet to guess the plan from.
    paths: tuple[str, ...] = ()  # That the plan's settings named. Some may lie outside a change event's row.
    epoch: Natural = 0  # Counts the fresh starts of a group that had accepted nothing.
    resets: Natural = 0  # Counts the times that `reset` has replaced the model.
    shards: Natural = 0  # The most partitions that the input has had, or 0 if that is not known.
    # By topic id: the offset at which each partition began. Dead letters begin anew with each epoch.
    starts: dict[str, list[Natural]] = {}
    # As at the last start, for commands that are given only the group. Format 1 does not have them.
    input_topic: str | None = None
    label_topic: str | None = None
    dead_letter_topic: str | None = None
    threshold: StoredThreshold | None = None

    @property
    def began_without_plan(self) -> bool:
        return self.plan is None and not self.awaits_plan

    def succeeds(self, other: "Manifest") -> bool:
        """Whether tasks that work under the other must be made anew."""
        return (self.epoch, self.resets, not self.awaits_plan) > (
            other.epoch,
            other.resets,
            not other.awaits_plan,
        )

    def start(self, topic_id: str, number: int) -> int | None:
        """Where the group began in a partition, unless the partition came later."""
        offsets = self.starts.get(topic_id, [])
        return offsets[number] if number < len(offsets) else None


class Cursor(msgspec.Struct, frozen=True):
    topic_id: str
    first: Natural  # Where the group began.
    next: Natural


class Progress(msgspec.Struct, frozen=True, kw_only=True):
    """All of a partition's state that any record may change. It is small, whatever the model's size."""

    sequence: Natural  # Counts the partition's commits.
    snapshot_sequence: Natural = 0  # The commit that last wrote the shard.
    epoch: Natural = 0
    input_partitions: Natural = 0
    counts: Counts = msgspec.field(default_factory=Counts)
    rejected: Natural = 0
    events: Cursor
    event_clock: Clock | None = None
    labels: Cursor | None = None
    label_clock: Clock | None = None
    join: JoinState | None = None
    watch: bytes | None = None  # A `FeatureWatch`.


class Snapshot(msgspec.Struct, frozen=True, kw_only=True):
    progress: Progress
    resets: Natural  # The manifest's. A shard from before a reset is no part of the model.
    shard: bytes | None  # None until the partition has accepted a record.
    scorecard: bytes | None = None  # A `LiveScorecard`. Like the shard, it changes only with a label.


def home(number: int, state_partitions: int) -> int:
    """The state partition of an input partition. It avoids the one that every worker reads."""
    return 1 + number % (state_partitions - 1) if state_partitions > 1 else COMMON_PARTITION
