"""From an assignment to tasks that go on exactly where the last commit ended."""

import logging
from functools import partial
from typing import NamedTuple

import msgspec

from stream_gnb.kafka.clients.port import Admin, Assignment, Consumer, Partition, Topic
from stream_gnb.kafka.inbox import Side
from stream_gnb.kafka.job import Job
from stream_gnb.kafka.resume import Extent, resume, settle
from stream_gnb.kafka.state import MANIFEST, Cursor, Manifest, Snapshot, corrupt
from stream_gnb.kafka.store import Store
from stream_gnb.kafka.task import Task
from stream_gnb.kafka.topics import input_topics
from stream_gnb.kafka.waiting import Waiter

log = logging.getLogger(__name__)


class TryAgain(Exception):
    """The group is rebalancing, or another worker has yet to write the manifest."""


class Restored(NamedTuple):
    manifest: Manifest
    tasks: list[Task]


class Restorer(NamedTuple):
    job: Job
    topics: dict[str, Topic]
    admin: Admin
    consumer: Consumer
    store: Store
    waiter: Waiter

    def restore(self, assignment: Assignment) -> Restored:
        owned = sorted({partition.number for partition in assignment.partitions})
        stay_in_group = partial(self._stay_in_group, assignment)

        # 1. Ask for the group's offsets. This waits for a last owner who sent offsets but has not
        #    committed. One who has not sent them yet is fenced, and never will commit.
        extents = self._extents(assignment.partitions)

        # 2. Only then read the state, up to all that is written by now.
        self.store.load(owned, meanwhile=stay_in_group)
        manifest = self._manifest(may_write=0 in owned)
        snapshots = self.store.snapshots()
        self._check_joins(snapshots)

        # 3. Rebuild each partition from its snapshot, and read on from the snapshot's offsets.
        tasks = []
        for number in owned:
            tasks.append(self._task(number, manifest, snapshots.get(number), extents, len(owned)))
            stay_in_group()
        self.consumer.read_from({p: offset for task in tasks for p, offset in task.offsets.items()})
        return Restored(manifest, tasks)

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
        job, store = self.job, self.store
        found = store.manifest()
        if found:
            job.check_group(found)
            if job.wrote(found):
                return found
        if not self._has_accepted():
            store.load_all_snapshots()
        if store.manifest() is not found:
            raise TryAgain  # It was written just now.
        if not self._has_accepted():
            # Nothing was learned, so any setting may change, and rejected records get another chance.
            if not may_write:
                raise TryAgain
            if found:
                log.info("The settings changed before any record was accepted, so the group starts over.")
            return job.manifest(found, store.partitions)
        if found is None:
            raise corrupt(MANIFEST, "is missing")
        job.check_model(found)
        return found

    def _has_accepted(self) -> bool:
        return any(snapshot.accepted for snapshot in self.store.snapshots().values())

    def _check_joins(self, snapshots: dict[int, Snapshot]) -> None:
        settings = self.job.settings
        partitions = self.topics[settings.input_topic].partitions
        journals = [
            snapshot.journal for snapshot in snapshots.values() if snapshot.journal and snapshot.accepted
        ]
        counts = {journal.input_partitions for journal in journals} - {partitions}
        if self.job.joins_labels and counts:
            settle(
                f'"{settings.input_topic}" went from {min(counts)} to {partitions} partitions, so ids have '
                "moved and labels will miss the events that wait. Pass --resume-from state to accept that.",
                settings.resume_from,
            )
        if not self.job.joins_labels and (waiting := sum(journal.waiting for journal in journals)):
            settle(
                f"{waiting:,} rows wait for labels, but --label-wait-seconds is no longer set. Set it again, "
                "or pass --resume-from state to drop them.",
                settings.resume_from,
            )

    def _task(
        self,
        number: int,
        manifest: Manifest,
        snapshot: Snapshot | None,
        extents: dict[Partition, Extent],
        siblings: int,
    ) -> Task:
        settings = self.job.settings
        starts_over = snapshot is not None and snapshot.epoch != manifest.epoch and not snapshot.accepted
        saved = (snapshot.events, snapshot.labels) if snapshot else (None, None)
        sides = []
        for topic, cursor in zip(input_topics(settings), saved, strict=False):
            extent = extents[Partition(topic, number)]
            cursor = resume(cursor, extent, settings.resume_from)
            if starts_over:
                cursor = Cursor(cursor.topic_id, cursor.first, max(cursor.first, extent.first))
            sides.append(Side(extent.partition, cursor, extent.end))
        if snapshot and starts_over:
            snapshot = msgspec.structs.replace(snapshot, rejected=0, journal=None)
        return Task(
            self.job, self.topics, manifest, sides, snapshot, self.store.take_journal(number), siblings
        )
