"""Drives real sessions with no broker and a set clock. It proves no guarantee: `faults/` does that."""

import json
from collections import defaultdict

from stream_gnb.kafka import KafkaSettings, Monitor, Worker
from stream_gnb.kafka.clients.port import Assignment, Fetched, Partition, Topic
from stream_gnb.kafka.decoder import Decoder
from stream_gnb.kafka.errors import ClientError
from stream_gnb.kafka.session import Session
from stream_gnb.kafka.state import GroupState
from stream_gnb.kafka.state.store import Store
from stream_gnb.kafka.topics import input_topics
from stream_gnb.kafka.waiting import Waiter


class SetClock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def monotonic(self):
        return self.now

    time = monotonic


class Driver:
    """The cluster, and the `Clients` and `Admin` of each session on it."""

    def __init__(self, partitions=1, **settings):
        self.settings = kafka = KafkaSettings(**settings)
        self.clock = SetClock()
        written = [kafka.output_topic, kafka.dead_letter_topic_name, kafka.state_topic_name]
        self.topics = {name: Topic(name, partitions) for name in input_topics(kafka) + written}
        self.topics[kafka.state_topic_name] = Topic("state", partitions + 1)
        self.logs = defaultdict(list)  # Of (key, value, timestamp), by partition.
        self.group_offsets = {}
        self.members = {}  # Each session's consumer.
        self.admin, self.monitor = self, Monitor()

    def send(self, records, partition=0, topic=None):
        for record in records:
            value = json.dumps(record).encode() if isinstance(record, dict) else record
            self.append(Partition(topic or self.settings.input_topic, partition), None, value)

    def append(self, partition, key, value):
        self.logs[partition].append((key, value, round(self.clock.now * 1000)))

    def start(self, *numbers, **arguments):
        """A new worker, which is given these partitions, or else all."""
        settings = Worker(self.settings, **arguments).settings
        waiter = Waiter(self.settings)
        session = Session(
            settings, self.topics, self, Decoder(settings, waiter), waiter, self.monitor, self.clock
        )
        self.members[session] = self._last_member
        self.assign(session, *numbers or range(self.topics[self.settings.input_topic].partitions))
        session.start()
        return session

    def assign(self, session, *numbers):
        partitions = frozenset(Partition(t, n) for t in input_topics(self.settings) for n in numbers)
        for member in self.members.values():
            if member.assignment and member.assignment.partitions & partitions:
                member.is_fenced = True
        member = self.members[session]
        member.assignment, member.positions, member.is_fenced = Assignment(partitions, member), {}, False

    def run(self, *sessions, seconds=1.0):
        for _ in range(round(seconds / 0.05)):
            self.clock.now += 0.05
            for session in sessions:
                session.turn()

    def records(self, topic):
        return [record for partition, log in self.logs.items() if partition.topic == topic for record in log]

    def predictions(self):
        return [json.loads(value) for _, value, _ in self.records(self.settings.output_topic)]

    def dead_letters(self):
        return [json.loads(value) for _, value, _ in self.records(self.settings.dead_letter_topic_name)]

    def state_keys(self):
        return [key.decode() for key, _, _ in self.records(self.settings.state_topic_name)]

    def state(self):
        name = self.settings.state_topic_name
        store = Store(self, name, self.topics[name].partitions, Waiter(self.settings))
        store.load_all_snapshots()
        return GroupState(name, store.manifest(), store.snapshots())

    # The port

    def describe(self, names):
        return {name: self.topics[name] for name in names}

    def offsets(self, partitions, bound):
        return {partition: 0 if bound == "first" else len(self.logs[partition]) for partition in partitions}

    def consumer(self, *, in_group, headers=()):
        consumer = _Consumer(self)
        if in_group:
            self._last_member = consumer
        return consumer

    def producer(self, *, transactional):
        return _Producer(self)


class _Consumer:
    def __init__(self, cluster):
        self.assignment, self.positions, self.is_fenced = None, {}, False
        self._cluster, self._paused = cluster, set()
        self.pause, self.resume = self._paused.add, self._paused.discard

    def subscribe(self, topics):
        self.positions = {}

    def committed(self, partitions):
        return {p: offset for p, offset in self._cluster.group_offsets.items() if p in partitions}

    def read_from(self, offsets):
        self.positions = dict(offsets)
        self._paused.clear()

    def poll(self, max_records, timeout_seconds):
        fetched = []
        for partition, start in self.positions.items():
            records = self._cluster.logs[partition][start : start + max_records]
            if records and partition not in self._paused:
                keys, values, timestamps = zip(*records, strict=True)
                end = self.positions[partition] = start + len(records)
                fetched.append(Fetched(partition, keys, values, range(start, end), timestamps, end))
        return fetched

    def close(self):
        self.positions = {}


class _Producer:
    def __init__(self, cluster):
        self._cluster = cluster

    def begin(self):
        self._outgoing = []

    def deliver(self, outgoing):
        self._outgoing += outgoing

    def advance(self, offsets, assignment):
        if assignment.membership.is_fenced:
            raise ClientError("fenced")
        self._offsets = offsets

    def commit(self):
        for topic, number, keys, values, *_ in self._outgoing:
            for key, value in zip(keys, values, strict=True):
                self._cluster.append(Partition(topic, number), key, value)
        self._cluster.group_offsets |= self._offsets
