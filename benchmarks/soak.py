"""The fault runs that are too long for the test suite, on real brokers. A broken invariant fails the run."""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import product

import click
import numpy as np

from stream_gnb.kafka import KafkaSettings, LocalBroker, export_model
from tests.kafka.faulty_worker import Fault
from tests.kafka.group import CLIENTS, Group, WorkerProcess, eventually

DEFAULT_TIMEOUTS = {
    name: getattr(KafkaSettings(), name) for name in ("session_timeout_ms", "transaction_timeout_ms")
}


@contextmanager
def new_group(broker: LocalBroker, **arguments: object) -> Iterator[Group]:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Group(broker.bootstrap_servers, folder, **arguments)) as group,
    ):
        yield group


def kills(kill_count: int, events: int, seed: int, **_: object) -> None:
    """Three workers, on both clients, are killed at random moments while events keep coming.

    Time-outs are cut to seconds, which only shortens the wait after each kill.
    """
    quick = {
        "group.min.session.timeout.ms": 1000,
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 250,
    }
    timeouts = {"session_timeout_ms": 2000, "transaction_timeout_ms": 2000}
    with (
        LocalBroker(properties=quick) as broker,
        new_group(broker, partitions=6, seed=seed, **timeouts) as group,
    ):
        workers = [group.start(settings={"client": CLIENTS[n % 2]}) for n in range(3)]
        in_transaction = 0
        for kill in range(kill_count):
            group.wait_until_shared(*workers)
            share = group.draw(events * (kill + 1) // kill_count - group.sent)
            moment, place = group.rng.integers(5, 20), group.rng.integers(3)
            for tick, part in enumerate(np.array_split(share, 20)):
                group.send(part)
                if tick == moment:
                    time.sleep(group.rng.uniform(0, 0.02))
                    workers[place].kill()
            in_transaction += re.findall(r" (begin|commit)$", workers[place].log, re.M)[-1:] == ["begin"]
            workers[place] = group.start(settings={"client": CLIENTS[kill % 2]})
            group.wait_for_predictions()
        group.assert_exactly_once()
        written = len(group.read(group.settings.output_topic, "read_uncommitted"))
    print(
        f"kills: {kill_count} over {group.sent:,} events, {in_transaction} of them inside a transaction; "
        f"{written - group.sent:,} predictions aborted; 0 lost, 0 repeated; the model equals the offline fit"
    )


def cluster(**_: object) -> None:
    """Each node of three is killed in turn under load, so every leader and coordinator is."""
    with LocalBroker(nodes=3) as broker, new_group(broker, partitions=6, **DEFAULT_TIMEOUTS) as group:
        group.wait_until_shared(*(group.start(settings={"client": client}) for client in CLIENTS))

        def partitions() -> list:
            topics = group.admin.list_topics(timeout=30).topics
            return [partition for topic in topics.values() for partition in topic.partitions.values()]

        # The workers' own topics are among these.
        assert {len(partition.replicas) for partition in partitions()} == {3}
        pauses, led = [], []
        with group.feeding(2000):
            for node in (1, 2, 3):
                eventually(
                    lambda: all(len(partition.isrs) == 3 for partition in partitions()), "three replicas"
                )
                group.wait_for_predictions(group.sent + 500)
                led.append(sum(partition.leader == node for partition in partitions()))
                start = time.monotonic()
                broker.kill(node)
                time.sleep(1)
                wanted = range(group.sent)
                eventually(
                    lambda w=wanted: group.count_predictions() and all(n in group.seen for n in w), "all"
                )
                pauses.append(round(time.monotonic() - start, 1))
                broker.start()
        assert all(led)
        assert all(worker.process.is_alive() for worker in group.workers)
        group.assert_exactly_once()
    print(
        f"cluster: 3 nodes killed in turn, leading {led} partitions; caught up after {pauses} s; "
        f"{group.sent:,} events; 0 lost, 0 repeated; the model equals the offline fit"
    )


def takeover(clients: tuple[str, ...], **_: object) -> None:
    """From `kill -9` of one of two workers until every partition produces again, under default settings."""
    # Between transactions, and at the worst moment inside one. It is all waiting, so they run side by side.
    cases = list(product(clients, ("commit", "offsets")))
    with (
        LocalBroker(properties={"group.initial.rebalance.delay.ms": 3000}) as broker,
        ThreadPoolExecutor() as pool,
    ):
        times = list(pool.map(lambda case: _takeover_seconds(broker, *case), cases))
    for (client, step), seconds in zip(cases, times, strict=True):
        print(f"takeover: {seconds:.1f} s on {client}, killed after {step} (target: 25 s)")
    assert max(times) < 25


def _takeover_seconds(broker: LocalBroker, client: str, step: str) -> float:
    with new_group(broker, partitions=4, client=client, **DEFAULT_TIMEOUTS) as group:
        victim = group.start(Fault(step, "kill", nth=10))
        group.wait_until_shared(victim, group.start())
        with group.feeding():
            victim.wait_for_exit()
        killed_at = float(re.findall(r"(\S+) FAULT", victim.log)[0])
        group.feed(200)
        group.wait_for_predictions()
        seconds = time.time() - killed_at
        group.assert_exactly_once()
    return seconds


def scale(clients: tuple[str, ...], long_run: int, **_: object) -> None:
    """One worker's memory over a long run, and the time that it takes to read the state back."""
    for client in clients:
        with (
            LocalBroker() as broker,
            new_group(broker, partitions=4, client=client, **DEFAULT_TIMEOUTS) as group,
        ):
            block = [json.dumps(event).encode() for event in group.draw(10_000)]
            # Small commits first: it is commits, not events, that lengthen the state topic.
            _feed_until(group, block, long_run // 100)
            group.drain({"max_poll_records": 50})
            # All at once, so that the worker's buffers are as full at the first sample as at the last.
            _feed_until(group, block, long_run)
            worker, megabytes = _timed_start(group, long_run // 100), []
            for events in range(long_run // 10, long_run + 1, long_run // 10):
                eventually(lambda n=events: sum(group.ends(group.settings.output_topic)) >= n, "events", 600)
                megabytes.append(_resident_megabytes(worker))
            print(f"scale: {client} held {megabytes} MB after each {long_run // 10:,} events")
            eventually(
                lambda g=group: sum(export_model(g.settings).class_counts.values()) == long_run, "the end"
            )
            worker.stop()
            _timed_start(group, long_run)
            assert megabytes[-1] < 1.15 * megabytes[0]


def _feed_until(group: Group, block: list[bytes], total: int) -> None:
    producer = group.new_producer(**{"compression.type": "lz4", "linger.ms": 100})
    for number in range((total - sum(group.ends(group.settings.input_topic))) // len(block)):
        group.send(block, producer=producer, partition=number % 4)


def _timed_start(group: Group, events: int) -> WorkerProcess:
    worker = group.start().wait_for("Restored")
    seconds = float(re.findall(r"Restored .* in (\S+) s", worker.log)[0])
    print(f"scale: {group.settings.client} restored in {seconds} s after {events:,} events (target: 5 s)")
    assert seconds < 5
    return worker


def _resident_megabytes(worker: WorkerProcess) -> int:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(worker.process.pid)])) // 1024


PARTS = {part.__name__: part for part in (kills, cluster, takeover, scale)}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--kills", "kill_count", default=100, show_default=True)
@click.option(
    "--events", default=1_000_000, show_default=True, help="Events over which the kills are spread."
)
@click.option(
    "--long-run", default=10_000_000, show_default=True, help="Events in `scale`; a multiple of a million."
)
@click.option("--client", "clients", multiple=True, type=click.Choice(CLIENTS), default=CLIENTS)
@click.option("--seed", default=0, show_default=True)
def main(parts: tuple[str, ...], **options: object) -> None:
    """Run the named parts, or all of them.

    Example: python -m benchmarks.soak kills --kills 10 --events 100000
    """
    for name in parts or PARTS:
        start = time.monotonic()
        PARTS[name](**options)
        print(f"{name}: passed in {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
