"""A worker's tasks through commit, rebalance and restore, with no broker."""

import numpy as np
import pytest

from stream_gnb import StreamingGNB
from stream_gnb.kafka import Refusal, pacing
from stream_gnb.kafka.clients.port import Partition
from stream_gnb.kafka.errors import ClientError
from stream_gnb.stream import LateLabels
from tests.kafka.driver import Driver

AN_HOUR = LateLabels(wait_seconds=3600)


def events(count, first=0, width=2, classes=2, labelled=True):
    rng = np.random.default_rng(first)
    return [
        {"id": n, "features": {f"f{i}": rng.normal(n % classes) for i in range(width)}}
        | ({"label": n % classes} if labelled else {})
        for n in range(first, first + count)
    ]


def weight(model):
    return sum(model.class_counts.values())


def test_a_partition_moves_with_its_shard_and_its_waiting_rows():
    driver = Driver(partitions=2)
    driver.send(events(10), 0)
    driver.send(events(10, 10) + events(4, 20, labelled=False), 1)
    first = driver.start(late_labels=AN_HOUR)
    driver.run(first)

    second = driver.start(1, late_labels=AN_HOUR)
    driver.assign(first, 0)
    driver.send([{"id": n, "label": 0} for n in range(20, 24)], 1)
    driver.run(first, second)

    assert sorted(prediction["id"] for prediction in driver.predictions()) == list(range(24))
    for model in (driver.state().model(), first.context.model.current, second.context.model.current):
        assert model.class_counts == {0: 14, 1: 10}


def test_in_a_backlog_small_fetches_are_gathered_and_the_last_of_them_is_not_held_back(monkeypatch):
    driver = Driver(partitions=3)
    for partition in range(3):
        driver.send(events(1_000, 1_000 * partition), partition)
    session = driver.start()
    consumer = driver.members[session]
    poll = consumer.poll
    monkeypatch.setattr(consumer, "poll", lambda most, seconds: poll(50, seconds))

    driver.run(session, seconds=0.35)
    assert not driver.predictions()
    driver.run(session, seconds=0.25)
    assert len(driver.predictions()) >= 3 * 50 * (12 - pacing.GATHERED_POLLS)
    driver.run(session, seconds=0.4)
    assert sorted(prediction["id"] for prediction in driver.predictions()) == list(range(3_000))
    assert len([key for key in driver.state_keys() if key.startswith("snapshot")]) < 20


def test_what_a_former_owner_had_not_committed_is_done_again_by_the_next():
    driver = Driver()
    driver.send(events(10))
    former = driver.start()
    driver.run(former)
    driver.send(events(5, 10))
    following = driver.start()
    with pytest.raises(ClientError, match="fenced"):
        driver.run(former)
    driver.run(following)
    assert [prediction["id"] for prediction in driver.predictions()] == list(range(15))
    assert weight(driver.state().model()) == 15


@pytest.mark.parametrize("model", [{}, {"half_life": 60}])
def test_events_that_teach_nothing_are_published_at_once_and_write_no_shard(model):
    driver = Driver(partitions=48)
    driver.send(events(40, width=200, classes=20))
    session = driver.start(model=model)
    driver.run(session, seconds=3)
    shards = driver.state_keys().count("snapshot/0")
    for n in range(40, 50):
        driver.send(events(1, n, width=200, labelled=False))
        driver.run(session, seconds=0.25)
        assert driver.predictions()[-1]["id"] == n
    assert driver.state_keys().count("snapshot/0") == shards

    driver.run(driver.start(model=model))
    assert len(driver.predictions()) == 50
    assert weight(driver.state().model()) == pytest.approx(40, rel=0.1)


def test_labels_for_a_large_model_on_many_partitions_are_published_within_a_second():
    driver = Driver(partitions=48)
    driver.send(events(40, width=200, classes=20))
    session = driver.start()
    driver.run(session, seconds=3)
    for n in range(40, 44):
        driver.send(events(1, n, width=200, classes=20))
        driver.run(session, seconds=0.9)
        assert driver.predictions()[-1]["id"] == n


def test_a_large_adaptive_shard_holds_up_no_prediction_and_is_saved_at_the_stop():
    driver = Driver(partitions=48)
    driver.send(events(40, width=1000, classes=20))
    session = driver.start(model={"adaptive": True})
    driver.run(session, seconds=10)
    for n in range(40, 43):
        driver.send(events(1, n, width=200, labelled=False))
        driver.run(session, seconds=0.25)
        assert driver.predictions()[-1]["id"] == n
    assert driver.state().snapshots[0].shard != session.context.model.shards[0].to_bytes()
    session.finish()
    assert driver.state().snapshots[0].shard == session.context.model.shards[0].to_bytes()


@pytest.mark.parametrize("given", [None, {"smoothing": 3}, StreamingGNB(smoothing=3, adaptive=True)])
def test_a_setting_that_is_not_given_is_taken_from_the_group(given):
    driver = Driver()
    driver.send([{"id": 0, "shop": 7, "label": "ok"}])
    began = StreamingGNB(smoothing=3, adaptive=True, categorical=["shop"], calibrated=False)
    driver.run(driver.start(model=began))
    driver.send([{"id": 1, "shop": 7, "label": "ok"}])
    driver.run(driver.start(model=given))
    model = driver.state().model()
    assert (model.settings, model.category_counts("ok", "shop")) == (began.settings, {7: 2})


@pytest.mark.parametrize("given", [{"calibrated": True}, StreamingGNB(calibrated=True)])
def test_a_setting_that_is_given_must_be_the_groups(given):
    driver = Driver()
    driver.send(events(2))
    driver.run(driver.start(model={"calibrated": False}))
    with pytest.raises(Refusal, match="learned with calibrated=False, not True"):
        driver.start(model=given)


def test_a_reset_replaces_the_model_and_keeps_offsets_and_waiting_rows():
    driver = Driver(partitions=2)
    driver.send(events(10) + events(1, 10, labelled=False), 1)
    running = driver.start(late_labels=AN_HOUR)
    driver.run(running)

    topic, number, (key,), (value,), *_ = driver.state().reset_records(
        StreamingGNB(smoothing=2), running.context.plan
    )
    driver.append(Partition(topic, number), key, value)
    driver.run(running)
    assert running.context.model.current.classes == []
    driver.send([{"id": 10, "label": 0}], 1)
    driver.run(driver.start(late_labels=AN_HOUR))
    model = driver.state().model()
    assert (model.smoothing, model.class_counts, len(driver.predictions())) == (2, {0: 1}, 11)
