"""Run a worker's tasks through the one merged model."""

import time

from stream_gnb.events import MappingCheck, Outcome, Processor, WrongMapping
from stream_gnb.kafka.errors import ClientError
from stream_gnb.kafka.inbox import take_records
from stream_gnb.kafka.job import Job
from stream_gnb.kafka.pacing import SHARE_INTERVAL_SECONDS
from stream_gnb.kafka.restore import Restored
from stream_gnb.kafka.state import Snapshot
from stream_gnb.kafka.store import Store
from stream_gnb.kafka.task import Task
from stream_gnb.kafka.view import View
from stream_gnb.model import StreamingGNB


class Learner:
    """It lives for one assignment, and is dropped with all that it has not committed."""

    def __init__(self, job: Job, store: Store, restored: Restored) -> None:
        self.tasks = {task.number: task for task in restored.tasks}
        self._job = job
        self._store = store
        self._manifest = restored.manifest
        self._view = View(restored.manifest)
        self._view.update(self._peers())
        self._processor = Processor(self._merged(), job.mapping, reasons=job.reasons)
        self._is_stale = False
        self._follow_at = 0.0
        self._has_accepted = self._totals()[0] > 0
        self._processor.check_names = job.is_warm and not self._has_accepted

    @property
    def model(self) -> StreamingGNB:
        if self._is_stale:
            self._processor.model, self._is_stale = self._merged(), False
        return self._processor.model

    def process(self, task: Task) -> int:
        """Predict and learn from the records that are ready. Returns the size of the output."""
        if not any(side.offsets for side in task.sides):
            return 0
        records = take_records(*task.sides)
        if not records.values:
            return 0
        self._processor.model = self.model
        outcome = self._processor.process_records(records, join=task.join, shard=task.shard)
        if not self._has_accepted:
            self._check_mapping(outcome)
        return task.add_outputs(outcome)

    def follow(self) -> None:
        """Take in what the other workers have learned. The model is merged again when it is next used."""
        if time.monotonic() < self._follow_at:
            return
        self._follow_at = time.monotonic() + SHARE_INTERVAL_SECONDS
        self._store.follow()
        self._is_stale |= self._view.update(self._peers())
        found = self._store.manifest()
        if found and found != self._manifest:
            self._job.check_group(found)
            if found.epoch >= self._manifest.epoch:
                raise ClientError("another worker has started the group afresh with other settings")

    def _check_mapping(self, outcome: Outcome) -> None:
        accepted, rejected = self._totals()
        try:
            MappingCheck(accepted, rejected).observe(outcome)
        except WrongMapping:
            self._store.load_all_snapshots()  # A peer's first good record may not have been shared yet.
            accepted, _ = self._totals()
            if not accepted:
                raise
        self._has_accepted = accepted + outcome.counts.accepted > 0

    def _totals(self) -> tuple[int, int]:
        """The records that the whole group has accepted and rejected."""
        peers = [
            peer for peer in self._peers().values() if peer.accepted or peer.epoch == self._manifest.epoch
        ]
        parts: list[Task | Snapshot] = [*self.tasks.values(), *peers]
        return sum(part.accepted for part in parts), sum(part.rejected for part in parts)

    def _peers(self) -> dict[int, Snapshot]:
        return {n: snapshot for n, snapshot in self._store.snapshots().items() if n not in self.tasks}

    def _merged(self) -> StreamingGNB:
        return self._view.merged(task.shard for task in self.tasks.values())
