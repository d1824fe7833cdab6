"""Both clients keep the port's promises, on the real broker."""

import pytest
from msgspec.structs import replace

from stream_gnb.errors import InvalidSetting
from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.clients.polling import FETCH_BYTES, POLL_BYTES
from stream_gnb.kafka.clients.port import Outgoing, Partition
from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.kafka.topics import start_offsets
from stream_gnb.kafka.waiting import Waiter
from tests.kafka.group import CLIENTS, eventually


@pytest.fixture(params=CLIENTS)
def group(request, new_group):
    return new_group(client=request.param)


def read(clients, group, count, **arguments):
    partition = Partition(group.settings.input_topic, 0)
    consumer = clients.consumer(in_group=False, **arguments)
    consumer.read_from({partition: 0})
    return list(Waiter(group.settings).read_until(consumer, {partition: 0}, {partition: count}))


def test_only_the_headers_that_were_asked_for_are_read(group):
    headers = [[("trace", b"t0"), ("other", b"x")], [], [("trace", b"old"), ("trace", b"t2")]]
    with Clients(group.settings) as clients:
        records = Outgoing(group.settings.input_topic, 0, [None] * 3, [b"0", b"1", b"2"], headers)
        clients.producer(transactional=False).deliver([records])
        asked, not_asked = read(clients, group, 3, headers=["trace"]), read(clients, group, 3)
    assert [value for batch in asked for value in batch.headers["trace"]] == [b"t0", None, b"t2"]
    assert {name for batch in asked for name in batch.headers} == {"trace"}
    assert not any(batch.headers for batch in not_asked)


def test_start_from_finds_the_first_record_the_end_or_a_time(group):
    midnight_ms = 948_844_800_000  # 2000-01-26
    group.set_config(group.settings.input_topic, "retention.ms", "-1")
    for hour in range(4):
        group.send([b"{}"], partition=0, timestamp=midnight_ms + hour * 3_600_000)
    group.send([b"{}"], partition=1, timestamp=midnight_ms)
    partitions = [Partition(group.settings.input_topic, number) for number in (0, 1)]
    expected = {
        "earliest": [0, 0],
        "latest": [4, 1],
        "1960-01-01": [0, 0],
        "2000-01-26T01:30": [2, 1],
        "2000-01-26T03:00:00+02:00": [1, 1],
    }
    with Clients(group.settings) as clients:
        for start_from, offsets in expected.items():
            settings = replace(group.settings, start_from=start_from)
            found = start_offsets(clients.admin, settings, partitions, Waiter(settings))
            assert [found[partition] for partition in partitions] == offsets, start_from


def test_a_start_that_is_no_time_is_refused():
    with pytest.raises(InvalidSetting, match="start_from must be earliest, latest, or a time"):
        KafkaSettings(start_from="yesterday")


def test_a_groups_members_are_counted(group):
    waiter = Waiter(group.settings)
    with Clients(group.settings) as clients:

        def members():
            return waiter.retry("the group", lambda: clients.admin.members(group.settings.group_id))

        assert members() == 0
        with Clients(group.settings) as others:
            consumer = others.consumer(in_group=True)
            consumer.subscribe([group.settings.input_topic])
            eventually(lambda: consumer.poll(1, 0.2) or consumer.assignment, "an assignment")
            assert members() == 1
        eventually(lambda: members() == 0, "the member to leave")


def test_a_poll_of_large_compressed_records_is_bounded_by_their_unpacked_size(group):
    value = b"0" * 21_000
    producer = group.new_producer(**{"compression.type": "zstd", "linger.ms": 100})
    group.send([value] * 3_000, producer=producer, partition=0)
    with Clients(group.settings) as clients:
        counts = [len(batch.values) for batch in read(clients, group, 3_000)]
    assert sum(counts) == 3_000
    assert max(counts) * len(value) < 1.2 * POLL_BYTES


def test_a_record_larger_than_a_fetch_is_read(group):
    values = [b"small", group.rng.bytes(3 * FETCH_BYTES), b"last"]
    group.send(values, partition=0)
    with Clients(group.settings) as clients:
        assert [value for batch in read(clients, group, 3) for value in batch.values] == values
