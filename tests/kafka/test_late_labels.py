import signal
import time

import pytest

from stream_gnb import StreamGNBError
from stream_gnb.kafka import Refusal, export_model
from stream_gnb.stream import LateLabels, WrongMapping
from tests.kafka.faulty_worker import Fault
from tests.kafka.group import CLIENTS, eventually

AN_HOUR = LateLabels(wait_seconds=3600)
A_DAY = LateLabels(wait_seconds=86_400, default="low")
DAY_MS = 86_400_000
YESTERDAY_MS = int(time.time() - 86_400) * 1000


def split(events):
    """The events without their labels, and the labels on their own."""
    labels = [{"id": event["id"], "label": event.pop("label")} for event in events]
    return events, labels


def with_label_topic(new_group, **arguments):
    return new_group(label_topic=f"labels-{time.time_ns()}", **arguments)


def learned(group):
    return sum(export_model(group.settings).class_counts.values())


@pytest.mark.parametrize("place", ["the input topic", "a label topic"])
def test_100_000_shuffled_late_labels_and_kills_give_the_offline_fit(new_group, place):
    timeouts = {"transaction_timeout_ms": 8000, "partitions": 4, "max_poll_records": 5000}
    group = new_group(**timeouts) if place == "the input topic" else with_label_topic(new_group, **timeouts)
    events, labels = split(group.draw(100_000))
    due = group.rng.integers(-50, 30_000, size=len(labels)) + range(len(labels))  # A few come early.
    arrivals = [(n, event, None) for n, event in enumerate(events)]
    arrivals += [
        (at, label, group.settings.label_topic) for at, label in zip(due.tolist(), labels, strict=True)
    ]
    for at, record, topic in sorted(arrivals, key=lambda arrival: arrival[0]):
        group.send([record], topic, flush=False, timestamp=YESTERDAY_MS + at)
    group.send([])

    faults = [Fault("state", "kill", nth=6), Fault("offsets", "kill", nth=7), Fault("commit", "kill", nth=7)]
    for fault, client in zip(faults, CLIENTS * 2, strict=False):
        victim = group.start(fault, settings={"client": client}, late_labels=AN_HOUR)
        assert victim.wait_for("FAULT kill").wait_for_exit() == -signal.SIGKILL
    assert 0 < learned(group) < 100_000
    group.start(late_labels=AN_HOUR, settings={"client": "confluent"})
    group.start(late_labels=AN_HOUR)
    group.assert_exactly_once()
    assert group.dead_letters() == []


def test_waiting_rows_survive_a_restart_and_their_log_is_trimmed(new_group):
    group = new_group(partitions=1, max_poll_records=100)
    events, labels = split(group.draw(1000))
    group.send(events)
    assert group.drain(late_labels=AN_HOUR).learned == 0
    with pytest.raises(
        Refusal, match="1,000 rows wait for labels, but `label_wait_seconds` is no longer set"
    ):
        group.drain()
    group.send(labels)
    assert group.drain(late_labels=AN_HOUR).learned == 1000
    group.assert_exactly_once()

    state = {message.key(): message.value() for message in group.read(group.settings.state_topic_name)}
    chunks = [value for key, value in state.items() if key.startswith(b"journal/")]
    assert len(chunks) >= 10
    assert sum(chunk is not None for chunk in chunks) <= 1


def test_live_accuracy_is_scored_on_the_prediction_that_was_published(new_group):
    group = new_group(partitions=1)
    group.feed(6)
    group.drain(late_labels=AN_HOUR)
    events, labels = split(group.draw(500))
    group.send(events)
    group.drain(late_labels=AN_HOUR)
    group.send(labels)
    counts = group.drain(late_labels=AN_HOUR)
    published = [prediction["prediction"] for prediction in group.predictions()[6:]]
    right = sum(guess == label["label"] for guess, label in zip(published, labels, strict=True))
    assert (counts.scored, counts.correct) == (500, right)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_backlog_of_events_does_not_overtake_its_labels(new_group, client):
    group = with_label_topic(new_group, client=client, max_poll_records=200)
    events, labels = split(group.draw(6000))
    for n, (event, label) in enumerate(zip(events, labels, strict=True)):
        group.send([event], flush=False, timestamp=YESTERDAY_MS + 1000 * n)
        group.send([label], group.settings.label_topic, flush=False, timestamp=YESTERDAY_MS + 1000 * (n + 5))
    group.send([])
    counts = group.drain(late_labels=LateLabels(wait_seconds=10, default="never"))
    assert (counts.defaulted, counts.orphans) == (0, 0)
    group.assert_exactly_once()


@pytest.mark.parametrize("client", CLIENTS)
def test_a_quiet_label_topic_holds_up_neither_predictions_nor_the_default_class(new_group, client):
    group = with_label_topic(new_group, client=client, partitions=1)
    unfinished = group.new_producer(**{"transactional.id": group.settings.label_topic})
    unfinished.init_transactions()
    unfinished.begin_transaction()
    group.send([{"id": 0, "label": "fraud"}], group.settings.label_topic, unfinished, timestamp=YESTERDAY_MS)
    events, _ = split(group.draw(100, label="low"))
    group.send(events, timestamp=YESTERDAY_MS)
    # In a backlog, one record alone cannot be told from a wrong stamp.
    group.send(
        [{"id": f"later-{n}", "features": {"a": 1}} for n in range(16)], timestamp=YESTERDAY_MS + 61_000
    )
    counts = group.drain(late_labels=LateLabels(wait_seconds=60, default="low"))
    assert (counts.predicted, counts.defaulted) == (116, 100)
    group.assert_equals_offline_fit(export_model(group.settings))


def test_a_label_with_no_event_ends_as_a_dead_letter_from_the_label_topic(new_group):
    group, late = with_label_topic(new_group, partitions=1), LateLabels(wait_seconds=60)
    group.send([{"id": "stray", "label": "low"}], group.settings.label_topic, timestamp=YESTERDAY_MS)
    assert group.drain(late_labels=late).orphans == 0
    group.feed(5)
    assert group.drain(late_labels=late).orphans == 1
    (letter,) = group.dead_letters()
    assert letter["source"] == {"topic": group.settings.label_topic, "partition": 0, "offset": 0}


def test_a_flood_of_orphans_that_expire_at_once_is_committed(new_group, start_broker):
    # A broker that enforces time-outs promptly, so that a small flood stands for a large one.
    broker = start_broker(properties={"transaction.abort.timed.out.transaction.cleanup.interval.ms": 100})
    group, late = new_group(broker.bootstrap_servers, partitions=1), LateLabels(wait_seconds=60)
    group.send(({"id": f"stray-{n}", "label": "low"} for n in range(150_000)), timestamp=YESTERDAY_MS)
    group.drain({"client": "confluent"}, late_labels=late)
    group.feed(50)
    too_short = {"transaction_timeout_ms": 400, "outage_timeout_seconds": 60}
    assert group.drain(too_short, late_labels=late).orphans == 150_000
    assert len(group.read(group.settings.dead_letter_topic_name)) == 150_000
    group.assert_exactly_once()


def test_one_record_from_the_far_future_expires_nothing(new_group):
    group = new_group(partitions=1)
    group.set_config(group.settings.input_topic, "message.timestamp.after.max.ms", str(2**62))
    events, labels = split(group.draw(100))
    group.send(events)
    group.send(group.draw(1), timestamp=2 * YESTERDAY_MS)
    eventually(lambda: group.ends(group.settings.input_topic) == [101], "the record from the future")
    group.send(labels)
    group.drain(late_labels=AN_HOUR)
    group.assert_exactly_once()


def test_on_a_quiet_live_topic_one_record_ends_the_waits_that_are_over(new_group):
    group = new_group(partitions=1)
    group.send(split(group.draw(100, label="low"))[0])
    late = LateLabels(wait_seconds=1, default="low")
    assert group.drain(late_labels=late).defaulted == 0
    time.sleep(1.1)
    group.send([{"id": "later", "features": {"a": 1}}])
    assert group.drain(late_labels=late).defaulted == 100


def a_week(group, count):
    """Events from over a week ago, their labels an hour later, and records that end all their waits."""
    events, labels = split(group.draw(count))
    stamps = [YESTERDAY_MS - 10 * DAY_MS + n * 7 * DAY_MS // count for n in range(count)]
    records = [(stamp, event, None) for stamp, event in zip(stamps, events, strict=True)]
    records += [
        (stamp + 3_600_000, label, group.settings.label_topic)
        for stamp, label in zip(stamps, labels, strict=True)
        if label["label"] != A_DAY.default
    ]
    records += [(YESTERDAY_MS, {"id": f"later-{n}", "features": {"a": 1}}, None) for n in range(100)]
    return sorted(records, key=lambda record: record[0])


@pytest.mark.parametrize(
    ("place", "client"), list(zip(["the input topic", "a label topic"], CLIENTS, strict=True))
)
def test_wrong_stamps_in_a_backlog_lose_no_label_across_a_kill(new_group, place, client):
    settings = {"partitions": 2, "client": client, "transaction_timeout_ms": 3000, "max_poll_records": 1000}
    group = new_group(**settings) if place == "the input topic" else with_label_topic(new_group, **settings)
    records = a_week(group, 10_000)
    # Those that are ahead are the dangerous ones. All the labels are still in time for their own events.
    labelled = {record["id"] for _, record, _ in records if "label" in record}
    choices = [n for n, (_, record, _) in enumerate(records) if record["id"] in labelled]
    wrong = {choices[0], *group.rng.choice(choices, len(records) // 100 - 1).tolist()}
    for n, (stamp, record, topic) in enumerate(records):
        if n in wrong:
            stamp = [YESTERDAY_MS + DAY_MS, -1, 1, stamp + 2 * DAY_MS][n % 4]
        group.send([record], topic, flush=False, timestamp=stamp)
    group.send([])
    victim = group.start(Fault("commit", "kill", nth=5), late_labels=A_DAY)
    assert victim.wait_for("FAULT kill").wait_for_exit() == -signal.SIGKILL
    group.drain(late_labels=A_DAY)
    group.assert_equals_offline_fit(export_model(group.settings))
    assert group.dead_letters() == []


def test_labels_that_were_published_in_bulk_are_joined(new_group):
    group = with_label_topic(new_group, partitions=2, max_poll_records=500)
    for stamp, record, topic in a_week(group, 4000):
        group.send([record], topic, flush=False, **{} if topic else {"timestamp": stamp})
    group.send([])
    group.drain(late_labels=A_DAY)
    group.assert_equals_offline_fit(export_model(group.settings))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [("path", "0 found their events. One was rejected"), ("id", "claim-"), ("hash", "murmur2_random")],
)
def test_labels_that_miss_their_events_stop_the_group_before_any_default(new_group, mistake, message):
    group = with_label_topic(new_group, partitions=2)
    other = group.new_producer(partitioner="consistent_random" if mistake == "hash" else "murmur2_random")
    events = group.new_producer(partitioner="murmur2_random")
    for stamp, record, topic in a_week(group, 2000):
        if topic and mistake == "path":
            record = {"id": record["id"], "verdict": record["label"]}
        elif topic and mistake == "id":
            record = record | {"id": f"claim-{record['id']}"}
        group.send([record], topic, other if topic else events, flush=False, timestamp=stamp)
    group.send([], producer=other)
    group.send([], producer=events)
    with pytest.raises(WrongMapping, match=message):
        group.drain(late_labels=A_DAY)
    assert A_DAY.default not in export_model(group.settings).classes


def test_a_label_topic_needs_a_wait_and_as_many_partitions_as_the_input(new_group):
    group = new_group(partitions=2)
    labels = {"label_topic": f"{group.settings.group_id}-labels"}
    group.create_topic(labels["label_topic"], 3)
    with pytest.raises(StreamGNBError, match="needs `label_wait_seconds`"):
        group.drain(labels)
    with pytest.raises(Refusal, match=r"has 2 partitions but .* has 3"):
        group.drain(labels, late_labels=AN_HOUR)
