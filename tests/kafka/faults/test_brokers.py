"""Brokers that die, refuse writes, and compact."""

import socket
import struct

import pytest

from stream_gnb.kafka import BrokerUnavailable, KafkaSettings, Worker, export_model
from stream_gnb.kafka.topics import COMPACTED
from tests.kafka.faulty_worker import Fault
from tests.kafka.group import CLIENTS, eventually


def test_a_broker_is_killed_and_then_stays_down_for_longer_than_every_timeout(new_group, start_broker):
    broker = start_broker()
    groups = [
        new_group(broker.bootstrap_servers, client=client, connect_timeout_seconds=3) for client in CLIENTS
    ]
    impatient = new_group(broker.bootstrap_servers, outage_timeout_seconds=1, connect_timeout_seconds=3)
    with groups[0].feeding(), groups[1].feeding():
        for group in groups:
            group.start()
        for group in groups:
            group.wait_for_predictions(100)
        broker.kill()
        broker.start()
        for group in groups:
            group.wait_for_predictions(group.sent + 100)

        impatient.start().wait_for("commit")
        broker.kill()
        assert impatient.workers[0].wait_for_exit() == 3
        # For the broker, or for the input's offsets if it was looking for a plan just then.
        log = impatient.workers[0].wait_for("Giving up after").log
        assert "Waiting for the broker" in log or "Waiting for the input's offsets" in log
        for group in groups:
            group.workers[0].wait_for("Cannot reach Kafka")
        broker.start()
    for group in groups:
        assert group.workers[0].process.is_alive()
        group.assert_exactly_once()


def test_transactions_that_time_out_while_the_broker_restarts_do_not_stay_open(new_group, start_broker):
    broker = start_broker(properties={"transaction.abort.timed.out.transaction.cleanup.interval.ms": 100})
    group = new_group(broker.bootstrap_servers, partitions=100)
    producers = [
        group.new_producer(**{"transactional.id": str(number), "transaction.timeout.ms": 2000})
        for number in range(8)
    ]
    for producer in producers:
        producer.init_transactions()
    for producer in producers:
        producer.begin_transaction()
        producer.produce(group.settings.input_topic, b"never committed", partition=0)
    for producer in producers:
        producer.flush()
    broker.kill()
    broker.start()
    group.send([b"committed"], partition=0)
    assert [record.value() for record in group.read(group.settings.input_topic)] == [b"committed"]


@pytest.mark.parametrize("client", CLIENTS)
def test_an_unreachable_broker_is_one_clear_error(client):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        settings = KafkaSettings(bootstrap_servers=address, client=client, connect_timeout_seconds=0.5)
        with pytest.raises(BrokerUnavailable, match=f"^Cannot reach Kafka at {address} .*(refused|REFUSED)"):
            Worker(settings).run()


def test_a_broker_that_advertises_an_address_out_of_reach_is_one_clear_error(start_broker):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        servers = start_broker(
            properties={"advertised.listeners": f"PLAINTEXT://{address}"}
        ).bootstrap_servers
        for client in CLIENTS:
            settings = KafkaSettings(bootstrap_servers=servers, client=client, connect_timeout_seconds=4)
            with pytest.raises(BrokerUnavailable, match=f"^Cannot reach Kafka at {servers} .*{address}"):
                Worker(settings).run()


@pytest.mark.parametrize("client", CLIENTS)
def test_nothing_is_learned_while_only_the_output_topic_refuses_writes(new_group, client):
    group = new_group(client=client)
    group.create_topic(group.settings.output_topic, 2, {"max.message.bytes": "100"})
    group.feed(20)
    worker = group.start().wait_for("Dropping uncommitted work")
    assert export_model(group.settings).classes == []
    group.set_config(group.settings.output_topic, "max.message.bytes", "1048588")
    group.feed(200)
    assert worker.process.is_alive()
    group.assert_exactly_once()


def test_a_batch_that_is_too_large_for_the_output_topic_is_split(new_group):
    group = new_group(outage_timeout_seconds=1)
    group.create_topic(group.settings.output_topic, 2, {"max.message.bytes": "5000"})
    group.feed(500)
    group.drain()
    group.assert_exactly_once()


def test_a_worker_gives_up_when_the_output_topic_goes_on_refusing(new_group):
    group = new_group(outage_timeout_seconds=1)
    group.create_topic(group.settings.output_topic, 2, {"max.message.bytes": "100"})
    group.feed(20)
    with pytest.raises(BrokerUnavailable, match=r"Giving up .* MessageSizeTooLarge"):
        group.drain()


def test_predictions_that_expire_unsent_are_not_committed_as_published(new_group):
    quick_expiry = {"delivery_timeout_ms": 2000, "request_timeout_ms": 1000}
    group = new_group(max_poll_records=100, transaction_timeout_ms=10_000, options=quick_expiry)
    group.feed(600)
    worker = group.start(Fault("poll", "hold_back_predictions"))
    group.assert_exactly_once()
    assert "restoring from Kafka: KafkaTimeoutError: Expiring" in worker.log


def empty_control_batches(segment):
    data, count = segment.read_bytes(), 0
    while len(data) >= 61:
        length, attributes, records = struct.unpack_from(">8xi9xh34xi", data)
        count += bool(attributes & 0x20) and records == 0
        data = data[12 + length :]
    return count


def test_a_cold_start_after_compaction(new_group, start_broker, tmp_path):
    broker = start_broker(tmp_path / "broker", properties={"log.cleaner.backoff.ms": 100})
    group = new_group(broker.bootstrap_servers, partitions=1, max_poll_records=20)
    state = group.settings.state_topic_name
    eager = {"segment.ms": "100", "delete.retention.ms": "1", "min.compaction.lag.ms": "0"}
    group.create_topic(state, 2, COMPACTED | eager | {"min.cleanable.dirty.ratio": "0"})

    def has_empty_control_batch():
        try:
            return any(map(empty_control_batches, tmp_path.glob(f"broker/*/data/{state}-1/*.log")))
        except FileNotFoundError:  # The cleaner swapped the segment.
            return False

    group.feed(200)
    group.drain()
    # Fencing aborts as a time-out does, with a marker that the cleaner empties but keeps.
    dead, successor = (group.new_producer(**{"transactional.id": "dead"}) for _ in range(2))
    dead.init_transactions()
    dead.begin_transaction()
    dead.produce(state, b"never committed", b"snapshot/0", partition=1)
    dead.flush()
    successor.init_transactions()
    worker = group.start()
    with group.feeding():
        eventually(has_empty_control_batch, "compaction")
    worker.stop()
    assert len(group.read(state)) < sum(group.ends(state)) / 2

    for client in CLIENTS:
        group.feed(100)
        group.drain({"client": client, "outage_timeout_seconds": 1})
    group.assert_exactly_once()
