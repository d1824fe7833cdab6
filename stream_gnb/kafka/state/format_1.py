"""The one entry that format 1 laid out otherwise. Its manifest reads as a format 2 one with no plan."""

import msgspec

from stream_gnb.kafka.state import entries
from stream_gnb.kafka.state.entries import Cursor, Natural
from stream_gnb.stream.outcome import Counts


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
        join = self.journal
        progress = entries.Progress(
            sequence=self.sequence,
            snapshot_sequence=self.sequence,
            epoch=self.epoch,
            input_partitions=join.input_partitions if join else 0,
            counts=Counts(accepted=self.accepted),
            rejected=self.rejected,
            events=self.events,
            labels=self.labels,
            join=entries.JoinState(join.first_live_chunk, join.next_chunk, join.clock, join.waiting)
            if join
            else None,
        )
        return entries.Snapshot(progress=progress, resets=0, shard=self.shard if self.accepted else None)
