"""A restore reads only as much of the state topic as it needs, and never less."""

import pytest

from stream_gnb.kafka.clients.port import Partition
from stream_gnb.kafka.session import SAVE_ALL_SECONDS
from stream_gnb.kafka.state import tails
from stream_gnb.kafka.state.store import Store
from tests.kafka.driver import Driver
from tests.kafka.test_task import AN_HOUR, events, weight


@pytest.fixture
def offsets_read(monkeypatch):
    monkeypatch.setattr(tails, "FIRST_TAIL", 4)
    add, found = Store._add, []
    monkeypatch.setattr(Store, "_add", lambda store, batch: (found.extend(batch.offsets), add(store, batch)))
    return found


def test_entries_that_never_change_are_saved_again_so_that_a_short_tail_has_them(offsets_read):
    driver = Driver(partitions=2)
    driver.send(events(10), 1)
    session = driver.start()
    driver.run(session)
    for number in range(100):
        driver.send(events(1, 10 + number), 0)
        driver.run(session, seconds=0.1)
    driver.clock.now += SAVE_ALL_SECONDS
    driver.run(session)

    offsets_read.clear()
    assert weight(driver.start(0).context.model.current) == 110
    assert len(offsets_read) < 30 < 200 < len(driver.state_keys())


def test_a_longer_tail_is_read_for_a_quiet_peer_and_for_old_waiting_rows(offsets_read):
    driver = Driver(partitions=2)
    driver.send(events(10), 1)
    driver.send(events(5, 10, labelled=False), 0)
    session = driver.start(late_labels=AN_HOUR)
    driver.run(session)
    for number in range(100):
        driver.send(events(1, 20 + number), 0)
        driver.run(session, seconds=0.1)
    assert weight(driver.state().model()) == 110

    successor = driver.start(0, late_labels=AN_HOUR)
    driver.send([{"id": number, "label": 0} for number in range(10, 15)], 0)
    driver.run(successor)
    assert weight(successor.context.model.current) == 115


def test_the_shard_of_a_partition_that_the_input_no_longer_has_stays_in_the_model(offsets_read):
    driver = Driver(partitions=2)
    driver.send(events(10), 1)
    driver.run(driver.start())
    topic = driver.settings.input_topic
    driver.topics[topic] = driver.topics[topic]._replace(partitions=1)
    del driver.logs[Partition(topic, 1)]
    session = driver.start()
    for number in range(50):
        driver.send(events(1, 10 + number), 0)
        driver.run(session, seconds=0.1)
    assert weight(driver.start().context.model.current) == weight(driver.state().model()) == 60
