"""The one entry that format 1 laid out otherwise. Its manifest reads as a format 2 one with no plan."""

import msgspec

from stream_gnb.kafka.state import entries
from stream_gnb.kafka.state.entries import Cursor, Natural
from stream_gnb.model import StreamingGNB
from stream_gnb.stream import Counts, JoinState


class _Join(msgspec.Struct):
    input_partitions: Natural
    first_live_chunk: Natural
    next_chunk: Natural
    clock: float
    waiting: Natural


class Snapshot(msgspec.Struct):
    sequence: Natural
    epoch: Natural
    accepted: Natural
    rejected: Natural
    events: Cursor
    labels: Cursor | None
    journal: _Join | None
    shard: bytes

    def upgraded(self) -> entries.Snapshot:
        progress = entries.Progress(
            sequence=self.sequence,
            snapshot_sequence=self.sequence,
            epoch=self.epoch,
            input_partitions=self.journal.input_partitions if self.journal else 0,
            counts=Counts(accepted=self.accepted),
            rejected=self.rejected,
            events=self.events,
            labels=self.labels,
            join=self._join_state(),
        )
        return entries.Snapshot(progress=progress, resets=0, shard=self.shard if self.accepted else None)

    def _join_state(self) -> JoinState | None:
        if (join := self.journal) is None:
            return None
        categorical = StreamingGNB.from_bytes(self.shard).categorical
        return JoinState.of_format_1(
            join.first_live_chunk, join.next_chunk, join.clock, join.waiting, categorical
        )
