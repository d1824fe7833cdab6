"""From an assignment to tasks that go on exactly where the last commit ended."""

from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from stream_gnb.kafka.clients.port import Admin, Assignment, Consumer, Partition, Topic
from stream_gnb.kafka.decoder import Decoder
from stream_gnb.kafka.inbox import Inbox, TopicReader
from stream_gnb.kafka.manifests import Manifests, TryAgain
from stream_gnb.kafka.merged_model import MergedModel
from stream_gnb.kafka.resume import Extent, resume, settle
from stream_gnb.kafka.state.entries import Progress, Snapshot
from stream_gnb.kafka.state.store import Store
from stream_gnb.kafka.task import Task, TaskContext
from stream_gnb.kafka.topics import input_topics
from stream_gnb.kafka.waiting import Waiter
from stream_gnb.kafka.worker_settings import WorkerSettings
from stream_gnb.stream.clock import Clock


class Restorer(NamedTuple):
    settings: WorkerSettings
    topics: dict[str, Topic]
    admin: Admin
    consumer: Consumer
    store: Store
    manifests: Manifests
    decoder: Decoder
    waiter: Waiter

    def restore(self, assignment: Assignment, now: float) -> tuple[TaskContext, list[Task]]:
        owned = sorted({partition.number for partition in assignment.partitions})
        stay_in_group = partial(self._stay_in_group, assignment)

        # 1. Ask for the group's offsets. This waits for a last owner who sent offsets but has not
        #    committed. One who has not sent them yet is fenced, and never will commit.
        extents = self._extents(assignment.partitions)

        # 2. Only then read the state, up to all that is written by now.
        self.store.load(owned, meanwhile=stay_in_group)
        manifest = self.manifests.choose(may_write=0 in owned, meanwhile=stay_in_group)
        snapshots = self.store.snapshots()
        self._check_joins([snapshot.progress for snapshot in snapshots.values()])

        # 3. Rebuild each partition from its snapshot, and read on from the snapshot's offsets.
        model = MergedModel(manifest, snapshots, owned)
        plan = self.settings.plan_under(manifest, model.base)
        context = TaskContext(self.settings, self.topics, manifest, plan, model, self.decoder)
        tasks = []
        for number in owned:
            tasks.append(self._task(context, number, snapshots.get(number), extents, now))
            stay_in_group()
        self.consumer.read_from({p: offset for task in tasks for p, offset in task.offsets.items()})
        return context, tasks

    def _stay_in_group(self, assignment: Assignment) -> None:
        """Or a restore that outlasts the poll interval would be fenced, and start again, for ever."""
        self.consumer.poll(1, 0)
        if self.consumer.assignment is not assignment:
            raise TryAgain

    def _extents(self, partitions: frozenset[Partition]) -> dict[Partition, Extent]:
        if not partitions:
            return {}
        retry = self.waiter.retry
        committed = retry("the last owner's transaction to end", lambda: self.consumer.committed(partitions))
        first = retry("the input's offsets", lambda: self.admin.offsets(partitions, "first"))
        end = retry("the input's offsets", lambda: self.admin.offsets(partitions, "written"))
        return {p: Extent(p, self.topics[p.topic].id, first[p], end[p], committed.get(p)) for p in partitions}

    def _check_joins(self, saved: list[Progress]) -> None:
        kafka = self.settings.kafka
        partitions = self.topics[kafka.input_topic].partitions
        counts = {found.input_partitions for found in saved if found.join and found.counts.accepted}
        waiting = sum(found.join.waiting for found in saved if found.join)
        if self.settings.joins_labels and counts - {partitions}:
            settle(
                f'"{kafka.input_topic}" went from {min(counts)} to {partitions} partitions, so ids have '
                "moved and labels will miss the events that wait. Pass `resume_from=state` to accept that.",
                kafka.resume_from,
            )
        if not self.settings.joins_labels and waiting:
            settle(
                f"{waiting:,} rows wait for labels, but `label_wait_seconds` is no longer set. Set it again, "
                "or pass `resume_from=state` to drop them.",
                kafka.resume_from,
            )

    def _task(
        self,
        context: TaskContext,
        number: int,
        snapshot: Snapshot | None,
        extents: dict[Partition, Extent],
        now: float,
    ) -> Task:
        kafka, manifest = self.settings.kafka, context.manifest
        saved = snapshot.progress if snapshot else None
        starts_over = saved is not None and saved.epoch != manifest.epoch and not saved.counts.accepted
        cursors = (saved.events, saved.labels) if saved else (None, None)
        clocks = _clocks(saved, now) if saved and not starts_over else (None, None)
        readers = []
        for topic, cursor, clock in zip(input_topics(kafka), cursors, clocks, strict=False):
            extent = extents[Partition(topic, number)]
            cursor = resume(cursor, manifest.start(extent.topic_id, number), extent, kafka.resume_from)
            if starts_over:
                cursor = replace(cursor, next=max(cursor.first, extent.first))
            readers.append(TopicReader(extent.partition, cursor, extent.end, clock, self.decoder.headers))
        if snapshot is None or starts_over:
            progress = Progress(sequence=saved.sequence if saved else 0, events=readers[0].cursor)
            snapshot = Snapshot(progress=progress, resets=manifest.resets, shard=None)
        labels = readers[1] if kafka.label_topic else None
        inbox = Inbox(
            readers[0], labels, context.model.base.half_life, self.settings.late_labels.wait_seconds
        )
        return Task(context, inbox, snapshot, self.store.take_chunks(number))


def _clocks(saved: Progress, now: float) -> tuple[Clock | None, Clock | None]:
    if saved.event_clock is None and saved.join:  # Format 1 kept only the join's time.
        return Clock.at(saved.join.clock, now), None
    return saved.event_clock, saved.label_clock
