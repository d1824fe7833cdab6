"""One life of a worker's clients: join the group, restore, then poll, process and commit.

Rules of this file:
- A transaction never spans a poll, and always carries offsets: they are the only fence against a zombie.
- After any error the outcome is unknown, so the session ends. Nothing is retried from memory.
- A new assignment drops all that is in memory, and restores from Kafka.
"""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol

from msgspec.structs import replace

from stream_gnb.errors import quoted
from stream_gnb.events import Counts, MappingCheck, Outcome, WrongMapping
from stream_gnb.kafka import pacing
from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.clients.port import Assignment, Fetched, Outgoing, Partition, Producer, Topic
from stream_gnb.kafka.errors import ClientError
from stream_gnb.kafka.inbox import Side
from stream_gnb.kafka.restore import Restorer, TryAgain
from stream_gnb.kafka.state.store import Store
from stream_gnb.kafka.task import Task, TaskContext
from stream_gnb.kafka.topics import input_topics
from stream_gnb.kafka.waiting import Stopped, Waiter
from stream_gnb.kafka.worker_settings import WorkerSettings
from stream_gnb.service.metrics import Monitor

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_SURVEY_SECONDS = 1.0


class Clock(Protocol):
    """The `time` module, or a test's stand-in for it."""

    def monotonic(self) -> float: ...

    def time(self) -> float: ...


class Session:
    _assignment: Assignment
    context: TaskContext

    def __init__(
        self,
        settings: WorkerSettings,
        topics: dict[str, Topic],
        clients: Clients,
        waiter: Waiter,
        monitor: Monitor,
        clock: Clock = time,
    ) -> None:
        kafka = self._kafka = settings.kafka
        self._settings, self._waiter, self._monitor, self._clock = settings, waiter, monitor, clock
        self._admin = clients.admin
        self._topics = topics
        inputs, output = " and ".join(input_topics(kafka)), kafka.output_topic
        log.info("Group %s on %s: from %s to %s", quoted(kafka.group_id), kafka.servers, inputs, output)
        state_topic = kafka.state_topic_name
        self._store = Store(clients, state_topic, self._topics[state_topic].partitions, waiter)
        self._consumer = clients.consumer(in_group=True)
        # Made last, so closed first: an open transaction is aborted before its partitions move on.
        self._producer = clients.producer(transactional=True)
        self._restorer = Restorer(settings, self._topics, self._admin, self._consumer, self._store, waiter)
        self._poll_size = pacing.PollSize(kafka.max_poll_records)
        self._tasks: list[Task] = []
        self._paused: set[Partition] = set()
        self._active_at = self._surveyed_at = self._followed_at = -math.inf
        self.has_restored = False
        self.has_worked = False  # It published something, or had nothing to do.

    def run(self) -> None:
        """Return when stopped or idle, with everything committed."""
        self.start()
        while not self._waiter.stopping and not self._is_idle():
            self.turn()
        self.finish()

    def start(self) -> None:
        self._consumer.subscribe(input_topics(self._kafka))
        self._join()

    def turn(self) -> None:
        wait = min((task.due_at for task in self._tasks), default=math.inf) - self._clock.monotonic()
        fetched = self._consumer.poll(self._poll_size.records, min(max(wait, 0), _POLL_SECONDS))
        if self._consumer.assignment is not self._assignment:
            return self._join()
        self._follow()
        self._process(fetched)
        now = self._clock.monotonic()
        self._commit_all([task for task in self._tasks if task.due_at <= now])
        if now - self._surveyed_at >= _SURVEY_SECONDS:
            self._survey()
        self._monitor.turned()

    def finish(self) -> None:
        self._commit_all([task for task in self._tasks if task.close()])

    def _commit(self, tasks: Sequence[Task], manifest: Sequence[Outgoing] = ()) -> None:
        """Publish the tasks' predictions, state and offsets, all or nothing."""
        start = self._clock.monotonic()
        outputs = [outgoing for task in tasks for outgoing in task.outputs]
        state = [outgoing for task in tasks for outgoing in task.take_state(start)]
        offsets = {partition: offset for task in tasks for partition, offset in task.offsets.items()}

        with self._producer_for([*outputs, *manifest, *state]) as producer:
            producer.begin()
            producer.deliver(outputs)
            # State goes last: a commit that lands early can then repeat outputs, but never learn twice.
            producer.deliver([*manifest, *state])
            producer.advance(offsets, self._assignment)
            producer.commit()

        if outcomes := [outcome for task in tasks for outcome in task.outcomes]:
            self.has_worked = True
            counts = sum((outcome.counts for outcome in outcomes), Counts())
            rejects = [reject for outcome in outcomes for reject in outcome.rejects]
            self._monitor.committed(counts, rejects, self._clock.monotonic() - start)
        for task in tasks:
            task.clear_outputs()

    def _commit_all(self, tasks: Sequence[Task], manifest: Sequence[Outgoing] = ()) -> None:
        """Commit in as many transactions as it takes to keep each well inside its time-out."""
        batch: list[Task] = []
        for task in tasks:
            batch.append(task)
            if task is tasks[-1] or sum(task.state_size for task in batch) > pacing.BATCH_BYTES:
                self._commit(batch, manifest)
                batch, manifest = [], ()

    @contextmanager
    def _producer_for(self, outgoing: Sequence[Outgoing]) -> Iterator[Producer]:
        """One record can expire a million labels at once. That batch gets a time-out that it can meet."""
        needed_ms = pacing.transaction_ms(outgoing)
        if needed_ms <= self._kafka.transaction_timeout_ms:
            yield self._producer
        else:
            log.info("Allowing %.0f s for an unusually large commit", needed_ms / 1000)
            with Clients(replace(self._kafka, transaction_timeout_ms=needed_ms)) as clients:
                yield clients.producer(transactional=True)

    def _join(self) -> None:
        """Wait for an assignment, and restore it."""
        self._tasks = []  # Their waiting rows must not be in memory beside the restored ones.
        while not self._try_to_take_over():
            self._wait_for_old_members()

    def _try_to_take_over(self) -> bool:
        patience = max(self._kafka.outage_timeout_seconds, 3 * self._kafka.session_timeout_ms / 1000)
        attempts = self._waiter.attempts("the group to settle on an assignment and its settings", patience)
        while True:
            next(attempts)
            if assignment := self._consumer.assignment:
                numbers = {partition.number for partition in assignment.partitions}
                if len(assignment.partitions) != len(numbers) * len(input_topics(self._kafka)):
                    return False
                with suppress(TryAgain):
                    self._take_over(assignment)
                    return True
            # Only poll meanwhile: kafka-python discards a join that ends between two polls.
            self._consumer.poll(1, 0.2)

    def _wait_for_old_members(self) -> None:
        """Kafka gives a partition of both topics to one member only if all members read both."""
        log.warning("Waiting for the workers that were started without `label_topic` to leave the group")
        unpaired = self._consumer.assignment
        while self._consumer.assignment is unpaired:
            if self._waiter.stopping:
                raise Stopped
            self._consumer.poll(1, 0.2)
            self._monitor.turned()

    def _take_over(self, assignment: Assignment) -> None:
        start = self._clock.monotonic()
        self.context, self._tasks = self._restorer.restore(assignment)
        self._assignment, self._paused, self.has_restored = assignment, set(), True
        log.info(
            "Restored partitions %s in %.2f s", self.context.model.owned, self._clock.monotonic() - start
        )
        self._has_accepted = self._totals()[0] > 0
        for task in self._tasks:
            task.processor.check_names = self._settings.warm_start is not None and not self._has_accepted
        # This stores a new manifest or a settled conflict, and shares what the last owner had not.
        self._commit_all(self._tasks, self._store.manifest_records(self.context.manifest))
        self._survey()
        self._active_at = self._clock.monotonic()

    def _follow(self) -> None:
        """Take in what the other workers have learned."""
        if self._clock.monotonic() - self._followed_at < pacing.SHARE_INTERVAL_SECONDS:
            return
        self._followed_at = self._clock.monotonic()
        self._store.follow()
        found, ours = self._store.manifest(), self.context.manifest
        if found:
            self._settings.check_group(found)
            if (found.epoch, found.resets) > (ours.epoch, ours.resets):
                raise ClientError("the group was started afresh with other settings")
        self.context.model.follow(self._store.snapshots())

    def _process(self, fetched: Sequence[Fetched]) -> None:
        tasks = {task.number: task for task in self._tasks}
        for batch in fetched:
            tasks[batch.partition.number].add(batch)
        if fetched and self._kafka.label_topic:
            self._find_ends()  # A label that is already on the broker must not be overtaken by later events.
        before = sum(task.output_bytes for task in self._tasks)
        for task in self._tasks:
            if (outcome := task.process()) and not self._has_accepted:
                self._check_mapping(outcome)
        if records := sum(len(batch.offsets) for batch in fetched):
            self._active_at = self._clock.monotonic()
            self._poll_size.observe(records, sum(task.output_bytes for task in self._tasks) - before)
        if self._kafka.label_topic:
            self._pause_sides_that_are_ahead()

    def _check_mapping(self, outcome: Outcome) -> None:
        accepted, rejected = self._totals()
        accepted, rejected = accepted - outcome.counts.accepted, rejected - len(outcome.rejects)
        try:
            MappingCheck(accepted, rejected).observe(outcome)
        except WrongMapping:
            self._store.load_all_snapshots()  # A peer's first good record may not have been shared yet.
            if self._totals()[0] == outcome.counts.accepted:
                raise
        self._has_accepted = self._totals()[0] > 0

    def _totals(self) -> tuple[int, int]:
        """The records that the whole group has accepted and rejected."""
        peers = [
            snapshot.progress
            for number, snapshot in self._store.snapshots().items()
            if number not in self.context.model.owned
        ]
        parts: list = [
            *self._tasks,
            *(p for p in peers if p.counts.accepted or p.epoch == self.context.manifest.epoch),
        ]
        return sum(part.counts.accepted for part in parts), sum(part.rejected for part in parts)

    def _pause_sides_that_are_ahead(self) -> None:
        ahead = {side.partition for side in self._sides if len(side.offsets) >= self._poll_size.records}
        for partition in ahead - self._paused:
            self._consumer.pause(partition)
        for partition in self._paused - ahead:
            self._consumer.resume(partition)
        self._paused = ahead

    def _survey(self) -> None:
        """Measure the lag. It is also how an idle worker notices an outage, or a change of topic."""
        self._surveyed_at = self._clock.monotonic()
        topics = self._waiter.retry("the broker", lambda: self._admin.describe(self._topics))
        if changed := [name for name, topic in self._topics.items() if topics.get(name) != topic]:
            raise ClientError(f'the topic "{changed[0]}" was deleted, recreated or given more partitions')
        self._find_ends()
        lags: dict[tuple[str, int], int] = {side.partition: side.lag for side in self._sides}
        waiting = sum(task.join.waiting for task in self._tasks if task.join is not None)
        self._monitor.backlog(lags, waiting)
        self.has_worked |= not any(lags.values()) and not any(task.changed for task in self._tasks)

    def _find_ends(self) -> None:
        if partitions := self._assignment.partitions:
            ends = self._waiter.retry("the broker", lambda: self._admin.offsets(partitions, "stable"))
            for side in self._sides:
                side.end = ends[side.partition]

    def _is_idle(self) -> bool:
        timeout = self._kafka.idle_timeout_seconds
        if timeout is None or self._clock.monotonic() - self._active_at < timeout:
            return False
        self._survey()
        return not any(side.lag for side in self._sides)

    @property
    def _sides(self) -> list[Side]:
        return [side for task in self._tasks for side in task.sides]
