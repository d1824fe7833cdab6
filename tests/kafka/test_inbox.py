"""The clock, from fetched records to what is learned. A list stands in for the broker, and time is set."""

import json
import os
from dataclasses import dataclass, field

import msgspec
import numpy as np
import pytest

from stream_gnb import StreamingGNB
from stream_gnb.kafka.clients.port import Fetched, Partition
from stream_gnb.kafka.inbox import Inbox, TopicReader
from stream_gnb.kafka.state import Cursor
from stream_gnb.stream import LabelJoin, LateLabels, Processor, WrongMapping
from stream_gnb.stream.clock import Clock
from tests.stream.feed import Fed, Stored, batch_of, event, label

HOUR, DAY, NOW = 3600, 86_400, 1_800_000_000.0
EVENTS, LABELS = 0, 1


class Recording(StreamingGNB):
    """Notes the label that each event is learned with, and the time. An event's one feature is its number."""

    def __init__(self, **settings):
        super().__init__(calibrated=False, **settings)
        self.lessons = {}

    def process_rows(self, rows, *arguments, **options):
        if rows.labels is not None and rows.names:
            for x, y, time in zip(rows.values[:, 0], rows.labels.tolist(), rows.times, strict=True):
                if y is not None:
                    assert x not in self.lessons
                    self.lessons[int(x)] = y, time
        return super().process_rows(rows, *arguments, **options)


@dataclass
class Worker:
    """One partition's task, with a session's polling and pausing."""

    topics: int = 1
    wait: float | None = DAY
    half_life: float | None = None
    poll: int = 500
    now: float = NOW
    fed: Fed = field(default_factory=Fed)

    def __post_init__(self):
        self.logs, self.stored = [[] for _ in range(self.topics)], Stored()
        self.model = Recording(half_life=self.half_life)
        self.join = self.wait and LabelJoin(LateLabels(wait_seconds=self.wait, default="ok"))
        self._read_from([0] * self.topics, [None] * self.topics)

    def send(self, *records):
        for topic, document, stamp in records:
            self.logs[topic % self.topics].append((json.dumps(document).encode(), stamp))

    def restart(self, after=0):
        self.now += after
        self.join = self.join and self.stored.restored(self.join)
        stored = [msgspec.msgpack.encode(reader.clock) for reader in self.inbox.readers]
        clocks = [msgspec.msgpack.decode(data, type=Clock) for data in stored]
        self._read_from([reader.cursor.next for reader in self.inbox.readers], clocks)

    def turn(self, skip=None):
        for topic, (reader, log) in enumerate(zip(self.inbox.readers, self.logs, strict=True)):
            start = self._positions[topic]
            if topic != skip and (part := log[start : start + self.poll]) and not reader.is_ahead(self.poll):
                values, stamps = zip(*part, strict=True)
                end = self._positions[topic] = start + len(part)
                in_ms = [-1 if stamp is None else int(stamp * 1000) for stamp in stamps]
                reader.add(
                    Fetched(reader.partition, [None] * len(part), values, range(start, end), in_ms, end)
                )
            reader.end = len(log)
        if taken := self.inbox.take(self.now):
            records, timing = taken
            batch, processor = (
                batch_of(list(map(json.loads, records.values)), 0, records.times),
                self._processor,
            )
            self.fed.add(processor.process(batch, join=self.join, timing=timing))
            while self.join and self.join.is_overdue:
                self.fed.add(processor.expire(self.join))

    def drain(self, rng=None):
        for _ in range(5000):
            if all(r.cursor.next == len(log) for r, log in zip(self.inbox.readers, self.logs, strict=True)):
                return self
            self.now += 0.5
            self.turn(skip=rng and rng.integers(4))  # Either topic's fetch may come late.
            if rng and rng.random() < min(self.poll / 3000, 0.1):
                self.restart()
        raise AssertionError("The inbox is stuck.")

    def learned(self):
        return {number: y for number, (y, _) in self.model.lessons.items()}

    def _read_from(self, offsets, clocks):
        self._positions, self._processor = offsets, Processor(self.model)
        readers = [
            TopicReader(Partition(str(topic), 0), Cursor("", 0, offsets[topic]), len(log), clocks[topic])
            for topic, log in enumerate(self.logs)
        ]
        self.inbox = Inbox(*readers, half_life=self.half_life, wait_seconds=self.wait)


def week(rng, count, start, span=7 * DAY, delay=(0.5 * HOUR, 20 * HOUR)):
    """Records in order of time, and each event's class. Only frauds get a label. The traffic has gaps."""
    gaps = rng.exponential(size=count) * np.where(rng.random(count) < 0.002, count / 5, 1)
    times = start + span * np.cumsum(gaps) / gaps.sum()
    classes = {n: "fraud" if rng.random() < 0.3 else "ok" for n in range(count)}
    records = [(EVENTS, event(n, n), time) for n, time in enumerate(times)]
    records += [
        (LABELS, label(n, y), times[n] + rng.uniform(*delay)) for n, y in classes.items() if y != "ok"
    ]
    return sorted(records, key=lambda record: record[2]), classes


def disturbed(rng, records, now, in_a_run):
    """1% of the stamps are wrong, each topic's first among them. Also gives those records' ids."""
    count, firsts = len(records) // 100, {0, next((n for n, r in enumerate(records) if r[0] == LABELS), 0)}
    chosen = rng.choice(len(records), count - 2, replace=False)
    if in_a_run:
        chosen = min(chosen[0], len(records) - 2 * count) + np.arange(count - 2)
    records, ids, how = list(records), set(), rng.integers(6)
    for index in {*firsts, *chosen.tolist()}:
        topic, document, stamp = records[index]
        wrong = [now, None, 0, stamp + rng.uniform(0, 2 * DAY), stamp - rng.uniform(0, 2 * DAY), 2 * now]
        records[index] = topic, document, wrong[how if in_a_run else rng.integers(6)]
        ids.add(document["id"])
    return records, ids


def run_through(worker, rng, records, arrivals):
    """Send the records in runs, each at the real time at which its last one arrives."""
    sent = 0
    while sent < len(records):
        count = len(records) if arrivals is None else int(rng.integers(1, worker.poll + 1))
        worker.send(*records[sent : sent + count])
        sent = min(sent + count, len(records))
        worker.now = worker.now if arrivals is None else max(worker.now, arrivals[sent - 1])
        if arrivals is None:
            worker.restart()
        elif arrivals[-1] == arrivals[0] and sent < len(records):
            worker.now += 0.001
            worker.turn()
            continue
        worker.drain(rng)


# A replay is a producer that sends old records to a worker that keeps up with it.
FEEDS = [f"{feed}, {where}" for feed in ("backlog", "live", "replay") for where in ("scattered", "in a run")]
# One seed for each case, and each a poll size in turn. The variable asks for more.
SEEDS = range(int(os.environ.get("CLOCK_TEST_SEEDS", 1)))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("topics", [1, 2])
@pytest.mark.parametrize("how", FEEDS)
def test_wrong_stamps_change_the_fate_of_their_own_events_at_most(how, topics, seed):
    rng, start = np.random.default_rng([seed, topics, FEEDS.index(how)]), NOW - 12 * DAY
    poll = [100, 5000, 7][(seed + topics + FEEDS.index(how)) % 3]
    records, classes = week(rng, 1000 if poll == 7 else 4000, start)
    records += [(EVENTS, event(None, -1), NOW - 2 * DAY + n) for n in range(100)]
    arrivals = {"b": None, "l": [record[2] for record in records], "r": [NOW] * len(records)}[how[0]]
    worker = Worker(topics, poll=poll, now=start if how[0] == "l" else NOW)
    records, ids = disturbed(rng, records, NOW, in_a_run="run" in how)
    run_through(worker, rng, records, arrivals)
    learned = worker.learned()
    assert {n for n, y in classes.items() if learned.get(n) != y} <= ids
    assert worker.fed.counts.predicted == len(classes) + 100


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("how", FEEDS)
def test_wrong_stamps_change_no_other_weight_under_a_half_life(how, seed):
    rng, start = np.random.default_rng([seed, FEEDS.index(how)]), NOW - 12 * DAY
    poll = [100, 5000, 7][(seed + FEEDS.index(how)) % 3]
    times = start + np.cumsum(rng.exponential(200, size=1000 if poll == 7 else 3000))
    records, ids = disturbed(
        rng, [(0, event(n, n, label="a"), t) for n, t in enumerate(times)], NOW, "run" in how
    )
    arrivals = {"b": None, "l": times, "r": [NOW] * len(times)}[how[0]]
    worker = Worker(wait=None, half_life=DAY, poll=poll, now=start if how[0] == "l" else NOW)
    worker.send(*records[:2])
    run_through(worker, rng, records[2:], arrivals if arrivals is None else arrivals[2:])
    learned_at = np.array([worker.model.lessons[n][1] for n in range(len(times))])
    others = np.delete(np.arange(len(times)), list(ids))
    assert np.abs(learned_at - times)[others].max() < 0.02 * DAY
    assert np.mean(np.abs(learned_at - times)[others] < 0.01) > 0.98
    assert (learned_at - times).max() < 1.01 * DAY
    due = np.exp2((times - times[-1]) / DAY).sum()
    assert 0.5 * due < worker.model.class_counts["a"] < 1.02 * due


@pytest.mark.parametrize("topics", [1, 2])
def test_stamps_of_producers_that_disagree_a_little_lose_no_label(topics):
    rng = np.random.default_rng(topics)
    records, classes = week(rng, 4000, NOW - 12 * DAY)
    records = [(topic, document, stamp + rng.uniform(-HOUR, HOUR)) for topic, document, stamp in records]
    records += [(EVENTS, event(None, -1), NOW - 2 * DAY)] * 100
    records, ids = disturbed(rng, records, NOW, in_a_run=False)
    run_through(worker := Worker(topics), rng, records, None)
    learned = worker.learned()
    assert {n for n, y in classes.items() if learned.get(n) != y} <= ids


@pytest.mark.parametrize("topics", [1, 2])
@pytest.mark.parametrize("last", [(EVENTS, event(None)), (LABELS, label("stray"))], ids=["event", "label"])
def test_on_a_quiet_live_topic_one_record_ends_the_waits_that_are_over(topics, last):
    worker = Worker(topics, wait=60)
    for n in range(40):
        worker.now += 0.5
        worker.send((EVENTS, event(n, n), worker.now - 0.2))
        worker.drain()
    worker.restart(after=50)
    worker.send((*last, worker.now))
    assert worker.drain().fed.counts.defaulted == 30


def test_live_one_record_from_ten_minutes_ahead_ends_no_wait():
    worker = Worker(wait=60)
    worker.send(*[(EVENTS, event(n, n), NOW) for n in range(2000)], (EVENTS, event(None), NOW + 600))
    assert worker.drain().join.waiting == 2000


@pytest.mark.parametrize("topics", [1, 2])
def test_future_stamps_at_the_end_of_an_old_log_end_no_wait(topics):
    worker = Worker(topics)
    worker.send(*[(EVENTS, event(n, n), NOW - 2 * DAY + n) for n in range(2000)])
    worker.send(*[(EVENTS, event(None), NOW + HOUR)] * 50)
    worker.drain().send((LABELS, label(7, "fraud"), NOW - 2 * DAY + HOUR))
    assert worker.drain().learned() == {7: "fraud"}


@pytest.mark.parametrize("ahead", [10, HOUR])
def test_waits_end_on_time_when_every_stamp_is_ahead_of_the_worker(ahead):
    worker = Worker(wait=60.2)
    for n in range(100):
        worker.send((EVENTS, event(n, n), worker.now + ahead))
        worker.drain().now += 0.5
    assert worker.learned().keys() == set(range(39))


def test_a_producer_whose_clock_is_always_ahead_brings_an_old_log_up_to_date():
    worker = Worker(wait=60)
    worker.send(*[(EVENTS, event(None), NOW - 9 * DAY)] * 50)
    worker.drain().send((EVENTS, event(1, 1), NOW + HOUR), *[(EVENTS, event(None), NOW + HOUR)] * 1100)
    worker.drain().now += 61
    worker.send(*[(EVENTS, event(None), worker.now + HOUR)] * 40)
    assert worker.drain().learned() == {1: "ok"}


def test_an_event_from_a_fast_clock_waits_in_full_after_a_lull():
    worker = Worker(wait=60)
    worker.send(*[(EVENTS, event(None), NOW)] * 50)
    worker.drain().now += HOUR
    worker.send((EVENTS, event(1, 1), worker.now + 600), (EVENTS, event(None), worker.now))
    worker.drain().send((LABELS, label(1, "fraud"), worker.now))
    assert worker.drain().learned() == {1: "fraud"}


def test_a_topic_without_stamps_goes_by_real_time():
    worker = Worker(wait=60)
    for n in range(3):
        worker.send((EVENTS, event(n, n), None))
        worker.drain().now += 40
    assert worker.learned() == {0: "ok"}


def test_a_lone_first_record_is_not_held_for_long():
    worker = Worker(wait=None, half_life=DAY)
    worker.send((EVENTS, event(0), NOW))
    assert 1 <= worker.drain().now - NOW <= 1.5


@pytest.mark.parametrize("topics", [1, 2])
@pytest.mark.parametrize("shuffled", [False, True])
def test_labels_that_were_published_in_bulk_are_joined(topics, shuffled):
    rng = np.random.default_rng(0)
    records, classes = week(rng, 3000, NOW - 7 * DAY - 60)
    labels = [(LABELS, label(n, "fraud"), NOW - 1) for n in range(-500, 3000) if classes.get(n) != "ok"]
    worker = Worker(topics)
    worker.send(*[record for record in records if record[0] == EVENTS])
    worker.send(*(labels[n] for n in (rng.permutation if shuffled else range)(len(labels))))
    worker.restart()
    learned = worker.drain(rng).learned()
    assert all(learned.get(n) == y for n, y in classes.items() if y == "fraud")
    assert worker.fed.counts.defaulted > 1000


@pytest.mark.parametrize("topics", [1, 2])
def test_a_late_bulk_of_labels_is_joined_while_it_is_still_being_sent(topics):
    worker = Worker(topics, wait=60)
    worker.send(*[(EVENTS, event(n, n), NOW) for n in range(300)])
    worker.drain().now += 600
    for first in range(0, 300, 50):
        worker.send(*[(LABELS, label(n, "fraud"), worker.now) for n in range(first, first + 50)])
        worker.drain()
    assert worker.model.class_counts == {"fraud": 300}


@pytest.mark.parametrize("topics", [1, 2])
@pytest.mark.parametrize("how", ["backlog", "live"])
def test_labels_with_the_wrong_ids_stop_the_stream_before_any_default(topics, how):
    rng, start = np.random.default_rng(0), NOW - 8 * DAY
    records, _ = week(rng, 3000, start)
    records = [(t, d if t == EVENTS else label(f"claim-{d['id']}"), time) for t, d, time in records]
    worker = Worker(topics, poll=50, now=start if how == "live" else NOW)
    with pytest.raises(WrongMapping, match=r'0 found their events\. One is for the id "claim-'):
        run_through(worker, rng, records, [record[2] for record in records] if how == "live" else None)
    assert worker.learned() == {}


@pytest.mark.parametrize("how", ["backlog", "live"])
def test_labels_of_events_from_before_the_stream_began_do_not_stop_it(how):
    rng, start = np.random.default_rng(0), NOW - 5 * DAY
    times = start + np.arange(4000) * 3 * DAY / 4000
    records = [(EVENTS, event(n, n), times[n]) for n in range(1500, 4000)]
    records += [(LABELS, label(n, "fraud"), times[n] + 0.9 * DAY) for n in range(0, 4000, 3)]
    records.sort(key=lambda record: record[2])
    worker = Worker(2, poll=50, now=start if how == "live" else NOW)
    run_through(worker, rng, records, [record[2] for record in records] if how == "live" else None)
    assert all(worker.learned()[n] == "fraud" for n in range(1500, 4000, 3))
