"""One input partition's work: from its records to the predictions and state of its next commit. No I/O."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from stream_gnb.events import LabelJoin, Outcome, Processor, encode_dead_letter, encode_predictions
from stream_gnb.kafka import pacing
from stream_gnb.kafka.clients.port import Fetched, Outgoing, Partition, Topic
from stream_gnb.kafka.inbox import Side, take_records
from stream_gnb.kafka.merged_model import MergedModel
from stream_gnb.kafka.state.encoding import corrupt, decode
from stream_gnb.kafka.state.entries import JoinState, Manifest, Progress, Snapshot, home
from stream_gnb.kafka.state.writer import StateWriter
from stream_gnb.kafka.worker_settings import WorkerSettings

# A dead letter keeps its record's key unless that could make it too large to send.
_LONGEST_KEY = 10_000


class TaskContext(NamedTuple):
    """What all the tasks of one assignment share."""

    settings: WorkerSettings
    topics: Mapping[str, Topic]
    manifest: Manifest
    model: MergedModel


class Task:
    """It lives for one assignment, and is dropped with all that it has not committed."""

    def __init__(
        self, context: TaskContext, sides: list[Side], saved: Progress, chunks: dict[int, bytes]
    ) -> None:
        settings, topics, manifest, model = self._context = context
        self.number = number = sides[0].partition.number
        self.sides = sides
        self.counts, self.rejected = saved.counts, saved.rejected  # Since the group began.
        self.changed = True
        self.outcomes: list[Outcome] = []  # Since the last commit,
        self.outputs: list[Outgoing] = []  # and the same as records.
        self.output_bytes = 0  # Since this task was made.
        self._saved = saved
        self._partitions = topics[settings.kafka.input_topic].partitions
        state_partition = Partition(settings.kafka.state_topic_name, home(number, manifest.state_partitions))
        self._writer = StateWriter(state_partition, number, chunks, len(model.owned), self._partitions)
        self.join = _restore_join(settings, number, saved.join, chunks)
        self.processor = Processor(model.current, settings.mapping, reasons=settings.reasons)
        # The first commit writes the shard, so as to share what the last owner had not.
        self._must_write_shard = True
        # An adaptive shard remembers its predictions. Losing that in a crash breaks no promise.
        self._has_unsaved_memories = False

    @property
    def offsets(self) -> dict[Partition, int]:
        return {side.partition: side.cursor.next for side in self.sides}

    @property
    def state_size(self) -> int:
        return self._pace.cost

    @property
    def due_at(self) -> float:
        """When this task should next be committed, on the monotonic clock."""
        if not self.changed:
            return self._writer.share_due_at
        is_full = sum(len(part.values) for part in self.outputs) >= pacing.MOST_HELD_RECORDS
        return -math.inf if is_full else self._pace.due_at

    def add(self, fetched: Fetched) -> None:
        side = self.sides[0 if fetched.partition == self.sides[0].partition else 1]
        before = side.cursor
        side.add(fetched)
        self.changed |= side.cursor != before  # Past a marker, even if no record came.

    def process(self) -> Outcome | None:
        """Predict and learn from the records that are ready, and hold the results for the next commit."""
        if not any(side.offsets for side in self.sides):
            return None
        records = take_records(*self.sides)
        if not records.values:
            return None
        model = self._context.model
        self.processor.model = model.current
        outcome = self.processor.process_records(records, join=self.join, shard=model.shards[self.number])
        self._hold(outcome)
        return outcome

    def take_state(self, now: float) -> list[Outgoing]:
        """The state records of the next commit. The shard is among them only if it has changed."""
        chunks = list(self._take_new_chunks())
        is_paid_for = now >= self._writer.snapshots.due_at
        with_shard = self._must_write_shard or (self._has_unsaved_memories and is_paid_for)
        self._saved = self._progress(with_shard)
        self.changed = self._must_write_shard = False
        self._has_unsaved_memories &= not with_shard
        return self._writer.records(self._snapshot() if with_shard else self._saved, chunks, now)

    def close(self) -> bool:
        """Put all that is unsaved in the next commit. Returns whether there is any."""
        self._must_write_shard |= self._has_unsaved_memories
        return self.changed or self._must_write_shard

    def clear_outputs(self) -> None:
        self.outcomes, self.outputs = [], []

    @property
    def _pace(self) -> pacing.Pace:
        return self._writer.snapshots if self._must_write_shard else self._writer.progress

    def _hold(self, outcome: Outcome) -> None:
        kafka, counts = self._context.settings.kafka, outcome.counts
        self._send(
            kafka.output_topic, outcome.keys, encode_predictions(outcome, kafka.input_topic, self.number)
        )
        if rejects := outcome.rejects:
            keys = [r.key if r.key and len(r.key) <= _LONGEST_KEY else None for r in rejects]
            sources = [side.partition for side in self.sides]
            letters = [encode_dead_letter(r, *sources[-1 if r.from_label_topic else 0]) for r in rejects]
            self._send(kafka.dead_letter_topic_name, keys, letters)
        self.outcomes.append(outcome)
        self.counts += counts
        self.rejected += len(rejects)
        self.changed = True
        self._must_write_shard |= bool(counts.learned or counts.scored)
        self._has_unsaved_memories |= bool(counts.predicted and self.processor.model.adaptive)

    def _send(self, topic: str, keys: Sequence[bytes | None], values: list[bytes]) -> None:
        # The input's partition number keeps a key's records in order, and saves hashing each key.
        self.outputs.append(
            Outgoing(topic, self.number % self._context.topics[topic].partitions, keys, values)
        )
        size = sum(map(len, values))
        self.output_bytes += size
        self._writer.earn(size)

    def _take_new_chunks(self) -> Iterator[tuple[int, bytes]]:
        if self.join is not None:
            first = self.join.next_chunk
            yield from enumerate(self.join.take_changes(), first)

    def _progress(self, with_shard: bool) -> Progress:
        saved, join = self._saved, self.join
        return Progress(
            sequence=saved.sequence + 1,
            snapshot_sequence=saved.sequence + 1 if with_shard else saved.snapshot_sequence,
            epoch=self._context.manifest.epoch,
            input_partitions=self._partitions,
            counts=self.counts,
            rejected=self.rejected,
            events=self.sides[0].cursor,
            # In a rolling deploy, a worker without the label topic may follow one that has it.
            labels=self.sides[1].cursor if len(self.sides) > 1 else saved.labels,
            join=None
            if join is None
            else JoinState(join.first_live_chunk, join.next_chunk, join.clock, join.waiting),
        )

    def _snapshot(self) -> Snapshot:
        shard = self._context.model.shards[self.number]
        return Snapshot(
            progress=self._saved,
            resets=self._context.manifest.resets,
            shard=shard.to_bytes() if self.counts.accepted else None,
        )


def _restore_join(
    settings: WorkerSettings, number: int, saved: JoinState | None, chunks: dict[int, bytes]
) -> LabelJoin | None:
    if not settings.joins_labels:
        return None
    if saved is None:
        return LabelJoin(settings.late_labels)
    live = list(_live_chunks(number, saved, chunks))
    return LabelJoin.restore(settings.late_labels, saved.first_live_chunk, live, saved.clock)


def _live_chunks(number: int, saved: JoinState, chunks: dict[int, bytes]) -> Iterator[bytes]:
    """Each is let go of as it is read, so that the waiting rows are never in memory twice."""
    for chunk in range(saved.first_live_chunk, saved.next_chunk):
        name = f"journal/{number}/{chunk}"
        if chunk not in chunks:
            raise corrupt(name, "is missing")
        yield decode(name, chunks.pop(chunk), bytes)
