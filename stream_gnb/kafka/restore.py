"""From an assignment to tasks that go on exactly where the last commit ended."""

import logging
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from stream_gnb.kafka.clients.port import Admin, Assignment, Consumer, Partition, Topic
from stream_gnb.kafka.errors import Refusal
from stream_gnb.kafka.inbox import Side
from stream_gnb.kafka.merged_model import MergedModel
from stream_gnb.kafka.resume import Extent, resume, settle
from stream_gnb.kafka.state.encoding import corrupt
from stream_gnb.kafka.state.entries import MANIFEST, Manifest, Progress, Snapshot
from stream_gnb.kafka.state.store import Store
from stream_gnb.kafka.task import Task, TaskContext
from stream_gnb.kafka.topics import input_topics, start_offsets
from stream_gnb.kafka.waiting import Waiter
from stream_gnb.kafka.worker_settings import WorkerSettings

log = logging.getLogger(__name__)


class TryAgain(Exception):
    """The group is rebalancing, or another worker has yet to write the manifest."""


class Restorer(NamedTuple):
    settings: WorkerSettings
    topics: dict[str, Topic]
    admin: Admin
    consumer: Consumer
    store: Store
    waiter: Waiter

    def restore(self, assignment: Assignment) -> tuple[TaskContext, list[Task]]:
        owned = sorted({partition.number for partition in assignment.partitions})
        stay_in_group = partial(self._stay_in_group, assignment)

        # 1. Ask for the group's offsets. This waits for a last owner who sent offsets but has not
        #    committed. One who has not sent them yet is fenced, and never will commit.
        extents = self._extents(assignment.partitions)

        # 2. Only then read the state, up to all that is written by now.
        self.store.load(owned, meanwhile=stay_in_group)
        manifest = self._manifest(may_write=0 in owned)
        snapshots = self.store.snapshots()
        self._check_joins([snapshot.progress for snapshot in snapshots.values()])

        # 3. Rebuild each partition from its snapshot, and read on from the snapshot's offsets.
        context = TaskContext(self.settings, self.topics, manifest, MergedModel(manifest, snapshots, owned))
        tasks = []
        for number in owned:
            tasks.append(self._task(context, number, snapshots.get(number), extents))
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

    def _manifest(self, *, may_write: bool) -> Manifest:
        """The manifest to work under. Only the owner of partition 0 writes one, which settles any race."""
        settings, store = self.settings, self.store
        found = store.manifest()
        objection = None
        if found:
            settings.check_group(found)
            objection = settings.objection(found)
        if found is None or objection or found.fingerprint != settings.fingerprint:
            if not self._has_accepted():
                store.load_all_snapshots()
            if store.manifest() is not found:
                raise TryAgain  # It was written just now.
            if not self._has_accepted():
                # Nothing was learned, so any setting may change, and rejected records get another chance.
                if not may_write:
                    raise TryAgain
                found, objection = self._new_manifest(found), None
        if found is None:
            raise corrupt(MANIFEST, "is missing")
        if objection:
            raise Refusal(objection)
        return settings.with_topic_names(found) if may_write else found

    def _has_accepted(self) -> bool:
        return any(snapshot.progress.counts.accepted for snapshot in self.store.snapshots().values())

    def _new_manifest(self, replaced: Manifest | None) -> Manifest:
        kafka = self.settings.kafka
        base, fingerprint = self.settings.base(replaced).to_bytes(), self.settings.fingerprint
        if replaced:
            log.info("The settings changed before any record was accepted, so the group starts over.")
            return replace(replaced, base=base, fingerprint=fingerprint, epoch=replaced.epoch + 1)
        numbers = range(self.topics[kafka.input_topic].partitions)
        partitions = [Partition(topic, number) for topic in input_topics(kafka) for number in numbers]
        offsets = start_offsets(self.admin, kafka, partitions, self.waiter)
        return Manifest(
            group=kafka.group_id,
            state_partitions=self.store.partitions,
            base=base,
            fingerprint=fingerprint,
            starts={
                self.topics[topic].id: [offsets[Partition(topic, number)] for number in numbers]
                for topic in input_topics(kafka)
            },
        )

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
        self, context: TaskContext, number: int, snapshot: Snapshot | None, extents: dict[Partition, Extent]
    ) -> Task:
        kafka, manifest = self.settings.kafka, context.manifest
        saved = snapshot.progress if snapshot else None
        starts_over = saved is not None and saved.epoch != manifest.epoch and not saved.counts.accepted
        cursors = (saved.events, saved.labels) if saved else (None, None)
        sides = []
        for topic, cursor in zip(input_topics(kafka), cursors, strict=False):
            extent = extents[Partition(topic, number)]
            cursor = resume(cursor, manifest.start(extent.topic_id, number), extent, kafka.resume_from)
            if starts_over:
                cursor = replace(cursor, next=max(cursor.first, extent.first))
            sides.append(Side(extent.partition, cursor, extent.end))
        if saved is None or starts_over:
            saved = Progress(sequence=saved.sequence if saved else 0, events=sides[0].cursor)
        return Task(context, sides, saved, self.store.take_chunks(number))
