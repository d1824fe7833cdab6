"""One input partition's work: from its records to the predictions and state of its next commit."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from stream_gnb.formats.table import Table
from stream_gnb.kafka import pacing
from stream_gnb.kafka.clients.port import Fetched, Outgoing, Partition, Topic
from stream_gnb.kafka.decoder import Decoder
from stream_gnb.kafka.inbox import Inbox
from stream_gnb.kafka.merged_model import MergedModel
from stream_gnb.kafka.state.encoding import corrupt, decode, decode_scorecard, decode_watch
from stream_gnb.kafka.state.entries import Manifest, Progress, Snapshot, home
from stream_gnb.kafka.state.writer import StateWriter
from stream_gnb.kafka.worker_settings import WorkerSettings
from stream_gnb.plan import Batch, BatchReader, Plan
from stream_gnb.stream import (
    JoinState,
    LabelJoin,
    Outcome,
    dead_letter_key,
    encode_dead_letter,
    encode_predictions,
)
from stream_gnb.stream.scorecard import LiveScorecard


class NeedsPlan(Exception):
    """A task has met its first readable record, and the group has no plan yet. It must not be committed."""


class TaskContext(NamedTuple):
    """What all the tasks of one assignment share."""

    settings: WorkerSettings
    topics: Mapping[str, Topic]
    manifest: Manifest
    plan: Plan
    model: MergedModel
    decoder: Decoder


class Task:
    """It lives for one assignment, and is dropped with all that it has not committed."""

    def __init__(self, context: TaskContext, inbox: Inbox, saved: Snapshot, chunks: dict[int, bytes]) -> None:
        settings, topics, manifest, plan, model, _ = self._context = context
        kafka, progress = settings.kafka, saved.progress
        self.number = number = inbox.readers[0].partition.number
        self.inbox = inbox
        self.changed = True
        self.outcomes: list[Outcome] = []  # Since the last commit,
        self.outputs: list[Outgoing] = []  # the same as records,
        self.output_bytes = 0  # and their size.
        self._saved, self._counts, self._rejected = progress, progress.counts, progress.rejected
        self._partitions = topics[kafka.input_topic].partitions
        state_partition = Partition(kafka.state_topic_name, home(number, manifest.state_partitions))
        self._writer = StateWriter(state_partition, number, chunks, len(model.owned), self._partitions)
        self.join = self._restored_join(progress.join, chunks)
        self.watch = decode_watch(number, progress.watch or model.first_watch)
        self._scorecard = decode_scorecard(number, saved.scorecard) if saved.scorecard else LiveScorecard()
        self._batches = BatchReader(plan, settings.mapping.keep, settings.mapping.keep_header)
        self.processor = settings.processor(model.current, plan)
        self._must_write_shard = False
        # An adaptive shard remembers its predictions. Losing that in a crash breaks no promise.
        self._has_unsaved_memories = False

    @property
    def offsets(self) -> dict[Partition, int]:
        return {reader.partition: reader.cursor.next for reader in self.inbox.readers}

    @property
    def is_expiring(self) -> bool:
        return self.join is not None and self.join.is_overdue

    @property
    def commit_bytes(self) -> int:
        return self._pace.cost + self.output_bytes

    @property
    def due_at(self) -> float:
        """When this task should next be committed, on the monotonic clock."""
        if not self.changed:
            return self._writer.share_due_at
        is_full = sum(len(part.values) for part in self.outputs) >= pacing.MOST_HELD_RECORDS
        return -math.inf if is_full else self._pace.due_at

    def can_gather(self, poll_records: int) -> bool:
        """Whether its batch is small, and more records for it are on the broker."""
        readers = self.inbox.readers
        return (
            any(reader.is_in_backlog for reader in readers)
            and not self.is_expiring
            and self.inbox.held < poll_records
            and sum(reader.held * reader.record_bytes for reader in readers) < pacing.GATHERED_BYTES
        )

    def add(self, fetched: Fetched) -> None:
        reader = next(reader for reader in self.inbox.readers if reader.partition == fetched.partition)
        before = reader.cursor
        reader.add(fetched)
        self.changed |= reader.cursor != before  # Past a marker, even if no record came.

    def process(self, now: float) -> Outcome | None:
        """Predict and learn from the records that are ready, and hold the results for the next commit."""
        context, join = self._context, self.join
        shard = context.model.shards[self.number]
        if join is not None and join.is_overdue:
            self.processor.model = context.model.current
            return self._hold(self.processor.expire(join, shard=shard))
        if (taken := self.inbox.take(now)) is None:
            return None
        records, timing = taken
        batch = context.decoder.read(records, context.manifest, self._batch)
        self.processor.model = context.model.current
        return self._hold(
            self.processor.process(batch, join=join, shard=shard, timing=timing, watch=self.watch)
        )

    def take_state(self, now: float) -> list[Outgoing]:
        """The state records of the next commit. The shard is among them only if it has changed."""
        chunks = list(self._take_new_chunks())
        is_paid_for = now >= self._writer.snapshots.due_at
        with_shard = self._must_write_shard or (self._has_unsaved_memories and is_paid_for)
        self._saved = self._progress(with_shard)
        self.changed = self._must_write_shard = False
        self._has_unsaved_memories &= not with_shard
        return self._writer.records(self._snapshot() if with_shard else self._saved, chunks, now)

    def save_all(self) -> None:
        """Put the shard in the next commit, changed or not."""
        self._must_write_shard = True

    def close(self) -> bool:
        """Put all that is unsaved in the next commit. Returns whether there is any."""
        self._must_write_shard |= self._has_unsaved_memories
        return self.changed or self._must_write_shard

    def clear_outputs(self) -> None:
        self.outcomes, self.outputs, self.output_bytes = [], [], 0

    @property
    def _pace(self) -> pacing.Pace:
        return self._writer.snapshots if self._must_write_shard else self._writer.progress

    def _batch(self, table: Table) -> Batch:
        # What no plan could read need not wait for one.
        if self._context.manifest.awaits_plan and table.readable().any():
            raise NeedsPlan
        return self._batches.read(table)

    def _hold(self, outcome: Outcome) -> Outcome:
        settings, counts = self._context.settings, outcome.counts
        kafka, sources = settings.kafka, list(self.offsets)
        predictions = encode_predictions(outcome, kafka.input_topic, self.number, kafka.group_id)
        self._send(kafka.output_topic, outcome.keys, predictions)
        if rejects := [reject._replace(reason=settings.reword(reject.reason)) for reject in outcome.rejects]:
            letters = [encode_dead_letter(r, *sources[-1 if r.from_label_topic else 0]) for r in rejects]
            self._send(kafka.dead_letter_topic_name, list(map(dead_letter_key, rejects)), letters)
        for scored in outcome.scored:
            self._scorecard.record(scored)
        self.outcomes.append(outcome)
        self._counts += counts
        self._rejected += len(rejects)
        self.changed = True
        self._must_write_shard |= bool(counts.learned or counts.scored)
        self._has_unsaved_memories |= bool(counts.predicted and self.processor.model.adaptive)
        return outcome

    def _send(self, topic: str, keys: Sequence[bytes | None], values: list[bytes]) -> None:
        # The input's partition number keeps a key's records in order, and saves hashing each key.
        partition = self.number % self._context.topics[topic].partitions
        self.outputs.append(Outgoing(topic, partition, keys, values))
        size = sum(map(len, values))
        self.output_bytes += size
        self._writer.earn(size)

    def _take_new_chunks(self) -> Iterator[tuple[int, bytes]]:
        if self.join is not None:
            first = self.join.next_chunk
            yield from enumerate(self.join.take_changes(), first)

    def _progress(self, with_shard: bool) -> Progress:
        saved, (events, *labels) = self._saved, self.inbox.readers
        return Progress(
            sequence=saved.sequence + 1,
            snapshot_sequence=saved.sequence + 1 if with_shard else saved.snapshot_sequence,
            epoch=self._context.manifest.epoch,
            input_partitions=self._partitions,
            counts=self._counts,
            rejected=self._rejected,
            events=events.cursor,
            event_clock=events.clock,
            # In a rolling deploy, a worker without the label topic may follow one that has it.
            labels=labels[0].cursor if labels else saved.labels,
            label_clock=labels[0].clock if labels else saved.label_clock,
            join=None if self.join is None else self.join.state,
            watch=self.watch.to_bytes(),
        )

    def _snapshot(self) -> Snapshot:
        context = self._context
        return Snapshot(
            progress=self._saved,
            resets=context.manifest.resets,
            shard=context.model.shards[self.number].to_bytes() if self._counts.accepted else None,
            scorecard=self._scorecard.to_bytes(),
        )

    def _restored_join(self, saved: JoinState | None, chunks: dict[int, bytes]) -> LabelJoin | None:
        settings, place = self._context.settings, (self.number, self._partitions)
        if not settings.joins_labels:
            return None
        if saved is None:
            return LabelJoin(settings.late_labels, *place)
        return LabelJoin.restore(
            settings.late_labels, saved, _live_chunks(self.number, saved, chunks), *place
        )


def _live_chunks(number: int, saved: JoinState, chunks: dict[int, bytes]) -> Iterator[bytes]:
    """Each is let go of as it is read, so that the waiting rows are never in memory twice."""
    for chunk in range(saved.first_live_chunk, saved.next_chunk):
        name = f"journal/{number}/{chunk}"
        if chunk not in chunks:
            raise corrupt(name, "is missing")
        yield decode(name, chunks.pop(chunk), bytes)
