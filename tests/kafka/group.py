"""A consumer group on a real broker, with its input, its worker processes and an independent check.

Feeding and checking use confluent-kafka and numpy directly, and none of the code under test.
"""

import base64
import json
import multiprocessing
import os
import re
import signal
import threading
import time
import uuid
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import confluent_kafka
import numpy as np
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
)
from msgspec.structs import replace

from stream_gnb import StreamingGNB
from stream_gnb.kafka import KafkaSettings, Worker, export_model
from stream_gnb.kafka.state import read_state
from stream_gnb.stream import Counts
from stream_gnb.stream.scorecard import Scorecard
from tests.kafka import faulty_worker

CLIENTS = ("kafka-python", "confluent")
CLASSES = ("low", "mid", "high")
FEATURES = ("a", "b", "c", "d")
DEADLINE_SECONDS = 90

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["tests.kafka.preloaded"])


def eventually(condition, what, seconds=DEADLINE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what() if callable(what) else what}"
        time.sleep(0.05)
    return result


def holds(check, *arguments):
    try:
        check(*arguments)
    except AssertionError:
        return False
    return True


class WorkerProcess:
    def __init__(self, folder, settings, fault, memory_cap, arguments):
        folder.mkdir(parents=True)
        (folder / "log").touch()
        self._folder = folder
        self.process = _processes.Process(
            target=faulty_worker.main, args=(folder, settings, fault, memory_cap, arguments), daemon=True
        )
        self.process.start()

    @property
    def log(self):
        return (self._folder / "log").read_text()

    @property
    def assignments(self):
        return [json.loads(found) for found in re.findall(r"Restored partitions (\[.*\])", self.log)]

    def wait_for(self, text):
        eventually(lambda: text in self.log, lambda: f"{text!r} in:\n{self.log[-3000:]}")
        return self

    def wait_for_exit(self):
        eventually(lambda: self.process.exitcode is not None, lambda: f"an exit:\n{self.log[-3000:]}")
        return self.process.exitcode

    def thaw(self):
        os.kill(self.process.pid, signal.SIGCONT)

    def stop(self):
        self.process.terminate()
        assert self.wait_for_exit() == 0, self.log[-3000:]

    def kill(self):
        self.process.kill()
        self.process.join()

    def model(self):
        """What this worker predicts from right now."""
        (self._folder / "show").touch()
        eventually(lambda: not (self._folder / "show").exists(), "a worker to show its model")
        return StreamingGNB.load(self._folder / "model")


class Reader:
    """Every committed record of a topic, from its start."""

    def __init__(self, servers, topic, partitions, isolation="read_committed"):
        options = {"bootstrap.servers": servers, "group.id": "check", "enable.auto.commit": False}
        options |= {"isolation.level": isolation, "enable.partition.eof": True, "log_level": 0}
        self._consumer = confluent_kafka.Consumer(
            options | {"fetch.wait.max.ms": 50, "fetch.queue.backoff.ms": 10}
        )
        self._consumer.assign([TopicPartition(topic, number, -2) for number in range(partitions)])
        self._positions = Counter()

    def read(self, ends=None):
        """What has come since the last call. With `ends`, wait until those offsets are reached."""
        records = []

        def is_done():
            while messages := self._consumer.consume(10_000, 0.01):
                for message in messages:
                    if message.error() is None:
                        records.append(message)
                    elif message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF:
                        self._positions[message.partition()] = message.offset()
            return all(self._positions[number] >= end for number, end in enumerate(ends or ()))

        eventually(is_done, "the end of a topic")
        return records

    def close(self):
        self._consumer.close()


class Group:
    def __init__(self, servers, folder, partitions=2, seed=0, **settings):
        name = uuid.uuid4().hex[:10]
        quick = {"session_timeout_ms": 6000, "transaction_timeout_ms": 4000, "connect_timeout_seconds": 20}
        names = {"input_topic": f"{name}-events", "output_topic": f"{name}-predictions", "group_id": name}
        self.settings = KafkaSettings(bootstrap_servers=servers, **(names | quick | settings))
        self.admin = AdminClient({"bootstrap.servers": servers, "log_level": 0})
        self.producer = self.new_producer()
        self.workers = []
        self.rng = np.random.default_rng(seed)
        self.rows, self.labels = [], []  # All that should be learned.
        self.sent = 0  # Events, with the ids 0 to sent - 1.
        self.seen = Counter()  # Predictions by id.
        self.truth, self.guesses = {}, {}  # Labels and predicted classes, by id.
        self._folder = Path(folder) / name
        self._reader = None
        for topic in filter(None, [self.settings.input_topic, self.settings.label_topic]):
            self.create_topic(topic, partitions)

    def close(self):
        for worker in self.workers:
            worker.kill()
        if self._reader:
            self._reader.close()

    # Topics

    def new_producer(self, **options):
        defaults = {"enable.idempotence": True, "partitioner": "murmur2_random", "log_level": 0}
        defaults |= {"message.max.bytes": 2**20, "queue.buffering.max.messages": 0}
        return confluent_kafka.Producer({"bootstrap.servers": self.settings.servers} | defaults | options)

    def create_topic(self, topic, partitions, config=None):
        self.admin.create_topics([NewTopic(topic, partitions, -1, config=config or {})])[topic].result()
        eventually(lambda: self.partitions(topic) == partitions, f"the topic {topic}")

    def delete_topic(self, topic):
        self.admin.delete_topics([topic])[topic].result()
        eventually(lambda: not self.partitions(topic), f"{topic} to go")

    def set_config(self, topic, name, value):
        change = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[change])
        self.admin.incremental_alter_configs([resource])[resource].result()
        eventually(
            lambda: self.admin.describe_configs([resource])[resource].result()[name].value == value, name
        )

    def delete_records(self, topic, before):
        (answer,) = self.admin.delete_records([TopicPartition(topic, 0, before)]).values()
        answer.result()

    def partitions(self, topic):
        answers = self.admin.describe_topics(confluent_kafka.TopicCollection([topic]))
        return 0 if answers[topic].exception() else len(answers[topic].result().partitions)

    def topic_id(self):
        name = self.settings.input_topic
        found = self.admin.describe_topics(confluent_kafka.TopicCollection([name]))[name].result().topic_id
        return str(uuid.UUID(bytes=base64.b64decode(f"{found}==")))

    def ends(self, topic):
        wanted = {TopicPartition(topic, n): OffsetSpec.latest() for n in range(self.partitions(topic))}

        def ask():
            answers = self.admin.list_offsets(
                wanted, isolation_level=confluent_kafka.IsolationLevel.READ_UNCOMMITTED
            )
            if not any(answer.exception() for answer in answers.values()):
                return [answers[partition].result().offset for partition in wanted]

        return eventually(ask, f"the offsets of {topic}")

    def read(self, topic, isolation="read_committed"):
        reader = Reader(self.settings.servers, topic, self.partitions(topic), isolation)
        try:
            return reader.read(self.ends(topic))
        finally:
            reader.close()

    def predictions(self):
        return [json.loads(message.value()) for message in self.read(self.settings.output_topic)]

    def dead_letters(self):
        return [json.loads(message.value()) for message in self.read(self.settings.dead_letter_topic_name)]

    # Input

    def draw(self, count, label=None):
        """New events from a stationary stream. They are expected to be predicted and learned."""
        codes = self.rng.integers(3, size=count) if label is None else np.full(count, CLASSES.index(label))
        rows = (self.rng.normal(size=(count, len(FEATURES))) + 0.8 * codes[:, None] + 100).round(4).tolist()
        labels = [CLASSES[code] for code in codes]
        self.rows += rows
        self.labels += labels
        first, self.sent = self.sent, self.sent + count
        self.truth.update(enumerate(labels, first))
        return [
            {"id": number, "features": dict(zip(FEATURES, row, strict=True)), "label": label}
            for number, row, label in zip(range(first, self.sent), rows, labels, strict=True)
        ]

    def send(self, events, topic=None, producer=None, flush=True, **placement):
        producer = self.producer if producer is None else producer
        for event in events:
            key, value = (
                (None, event) if not isinstance(event, dict) else (str(event["id"]), json.dumps(event))
            )
            producer.produce(topic or self.settings.input_topic, value, key, **placement)
        assert not flush or producer.flush(DEADLINE_SECONDS) == 0

    def feed(self, count):
        self.send(self.draw(count))

    @contextmanager
    def feeding(self, per_second=400):
        """Keep events coming while the block runs."""
        done = threading.Event()

        def run():
            while not done.wait(0.05):
                self.send(self.draw(per_second // 20), flush=False)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
        self.send([])

    # Workers

    def start(self, fault=None, memory_cap=None, settings=None, **arguments):
        folder = self._folder / f"worker-{len(self.workers)}"
        settings = replace(self.settings, **(settings or {}))
        self.workers.append(WorkerProcess(folder, settings, fault, memory_cap, arguments))
        return self.workers[-1]

    def drain(self, settings=None, **arguments):
        """Run a worker in this process, to the end of the input."""
        return Worker(
            replace(self.settings, **{"idle_timeout_seconds": 0} | (settings or {})), **arguments
        ).run()

    def wait_until_shared(self, *workers):
        """Until these workers own every partition between them."""
        wanted = list(range(self.partitions(self.settings.input_topic)))

        def is_shared():
            owned = [(worker.assignments or [None])[-1] for worker in workers]
            return all(owned) and sorted(number for numbers in owned for number in numbers) == wanted

        eventually(is_shared, lambda: f"a shared assignment:\n{self.logs()}")

    def logs(self):
        """For a failure's message: the workers' logs, which end with where each one is now."""
        for worker in self.workers:
            if worker.process.is_alive():
                os.kill(worker.process.pid, signal.SIGUSR1)
        time.sleep(0.5)
        lines = (line for worker in self.workers for line in ["--", *worker.log.splitlines()])
        return "\n".join(line for line in lines if not line.endswith(("begin", "commit")))[-6000:]

    # The invariants

    def count_predictions(self, ends=None):
        if self._reader is None:
            topic = self.settings.output_topic
            self._reader = Reader(
                self.settings.servers, topic, eventually(lambda: self.partitions(topic), topic)
            )
        for prediction in (json.loads(message.value()) for message in self._reader.read(ends)):
            self.seen[prediction["id"]] += 1
            self.guesses[prediction["id"]] = prediction["prediction"]
        return len(self.seen)

    def wait_for_predictions(self, count=None):
        count = self.sent if count is None else count
        eventually(
            lambda: self.count_predictions() >= count,
            lambda: f"{count} predictions, with {len(self.seen)} so far:\n{self.logs()}",
        )

    def assert_equals_offline_fit(self, model):
        rows, labels = np.array(self.rows), np.array(self.labels)
        assert model.class_counts == Counter(self.labels)
        for label in model.classes:
            own = rows[labels == label]
            np.testing.assert_allclose([model.mean(label, f) for f in FEATURES], own.mean(0), rtol=1e-9)
            np.testing.assert_allclose(
                [model.variance(label, f) for f in FEATURES], own.var(0, ddof=1), rtol=1e-9
            )

    def assert_each_label_scored_once(self):
        """The stored counts and scorecards, against the predictions that were published."""
        state = read_state(self.settings)
        counts = sum((snapshot.progress.counts for snapshot in state.snapshots.values()), Counts())
        card = sum((live.all_time for live in state.scorecards()), Scorecard())
        right = [guess == self.truth[id] for id, guess in self.guesses.items() if guess is not None]
        assert (counts.predicted, counts.scored, counts.correct) == (self.sent, len(right), sum(right))
        assert card.rows == len(right)
        assert not right or card.quality().accuracy == pytest.approx(np.mean(right))

    def assert_exactly_once(self):
        """Work resumes; the live workers agree; then one prediction each, and each label learned once."""
        self.wait_for_predictions()
        living = [worker for worker in self.workers if worker.process.is_alive()]
        for worker in living:
            eventually(lambda w=worker: holds(self.assert_equals_offline_fit, w.model()), "workers to agree")
        for worker in living:
            worker.process.terminate()
        for worker in living:
            worker.stop()
        self.count_predictions(self.ends(self.settings.output_topic))
        assert self.seen == Counter(range(self.sent))
        self.assert_equals_offline_fit(export_model(self.settings))
        self.assert_each_label_scored_once()
        assert not any(worker.process.exitcode == 1 for worker in self.workers), self.logs()


def payments(count, first=0):
    """Events as a company has them: nested, with text, a time and ids beside the features."""
    rng = np.random.default_rng(first)
    return [
        {
            "id": f"p{n}",
            "created_at": 1_760_000_000 + 60 * n,
            "customer_id": int(rng.integers(10**6, 10**7)),
            "amount": round(rng.normal(90 if n % 5 == 0 else 40, 15), 2),
            "card": {"country": str(rng.choice(["FR", "DE", "GB"])), "age_days": int(rng.integers(900))},
            "outcome": {"fraud": n % 5 == 0},
        }
        for n in range(first, first + count)
    ]
