"""One input partition's work: its shard, its waiting rows, and what it has yet to commit. No I/O."""

import math
from collections.abc import Sequence
from itertools import takewhile

from stream_gnb.events import (
    Counts,
    LabelJoin,
    Outcome,
    Reject,
    encode_dead_letter,
    encode_predictions,
)
from stream_gnb.kafka import pacing, state
from stream_gnb.kafka.clients.port import Fetched, Outgoing, Partition, Topic
from stream_gnb.kafka.inbox import Side
from stream_gnb.kafka.job import Job
from stream_gnb.kafka.state import Journal, Manifest, Snapshot
from stream_gnb.model import StreamingGNB

# A dead letter keeps its record's key unless that could make it too large to send.
_LONGEST_KEY = 10_000


class Task:
    def __init__(
        self,
        job: Job,
        topics: dict[str, Topic],
        manifest: Manifest,
        sides: list[Side],
        snapshot: Snapshot | None,
        journal: dict[int, bytes],
        siblings: int,
    ) -> None:
        self.number = sides[0].partition.number
        self.sides = sides
        self.accepted = snapshot.accepted if snapshot else 0
        self.rejected = snapshot.rejected if snapshot else 0
        self.shard = (
            state.decode_model(f"snapshot/{self.number}", snapshot.shard)
            if snapshot and snapshot.accepted
            else StreamingGNB.from_settings(job.base.settings)
        )
        self.join = _restore_join(job, self.number, snapshot.journal if snapshot else None, journal)
        self.size = len(snapshot.shard) if snapshot else 0  # Of the last snapshot.
        self.changed = True
        self.outputs: list[Outgoing] = []
        self.counts = Counts()
        self.rejects: list[Reject] = []
        self._settings = job.settings
        self._topics = topics
        self._manifest = manifest
        self._sequence = snapshot.sequence if snapshot else 0
        self._chunk_sizes = {chunk: len(data) for chunk, data in sorted(journal.items())}
        self._unshared = True
        self._input_partitions = topics[job.settings.input_topic].partitions
        self._writing = pacing.Pace(pacing.WRITE_ALLOWANCE / siblings)
        self._sharing = pacing.Pace(pacing.SHARE_ALLOWANCE, pacing.SHARE_INTERVAL_SECONDS)

    @property
    def offsets(self) -> dict[Partition, int]:
        return {side.partition: side.cursor.next for side in self.sides}

    @property
    def due_at(self) -> float:
        """When this task should next be committed, on the monotonic clock."""
        if self.changed:
            is_full = self.counts.predicted + len(self.rejects) >= pacing.MOST_HELD_RECORDS
            return self._writing.due_at(0 if is_full else self.size)
        return self._share_due_at if self._unshared else math.inf

    @property
    def _share_due_at(self) -> float:
        # Every worker reads a shared copy, and there are at most as many at work as partitions.
        return self._sharing.due_at(self.size * self._input_partitions)

    def add(self, fetched: Fetched) -> None:
        side = self.sides[0 if fetched.partition == self.sides[0].partition else 1]
        before = side.cursor
        side.add(fetched)
        self.changed |= side.cursor != before  # Past a marker, even if no record came.

    def add_outputs(self, outcome: Outcome) -> int:
        """Hold an outcome's predictions and dead letters for the next commit. Returns their size."""
        settings = self._settings
        predictions = encode_predictions(outcome, settings.input_topic, self.number)
        size = self._hold(settings.output_topic, outcome.keys, predictions)
        if rejects := outcome.rejects:
            keys = [r.key if r.key and len(r.key) <= _LONGEST_KEY else None for r in rejects]
            sources = [side.partition for side in self.sides]
            letters = [encode_dead_letter(r, *sources[-1 if r.from_label_topic else 0]) for r in rejects]
            size += self._hold(settings.dead_letter_topic_name, keys, letters)
        self.accepted += outcome.counts.accepted
        self.rejected += len(rejects)
        self.counts += outcome.counts
        self.rejects += rejects
        self.changed = True
        self._writing.earn(size)
        self._sharing.earn(size)
        return size

    def take_state(self, now: float) -> list[Outgoing]:
        """The state records of the next commit, in an order that leaves whole state after any prefix."""
        records = self._take_journal_chunks()
        snapshot = state.encode(self._take_snapshot())
        records |= state.pieces(f"snapshot/{self.number}", snapshot)
        records |= self._take_journal_tombstones()
        outgoing = [self._to_state(state.home(self.number, self._manifest.state_partitions), records)]
        self.size, self.changed = len(snapshot), False
        self._writing.spend(now)
        self._unshared = now < self._share_due_at
        if not self._unshared:
            self._sharing.spend(now)
            outgoing.append(
                self._to_state(state.COMMON_PARTITION, state.pieces(f"shared/{self.number}", snapshot))
            )
        return outgoing

    def clear_outputs(self) -> None:
        self.outputs, self.counts, self.rejects = [], Counts(), []

    def _hold(self, topic: str, keys: Sequence[bytes | None], values: list[bytes]) -> int:
        # The input's partition number keeps a key's records in order, and saves hashing each key.
        self.outputs.append(Outgoing(topic, self.number % self._topics[topic].partitions, keys, values))
        return sum(map(len, values))

    def _take_snapshot(self) -> Snapshot:
        self._sequence += 1
        join = self.join
        return Snapshot(
            sequence=self._sequence,
            epoch=self._manifest.epoch,
            accepted=self.accepted,
            rejected=self.rejected,
            events=self.sides[0].cursor,
            labels=self.sides[1].cursor if len(self.sides) > 1 else None,
            journal=None
            if join is None
            else Journal(
                self._input_partitions, join.first_live_chunk, join.next_chunk, join.clock, join.waiting
            ),
            shard=self.shard.to_bytes(),
        )

    def _take_journal_chunks(self) -> dict[bytes, bytes | None]:
        records: dict[bytes, bytes | None] = {}
        if self.join is not None:
            first = self.join.next_chunk
            for chunk, data in enumerate(map(state.encode, self.join.take_changes()), first):
                records |= state.pieces(f"journal/{self.number}/{chunk}", data)
                self._chunk_sizes[chunk] = len(data)
        return records

    def _take_journal_tombstones(self) -> dict[bytes, bytes | None]:
        first_live = math.inf if self.join is None else self.join.first_live_chunk
        dead = list(takewhile(lambda chunk: chunk < first_live, self._chunk_sizes))
        names = {f"journal/{self.number}/{chunk}": self._chunk_sizes.pop(chunk) for chunk in dead}
        return {key: None for name, size in names.items() for key in state.piece_keys(name, size)}

    def _to_state(self, partition: int, records: dict[bytes, bytes | None]) -> Outgoing:
        return state.outgoing(Partition(self._settings.state_topic_name, partition), records)


def _restore_join(
    job: Job, number: int, saved: Journal | None, journal: dict[int, bytes]
) -> LabelJoin | None:
    if not job.joins_labels:
        return None
    if saved is None:
        return LabelJoin(job.late_labels)
    chunks = []
    for chunk in range(saved.first_live_chunk, saved.next_chunk):
        name = f"journal/{number}/{chunk}"
        if chunk not in journal:
            raise state.corrupt(name, "is missing")
        chunks.append(state.decode(name, journal[chunk], bytes))
    return LabelJoin.restore(job.late_labels, saved.first_live_chunk, chunks, saved.clock)
