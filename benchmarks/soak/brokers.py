"""Brokers that are killed, stay away, freeze, or are older."""

import json
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from confluent_kafka import ElectionType, TopicPartition
from confluent_kafka.admin import NewTopic

from benchmarks.soak.rig import DEFAULT_TIMEOUTS, EXACTLY_ONCE, Options, new_group
from stream_gnb.kafka import LocalBroker
from tests.kafka.faulty_worker import Fault
from tests.kafka.group import CLIENTS, Group, eventually

OLDER_KAFKA = "3.9.2"
_KAFKA_THAT_SKIPS_MARKERS = "4.4.0"
_ROOT = Path(__file__).parents[2]
_FREEZE_SECONDS = 13
_AWAY_SECONDS = 75  # Longer than the first release kept its markers.


def cluster(_: Options) -> None:
    """Each node of three is killed in turn under load, so every leader and coordinator is."""
    with LocalBroker(nodes=3) as broker, new_group(broker, partitions=6, **DEFAULT_TIMEOUTS) as group:
        pauses, led = [], []
        with group.feeding(2000):
            group.wait_until_shared(*(group.start(settings={"client": client}) for client in CLIENTS))
            # The workers' own topics are among these.
            assert {len(partition.replicas) for partition in _partitions(group)} == {3}
            for node in (1, 2, 3):
                _wait_for_three_replicas(group)
                group.wait_for_predictions(group.sent + 500)
                led.append(sum(partition.leader == node for partition in _partitions(group)))
                start = time.monotonic()
                broker.kill(node)
                time.sleep(1)
                _wait_for_all_that_was_sent(group)
                pauses.append(round(time.monotonic() - start, 1))
                broker.start()
        assert all(led)
        assert all(worker.process.is_alive() for worker in group.workers)
        group.assert_exactly_once()
    print(
        f"cluster: 3 nodes killed in turn, leading {led} partitions; caught up after {pauses} s; "
        f"{group.sent:,} events; {EXACTLY_ONCE}"
    )


def away(_: Options) -> None:
    """The state's leader is killed inside a transaction, is away while the others compact, and leads again.

    One group has a state topic from the first release, which its worker puts right. The other's keeps markers
    for just a second, to show that this does block a restore, and that the manual's cure works.
    """
    with LocalBroker(nodes=3, properties={"log.cleaner.backoff.ms": 200}) as broker, ExitStack() as running:
        sound, blocked = groups = [
            running.enter_context(new_group(broker, partitions=1, **DEFAULT_TIMEOUTS)) for _ in range(2)
        ]
        _create_state_topic_on_node_1(sound, marker_retention_ms=60_000)
        _create_state_topic_on_node_1(blocked, marker_retention_ms=1_000)
        with sound.feeding(40), blocked.feeding(40):
            for group in groups:
                group.start()
                group.wait_for_predictions(20)
            for group in groups:
                doomed = group.new_producer(**{"transactional.id": group.settings.group_id + "-doomed"})
                doomed.init_transactions()
                doomed.begin_transaction()
                doomed.produce(
                    group.settings.state_topic_name, b"never committed", b"snapshot/0", partition=1
                )
                doomed.flush()
            broker.kill(1)
            for group in groups:
                successor = group.new_producer(**{"transactional.id": group.settings.group_id + "-doomed"})
                successor.init_transactions()  # This aborts the transaction, on the two nodes that are left.
                _wait_for_all_that_was_sent(group)
            time.sleep(_AWAY_SECONDS)
        for group in groups:
            group.wait_for_predictions()
            group.workers[0].stop()

        broker.start()
        _wait_for_three_replicas(sound)
        for group in groups:
            _elect_node_1(group)
            group.feed(100)
            group.start()
        sound.assert_exactly_once()
        blocked.workers[1].wait_for(
            f'Waiting for the end of "{blocked.settings.state_topic_name}" partition 1'
        )
        assert "Restored" not in blocked.workers[1].log
        blocked.workers[1].stop()
        _cure_as_the_manual_says(blocked, [blocked.settings.state_topic_name])
        blocked.start()
        blocked.assert_exactly_once()
    print(f"away: a leader came back after {_AWAY_SECONDS} s, and the cure worked; {EXACTLY_ONCE}")


def leaderless(options: Options) -> None:
    """A transaction times out while its partitions have no leader, on a Kafka that then leaves it open."""
    quick_sweep = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 100}
    for client in options.clients:
        with (
            LocalBroker(version=_KAFKA_THAT_SKIPS_MARKERS, properties=quick_sweep) as broker,
            new_group(broker, client=client) as group,
        ):
            assert any(_does_a_crash_block(broker, group) for _ in range(20))
            topics = [group.settings.state_topic_name, group.settings.output_topic, "__consumer_offsets"]
            _cure_as_the_manual_says(group, topics)
            group.start()
            group.assert_exactly_once()
    print(f"leaderless: a restore was blocked, and the cure worked; {EXACTLY_ONCE}")


def freeze(options: Options) -> None:
    """The broker stands still for longer than every time-out. What follows is a race, so it is run often."""
    with LocalBroker() as broker, ExitStack() as running:
        groups = [
            running.enter_context(new_group(broker, client=client, **DEFAULT_TIMEOUTS))
            for client in options.clients * 2
        ]
        pauses: dict[str, list[float]] = {client: [] for client in options.clients}
        with ExitStack() as feeding:
            for group in groups:
                feeding.enter_context(group.feeding(100))
                group.start()
            for _ in range(3):
                for group in groups:
                    group.wait_for_predictions(group.sent + 20)
                with broker.frozen():
                    time.sleep(_FREEZE_SECONDS)
                for group, seconds in _seconds_to_catch_up(groups).items():
                    pauses[group.settings.client].append(seconds)
        for group in groups:
            group.assert_exactly_once()
    for client, seconds in pauses.items():
        print(f"freeze: {client} caught up after {seconds} s (target: 10 s); {EXACTLY_ONCE}")
    assert max(map(max, pauses.values())) < 10


def older_kafka(_: Options) -> None:
    """The suite's fault tests and client tests, on the oldest Kafka that is tested."""
    tests = ["tests/kafka/faults", "tests/kafka/clients"]
    command = [sys.executable, "-m", "pytest", "-q", "-n", "4", "--kafka-version", OLDER_KAFKA, *tests]
    subprocess.run(command, cwd=_ROOT, check=True)


def _partitions(group: Group) -> list:
    topics = group.admin.list_topics(timeout=30).topics
    return [partition for topic in topics.values() for partition in topic.partitions.values()]


def _wait_for_three_replicas(group: Group) -> None:
    eventually(lambda: all(len(partition.isrs) == 3 for partition in _partitions(group)), "three replicas")


def _wait_for_all_that_was_sent(group: Group) -> None:
    _seconds_to_catch_up([group])


def _seconds_to_catch_up(groups: list[Group]) -> dict[Group, float]:
    """Until each has predicted all that it had been sent by now."""
    start, wanted, seconds = time.monotonic(), {group: range(group.sent) for group in groups}, {}

    def have_caught_up() -> bool:
        for group, ids in wanted.items():
            if group not in seconds and group.count_predictions() and all(n in group.seen for n in ids):
                seconds[group] = round(time.monotonic() - start, 1)
        return len(seconds) == len(groups)

    eventually(have_caught_up, lambda: "\n".join(group.logs() for group in groups if group not in seconds))
    return seconds


def _does_a_crash_block(broker: LocalBroker, group: Group) -> bool:
    """It is a race inside the broker, which giving up many partitions makes likelier."""
    group.create_topic(f"ballast-{len(group.workers)}", 100)
    with group.feeding():
        group.start(Fault("offsets", "kill")).wait_for_exit()
    broker.kill()
    broker.start()
    worker = group.start()
    eventually(lambda: "Restored" in worker.log or "A blocked restore" in worker.log, group.logs)
    worker.stop()
    return "Restored" not in worker.log


def _create_state_topic_on_node_1(group: Group, marker_retention_ms: int) -> None:
    name = group.settings.state_topic_name
    eager = {"cleanup.policy": "compact", "segment.ms": "1000", "min.cleanable.dirty.ratio": "0"}
    config = eager | {"delete.retention.ms": str(marker_retention_ms)}
    group.admin.create_topics([NewTopic(name, 2, replica_assignment=[[1, 2, 3]] * 2, config=config)])[
        name
    ].result()


def _elect_node_1(group: Group) -> None:
    name = group.settings.state_topic_name
    group.admin.elect_leaders(ElectionType.PREFERRED, [TopicPartition(name, 1)]).result()
    eventually(lambda: group.admin.list_topics(name, 30).topics[name].partitions[1].leader == 1, "node 1")


def _cure_as_the_manual_says(group: Group, topics: list[str]) -> None:
    page = (_ROOT / "docs" / "operating.md").read_text()
    find, abort = re.findall(r"(?m)^python (-m kafka\.admin .*)", page)

    def run(command: str, topic: str, number: int) -> str:
        command = command.replace("127.0.0.1:9092", group.settings.servers.split(",")[0])
        command = command.replace("-t fraud-state -p 1", f"-t {topic} -p {number}")
        return subprocess.check_output([sys.executable, *command.split()], text=True)

    for topic in topics:
        for number in range(group.partitions(topic)):
            for producer in json.loads(run(find, topic, number)).popitem()[1]["active_producers"]:
                if producer["current_transaction_start_offset"] >= 0:
                    named = abort
                    for field in ("producer_id", "producer_epoch", "coordinator_epoch"):
                        named = named.replace(field.upper(), str(producer[field]))
                    run(named, topic, number)
