"""One life of a worker's clients: join the group, restore, then poll, process and commit.

Rules of this file:
- A transaction never spans a poll, and always carries offsets: they are the only fence against a zombie.
- After any error the outcome is unknown, so the session ends. Nothing is retried from memory.
- A new assignment drops all that is in memory, and restores from Kafka.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from stream_gnb.errors import quoted
from stream_gnb.events import Counts
from stream_gnb.kafka import pacing
from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.clients.port import Assignment, Fetched, Outgoing, Partition, Producer
from stream_gnb.kafka.errors import ClientError
from stream_gnb.kafka.inbox import Side
from stream_gnb.kafka.job import Job
from stream_gnb.kafka.learner import Learner
from stream_gnb.kafka.restore import Restorer, TryAgain
from stream_gnb.kafka.store import Store
from stream_gnb.kafka.task import Task
from stream_gnb.kafka.topics import input_topics, prepare_topics
from stream_gnb.kafka.waiting import Waiter
from stream_gnb.service.metrics import Monitor

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_SURVEY_SECONDS = 1.0


class Session:
    _assignment: Assignment
    learner: Learner

    def __init__(self, job: Job, clients: Clients, waiter: Waiter, monitor: Monitor) -> None:
        settings = self._settings = job.settings
        self._job, self._waiter, self._monitor = job, waiter, monitor
        self._admin = clients.admin
        self._topics = prepare_topics(clients.admin, settings, waiter)
        inputs, output = " and ".join(input_topics(settings)), settings.output_topic
        log.info("Group %s on %s: from %s to %s", quoted(settings.group_id), settings.servers, inputs, output)
        state_topic = settings.state_topic_name
        self._store = Store(clients, state_topic, self._topics[state_topic].partitions, waiter)
        self._consumer = clients.consumer(in_group=True)
        # Made last, so closed first: an open transaction is aborted before its partitions move on.
        self._producer = clients.producer(transactional=True)
        self._restorer = Restorer(job, self._topics, self._admin, self._consumer, self._store, waiter)
        self._poll_size = pacing.PollSize(settings.max_poll_records)
        self._paused: set[Partition] = set()
        self._active_at = self._surveyed_at = 0.0
        self.has_worked = False  # It published something, or had nothing to do.

    def run(self) -> None:
        """Return when stopped or idle, with everything committed."""
        self._consumer.subscribe(input_topics(self._settings))
        self._join()
        while not self._waiter.stopping and not self._is_idle():
            wait = min((task.due_at for task in self._tasks), default=float("inf")) - time.monotonic()
            fetched = self._consumer.poll(self._poll_size.records, min(max(wait, 0), _POLL_SECONDS))
            if self._consumer.assignment is not self._assignment:
                self._join()
                continue
            self.learner.follow()
            self._process(fetched)
            self._commit_all([task for task in self._tasks if task.due_at <= time.monotonic()])
            if time.monotonic() - self._surveyed_at >= _SURVEY_SECONDS:
                self._survey()
            self._monitor.turned()
        self._commit_all([task for task in self._tasks if task.changed])

    def _commit(self, tasks: Sequence[Task], manifest: Sequence[Outgoing] = ()) -> None:
        """Publish the tasks' predictions, state and offsets, all or nothing."""
        start = time.monotonic()
        outputs = [outgoing for task in tasks for outgoing in task.outputs]
        snapshots = [outgoing for task in tasks for outgoing in task.take_state(start)]
        offsets = {partition: offset for task in tasks for partition, offset in task.offsets.items()}

        with self._producer_for([*outputs, *manifest, *snapshots]) as producer:
            producer.begin()
            producer.deliver(outputs)
            # State goes last: a commit that lands early can then repeat outputs, but never learn twice.
            producer.deliver([*manifest, *snapshots])
            producer.advance(offsets, self._assignment)
            producer.commit()

        if outputs:
            self.has_worked = True
            counts = sum((task.counts for task in tasks), Counts())
            rejects = [reject for task in tasks for reject in task.rejects]
            self._monitor.committed(counts, rejects, time.monotonic() - start)
        for task in tasks:
            task.clear_outputs()

    def _commit_all(self, tasks: Sequence[Task], manifest: Sequence[Outgoing] = ()) -> None:
        """Commit in as many transactions as it takes to keep each well inside its time-out."""
        batch: list[Task] = []
        for task in tasks:
            batch.append(task)
            if task is tasks[-1] or sum(task.size for task in batch) > pacing.BATCH_BYTES:
                self._commit(batch, manifest)
                batch, manifest = [], ()

    @contextmanager
    def _producer_for(self, outgoing: Sequence[Outgoing]) -> Iterator[Producer]:
        """One record can expire a million labels at once. That batch gets a time-out that it can meet."""
        needed_ms = pacing.transaction_ms(outgoing)
        if needed_ms <= self._settings.transaction_timeout_ms:
            yield self._producer
        else:
            log.info("Allowing %.0f s for an unusually large commit", needed_ms / 1000)
            with Clients(replace(self._settings, transaction_timeout_ms=needed_ms)) as clients:
                yield clients.producer(transactional=True)

    def _join(self) -> None:
        """Wait for an assignment, and restore it."""
        settings = self._settings
        patience = max(settings.outage_timeout_seconds, 3 * settings.session_timeout_ms / 1000)
        for _ in self._waiter.attempts("the group to settle on an assignment and its settings", patience):
            if self._consumer.assignment:
                with suppress(TryAgain):
                    return self._take_over(self._consumer.assignment)
            # Only poll meanwhile: kafka-python discards a join that ends between two polls.
            self._consumer.poll(1, 0.2)

    def _take_over(self, assignment: Assignment) -> None:
        start = time.monotonic()
        restored = self._restorer.restore(assignment)
        self._assignment, self._paused = assignment, set()
        self.learner = Learner(self._job, self._store, restored)
        log.info("Restored partitions %s in %.2f s", list(self.learner.tasks), time.monotonic() - start)
        # This stores a new manifest or a settled conflict, and shares what the last owner had not.
        self._commit_all(self._tasks, self._store.manifest_records(restored.manifest))
        self._survey()
        self._active_at = time.monotonic()

    def _process(self, fetched: Sequence[Fetched]) -> None:
        tasks = self.learner.tasks
        for batch in fetched:
            tasks[batch.partition.number].add(batch)
        if fetched and self._settings.label_topic:
            self._find_ends()  # A label that is already on the broker must not be overtaken by later events.
        size = sum(self.learner.process(task) for task in self._tasks)
        if records := sum(len(batch.offsets) for batch in fetched):
            self._active_at = time.monotonic()
            self._poll_size.observe(records, size)
        if self._settings.label_topic:
            self._pause_sides_that_are_ahead()

    def _pause_sides_that_are_ahead(self) -> None:
        ahead = {side.partition for side in self._sides if len(side.offsets) >= self._poll_size.records}
        for partition in ahead - self._paused:
            self._consumer.pause(partition)
        for partition in self._paused - ahead:
            self._consumer.resume(partition)
        self._paused = ahead

    def _survey(self) -> None:
        """Measure the lag. It is also how an idle worker notices an outage, or a change of topic."""
        self._surveyed_at = time.monotonic()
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
        timeout = self._settings.idle_timeout_seconds
        if timeout is None or time.monotonic() - self._active_at < timeout:
            return False
        self._survey()
        return not any(side.lag for side in self._sides)

    @property
    def _tasks(self) -> list[Task]:
        return list(self.learner.tasks.values())

    @property
    def _sides(self) -> list[Side]:
        return [side for task in self._tasks for side in task.sides]
