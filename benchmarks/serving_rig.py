"""Fill topics on a real broker, and time any loop from outside, the same way for `serve` and its peers."""

import json
import subprocess
import sys
import tempfile
import threading
import time
import venv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from itertools import count, cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from confluent_kafka import (
    Consumer,
    ConsumerGroupState,
    ConsumerGroupTopicPartitions,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic
from platformdirs import user_cache_path

WARM_UP_SECONDS = 1.0
LABEL_DELAY = 1_000  # events
DISTINCT_EVENTS = 9_973
QUIX_STREAMS = "quixstreams==3.28.1"
_DEADLINE_SECONDS = 90

Record = tuple[bytes, bytes]


class Loop(NamedTuple):
    name: str  # "serve", or a peer: "river", "copy" or "quix"
    client: str
    flags: tuple[str, ...] = ()
    workers: int = 1


class Input(NamedTuple):
    topic: str
    partitions: int
    records: int


def events(features: int, classes: int, layout: str = "plain") -> Iterator[Record]:
    """Labelled events without end. The other layouts are "nested", "late" and "bad" (one in a hundred)."""
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=DISTINCT_EVENTS)
    table = random.normal(size=(classes, features))[labels] + random.normal(size=(len(labels), features))
    rows = [{f"f{column}": value for column, value in enumerate(row)} for row in table.round(4).tolist()]
    if layout == "nested":
        halves = (list(row.items()) for row in rows)
        rows = [{"card": dict(row[::2]), "shop": {"recent": dict(row[1::2])}} for row in halves]
    pool = [(json.dumps(row).encode(), label) for row, label in zip(rows, labels.tolist(), strict=True)]
    for number, (row, label) in enumerate(cycle(pool)):
        key = b"e%d" % number
        if layout == "nested":
            yield key, b'{"payload": {"id": "%s", "after": %s, "review": {"is": "c%d"}}}' % (key, row, label)
        elif layout == "late":
            yield key, b'{"id": "%s", "features": %s}' % (key, row)
            if (earlier := number - LABEL_DELAY) >= 0:
                yield (
                    b"e%d" % earlier,
                    b'{"id": "e%d", "label": "c%d"}' % (earlier, pool[earlier % len(pool)][1]),
                )
        elif layout == "bad" and number % 200 == 99:
            yield key, b'{"id": "%s", "features": %s' % (key, row[:-9])
        elif layout == "bad" and number % 200 == 199:
            yield key, b'{"id": "%s", "features": {"f0": "12 EUR"}, "label": "c0"}' % key
        else:
            yield key, b'{"id": "%s", "features": %s, "label": "c%d"}' % (key, row, label)


@cache
def _quix_python() -> Path:
    """Quix Streams pins an older confluent-kafka than we need, so it gets an environment of its own."""
    folder = user_cache_path("stream-gnb") / "quix-streams"
    if not folder.exists():
        venv.create(folder, with_pip=True)
    python = folder / "bin" / "python"
    subprocess.run(
        [python, "-m", "pip", "install", "-q", QUIX_STREAMS, f"river=={version('river')}"], check=True
    )
    return python


class Rig:
    def __init__(self, servers: str, seconds: float) -> None:
        self._client = {"bootstrap.servers": servers, "socket.nagle.disable": True, "log_level": 0}
        self._admin = AdminClient(self._client)
        self._seconds = seconds
        self._names = (f"bench-{number}" for number in count())

    def fill(self, records: Iterable[Record], most: int, partitions: int = 1) -> Input:
        topic = self._new_topic(partitions)
        producer = Producer(self._client | {"linger.ms": 20, "queue.buffering.max.messages": 0})
        for key, value in islice(records, most):
            producer.produce(topic, value, key)
        if producer.flush(_DEADLINE_SECONDS):
            raise RuntimeError("The input topic was not filled.")
        return Input(topic, partitions, most)

    def records_per_second(self, loop: Loop, source: Input) -> float:
        """How fast the group's committed offsets move, from one commit to another, once it is warm."""
        with self._running(loop, source) as (group, _, check):
            while not self._is_stable(group, loop.workers):
                check()
                time.sleep(0.05)
            commits = [(time.perf_counter(), self._committed(group, source))]
            warm = []
            while commits[-1][1] < source.records and not (
                warm and warm[-1][0] - warm[0][0] >= self._seconds
            ):
                check()
                time.sleep(0.02)
                if (done := self._committed(group, source)) > commits[-1][1]:
                    commits.append((time.perf_counter(), done))
                    warm = [commit for commit in commits if commit[0] >= commits[1][0] + WARM_UP_SECONDS]
        if len(warm) < 3:
            raise RuntimeError(f"{loop} ran out of input before it could be timed.")
        return (warm[-1][1] - warm[0][1]) / (warm[-1][0] - warm[0][0])

    def latencies(self, loop: Loop, records: Iterable[Record], per_second: int, samples: int) -> np.ndarray:
        """Seconds from when each event was due to be sent until a read_committed reader has its output."""
        source = Input(self._new_topic(1), 1, 0)
        producer = Producer(self._client | {"linger.ms": 0})
        reader = Consumer(self._client | {"group.id": "reader", "isolation.level": "read_committed"})
        enough = threading.Event()

        def feed() -> None:
            for due, (_, value) in zip(count(time.perf_counter(), 1 / per_second), records, strict=False):
                if enough.wait(due - time.perf_counter()):
                    return
                producer.produce(source.topic, value, str(due))

        feeder = threading.Thread(target=feed)
        taken = []
        with self._running(loop, source) as (_, sink, check):
            reader.assign([TopicPartition(sink, 0, 0)])
            feeder.start()
            try:
                warm_at = None
                while len(taken) < samples:
                    if (message := reader.poll(0.5)) is None:
                        check()
                        continue
                    now, due = time.perf_counter(), float(message.key())
                    warm_at = warm_at or now + 2 * WARM_UP_SECONDS
                    if due >= warm_at:
                        taken.append(now - due)
            finally:
                enough.set()
                feeder.join()
                producer.flush(_DEADLINE_SECONDS)
                reader.close()
        return np.array(taken)

    def delete(self, topic: str) -> None:
        self._admin.delete_topics([topic])[topic].result()

    @contextmanager
    def _running(self, loop: Loop, source: Input):
        servers, group, sink = (
            self._client["bootstrap.servers"],
            next(self._names),
            self._new_topic(source.partitions),
        )
        if loop.name == "serve":
            command = ["stream_gnb", "serve", "--client", loop.client, "--bootstrap-servers", servers]
            command += ["--input-topic", source.topic, "--output-topic", sink, "--group-id", group]
            command += ["--workers", str(loop.workers), *loop.flags]
        else:
            command = ["benchmarks.serving_peers", loop.name, loop.client, servers, source.topic, sink, group]
        python = _quix_python() if loop.name == "quix" else sys.executable
        deadline = time.monotonic() + _DEADLINE_SECONDS
        with (
            tempfile.TemporaryFile() as log,
            subprocess.Popen([python, "-m", *command], stderr=log) as process,
        ):

            def check() -> None:
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{loop} ended or stalled:\n{log.read().decode()}")

            try:
                yield group, sink, check
            finally:
                process.terminate()
        self.delete(sink)

    def _new_topic(self, partitions: int) -> str:
        name = next(self._names)
        self._admin.create_topics([NewTopic(name, partitions)])[name].result()
        return name

    def _is_stable(self, group: str, members: int) -> bool:
        answer = self._admin.describe_consumer_groups([group])[group]
        if answer.exception():
            return False
        return answer.result().state == ConsumerGroupState.STABLE and len(answer.result().members) == members

    def _committed(self, group: str, source: Input) -> int:
        partitions = [TopicPartition(source.topic, number) for number in range(source.partitions)]
        answer = self._admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group, partitions)])
        return sum(max(0, partition.offset) for partition in answer[group].result().topic_partitions)
