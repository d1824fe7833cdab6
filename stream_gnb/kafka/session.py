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
from stream_gnb.kafka import pacing
from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.clients.port import Assignment, Fetched, Outgoing, Partition, Producer, Topic
from stream_gnb.kafka.decoder import Decoder
from stream_gnb.kafka.errors import ClientError
from stream_gnb.kafka.first_records import FirstRecordsCheck
from stream_gnb.kafka.inbox import TopicReader
from stream_gnb.kafka.manifests import Manifests, TryAgain
from stream_gnb.kafka.restore import Restorer
from stream_gnb.kafka.state.store import Store
from stream_gnb.kafka.task import NeedsPlan, Task, TaskContext
from stream_gnb.kafka.topics import input_topics
from stream_gnb.kafka.waiting import Stopped, Waiter
from stream_gnb.kafka.worker_settings import WorkerSettings
from stream_gnb.service.metrics import Monitor

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_SURVEY_SECONDS = 1.0
SAVE_ALL_SECONDS = 120.0  # A restore reads back about this far.


class TimeSource(Protocol):
    """The `time` module, or a test's stand-in for it."""

    def monotonic(self) -> float: ...

    def time(self) -> float: ...


class Session:
    _assignment: Assignment
    _first_records: FirstRecordsCheck
    context: TaskContext

    def __init__(
        self,
        settings: WorkerSettings,
        topics: dict[str, Topic],
        clients: Clients,
        decoder: Decoder,
        waiter: Waiter,
        monitor: Monitor,
        time_source: TimeSource = time,
    ) -> None:
        kafka = self._kafka = settings.kafka
        self._settings, self._topics, self._admin = settings, topics, clients.admin
        self._waiter, self._monitor, self._time = waiter, monitor, time_source
        inputs, output = " and ".join(input_topics(kafka)), kafka.output_topic
        log.info("Group %s on %s: from %s to %s", quoted(kafka.group_id), kafka.servers, inputs, output)
        self._store = Store(
            clients, kafka.state_topic_name, topics[kafka.state_topic_name].partitions, waiter
        )
        self._consumer = clients.consumer(in_group=True, headers=decoder.headers)
        # Made last, so closed first: an open transaction is aborted before its partitions move on.
        self._producer = clients.producer(transactional=True)
        self._manifests = Manifests(settings, topics, clients, self._store, decoder, waiter)
        self._restorer = Restorer(
            settings, topics, self._admin, self._consumer, self._store, self._manifests, decoder, waiter
        )
        self._poll_size = pacing.PollSize(kafka.max_poll_records)
        self._tasks: list[Task] = []
        self._paused: set[Partition] = set()
        self._active_at = self._surveyed_at = self._followed_at = self._saved_all_at = -math.inf
        self.has_restored = False
        self.has_worked = False  # It published something, or had nothing to do.

    def run(self) -> None:
        """Return when stopped or idle, with everything committed."""
        self.start()
        while not self._waiter.stopping and not self._is_idle():
            self.turn()
        self.finish()

    def start(self) -> None:
        # A compile takes seconds, for which a member would hold up its partitions.
        self._settings.base(self._store.load_manifest()).warm_up(predict_many=False)
        self._consumer.subscribe(input_topics(self._kafka))
        self._join()

    def turn(self) -> None:
        wait = min((task.due_at for task in self._tasks), default=math.inf) - self._time.monotonic()
        fetched = self._consumer.poll(self._poll_size.records, min(max(wait, 0), _POLL_SECONDS))
        if self._consumer.assignment is not self._assignment or not self._follow():
            return self._join()
        self._process(fetched)
        now = self._time.monotonic()
        if now - self._saved_all_at >= SAVE_ALL_SECONDS:
            self._save_all()
        self._commit_all([task for task in self._tasks if task.due_at <= now])
        if now - self._surveyed_at >= _SURVEY_SECONDS:
            self._survey()
        self._monitor.turned()

    def finish(self) -> None:
        self._commit_all([task for task in self._tasks if task.close()])

    def _commit(self, tasks: Sequence[Task], manifest: Sequence[Outgoing] = ()) -> None:
        """Publish the tasks' predictions, state and offsets, all or nothing."""
        start = self._time.monotonic()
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
            self._monitor.committed(outcomes, self._time.monotonic() - start)
        for task in tasks:
            task.clear_outputs()

    def _commit_all(self, tasks: Sequence[Task], manifest: Sequence[Outgoing] = ()) -> None:
        """Commit in as many transactions as it takes to keep each well inside its time-out."""
        batch: list[Task] = []
        for task in tasks:
            batch.append(task)
            if task is tasks[-1] or sum(task.commit_bytes for task in batch) > pacing.BATCH_BYTES:
                self._commit(batch, manifest)
                batch, manifest = [], ()

    def _save_all(self) -> None:
        """Write every entry but the waiting rows, changed or not, so that all are near the topic's end."""
        self._saved_all_at = self._time.monotonic()
        for task in self._tasks:
            task.save_all()
        owns_manifest = 0 in self.context.model.owned
        self._commit_all(
            self._tasks, self._store.manifest_records(self.context.manifest) if owns_manifest else ()
        )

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
        self._monitor.ready(False)
        while not self._try_to_take_over():
            self._wait_for_old_members()
        self._monitor.ready(True)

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
        self._monitor.ready(True)  # Or a deploy that waits for this would never stop them.
        unpaired = self._consumer.assignment
        while self._consumer.assignment is unpaired:
            if self._waiter.stopping:
                raise Stopped
            self._consumer.poll(1, 0.2)
            self._monitor.turned()

    def _take_over(self, assignment: Assignment) -> None:
        start = self._time.monotonic()
        self.context, self._tasks = self._restorer.restore(assignment, self._time.time())
        self._assignment, self._paused, self.has_restored = assignment, set(), True
        manifest, model = self.context.manifest, self.context.model
        log.info("Restored partitions %s in %.2f s", model.owned, self._time.monotonic() - start)
        self._manifests.announce(manifest)
        self._first_records = FirstRecordsCheck(self._store, manifest.epoch, model.owned)
        for task in self._tasks:
            task.processor.check_names = bool(model.base.classes) and not self._first_records.has_passed
        # This stores a new manifest or a settled conflict, and shares what the last owner had not.
        self._save_all()
        self._survey()
        self._active_at = self._time.monotonic()

    def _follow(self) -> bool:
        """Take in what the other workers have learned. Returns whether the tasks can go on."""
        now, (manifest, model) = self._time.monotonic(), (self.context.manifest, self.context.model)
        if now - self._followed_at >= pacing.SHARE_INTERVAL_SECONDS:
            self._followed_at = now
            self._store.follow()
            if self._manifests.is_outdated(manifest, now, may_write=0 in model.owned):
                return False
            model.follow(self._store.snapshots())
        return True

    def _process(self, fetched: Sequence[Fetched]) -> None:
        tasks = {task.number: task for task in self._tasks}
        for batch in fetched:
            if task := tasks.get(batch.partition.number):
                task.add(batch)
        if fetched and self._kafka.label_topic:
            self._find_ends()  # A label that is already on the broker must not be overtaken by later events.
        held = sum(task.inbox.held for task in tasks.values())
        output_bytes = sum(task.output_bytes for task in tasks.values())
        records = sum(len(batch.offsets) for batch in fetched)
        gathering = {n: t.inbox.held for n, t in tasks.items() if t.can_gather(self._poll_size.records)}
        left = pacing.left_to_gather(gathering, records)
        for task in [task for task in tasks.values() if task.number not in left]:
            try:
                if outcome := task.process(self._time.time()):
                    self._first_records.observe(outcome)
            except NeedsPlan:
                self._tasks.remove(task)  # It is restored again when the plan has come.
        if records:
            self._active_at = self._time.monotonic()
        if taken := held - sum(task.inbox.held for task in tasks.values()):
            self._poll_size.observe(taken, sum(task.output_bytes for task in tasks.values()) - output_bytes)
        self._pause_readers_that_are_ahead()

    def _pause_readers_that_are_ahead(self) -> None:
        ahead = {reader.partition for reader in self._readers if reader.is_ahead(self._poll_size.records)}
        for partition in ahead - self._paused:
            self._consumer.pause(partition)
        for partition in self._paused - ahead:
            self._consumer.resume(partition)
        self._paused = ahead

    def _survey(self) -> None:
        """Measure the lag. It is also how an idle worker notices an outage, or a change of topic."""
        self._surveyed_at = self._time.monotonic()
        topics = self._waiter.retry("the broker", lambda: self._admin.describe(self._topics))
        if changed := [name for name, topic in self._topics.items() if topics.get(name) != topic]:
            raise ClientError(f'the topic "{changed[0]}" was deleted, recreated or given more partitions')
        self._find_ends()
        lags: dict[tuple[str, int], int] = {reader.partition: reader.lag for reader in self._readers}
        self._monitor.backlog(lags, sum(task.join.waiting for task in self._tasks if task.join is not None))
        self._monitor.watched({k: v for task in self._tasks for k, v in task.watch.warnings().items()})
        self.has_worked |= not any(lags.values()) and not any(task.changed for task in self._tasks)

    def _find_ends(self) -> None:
        if partitions := self._assignment.partitions:
            ends = self._waiter.retry("the broker", lambda: self._admin.offsets(partitions, "stable"))
            for reader in self._readers:
                reader.end = ends[reader.partition]

    def _is_idle(self) -> bool:
        timeout = self._kafka.idle_timeout_seconds
        if timeout is None or self._time.monotonic() - self._active_at < timeout:
            return False
        self._survey()
        if self.context.manifest.awaits_plan and self._manifests.has_unseen_records():
            return False
        return not any(reader.lag for reader in self._readers) and not any(t.is_expiring for t in self._tasks)

    @property
    def _readers(self) -> list[TopicReader]:
        return [reader for task in self._tasks for reader in task.inbox.readers]
