"""`serve` on a real broker, beside River loops and a loop that only copies records.

    python -m benchmarks.serving [--quick] [--client CLIENT] [ROW...]

The broker, the loop and the observer share this machine's cores.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from benchmarks.results import Result
from benchmarks.serving_rig import Input, Loop, Rig, events
from stream_gnb import StreamingGNB
from stream_gnb.kafka import LocalBroker, pacing

CLIENTS = ("kafka-python", "confluent")
SHAPES = ((10, 2), (12, 3))
# Input for each second of timing. A loop that reaches the end sooner is timed up to there.
RECORDS_PER_SECOND = {"kafka-python": 150_000, "confluent": 600_000}
NESTED = ("--id", "payload.id", "--label", "payload.review.is", "--features", "payload.after")
PATHS = {
    "nested": ("nested paths", NESTED, 1),
    "late": ("late labels", ("--label-wait-seconds", "3600"), 2),
    "bad": ("one bad record in a hundred", (), 1),
}
ROWS = ("river", "copy", "latency", "workers", *PATHS, "sharing")


class Bench:
    """Each topic is filled once, and each loop timed once, however many rows use it."""

    def __init__(self, servers: str, clients: Sequence[str], quick: bool) -> None:
        seconds = 1.5 if quick else 3.0
        self.clients = clients
        self.shapes = SHAPES[:1] if quick else SHAPES
        self.rig = Rig(servers, seconds)
        self._records = int((seconds + 1.5) * max(RECORDS_PER_SECOND[client] for client in clients))
        self._input = cache(self._fill)
        self._rate = cache(self.rig.records_per_second)
        # Untimed, so that whoever goes first does not meet a cold JVM.
        self.rig.records_per_second(Loop("copy", clients[-1]), self._input(SHAPES[0], "plain", 1))

    def rate(self, loop: Loop, shape: tuple[int, int] = SHAPES[0], layout="plain", partitions=1) -> float:
        return self._rate(loop, self._input(shape, layout, partitions))

    def _fill(self, shape: tuple[int, int], layout: str, partitions: int) -> Input:
        return self.rig.fill(
            events(*shape, layout), self._records // (1 if layout == "plain" else 2), partitions
        )


def throughput(bench: Bench, client: str, peer: Loop, peer_name: str, target: float) -> Result:
    rates = {
        _name(shape): (bench.rate(Loop("serve", client), shape), bench.rate(peer, shape))
        for shape in bench.shapes
    }
    note = "; ".join(
        f"{shape}: {ours:,.0f} against {theirs:,.0f} events/s" for shape, (ours, theirs) in rates.items()
    )
    ratios = {shape: ours / theirs for shape, (ours, theirs) in rates.items()}
    return Result(f"serve on {client}", peer_name, ratios, target, note)


def against_river(bench: Bench, client: str) -> Iterator[Result]:
    targets = {"kafka-python": {"kafka-python": 3, "confluent": 2}, "confluent": {"confluent": 8}}
    for peer, target in targets[client].items():
        yield throughput(bench, client, Loop("river", peer), f"{peer} + json + River, at least once", target)


def against_copying(bench: Bench, client: str) -> Iterator[Result]:
    target = {"kafka-python": 0.8, "confluent": 0.5}[client]
    yield throughput(bench, client, Loop("copy", client), "a transactional loop that only copies", target)


def latency(bench: Bench, client: str) -> Iterator[Result]:
    (our_median, ours), (their_median, theirs) = (
        1000 * np.percentile(bench.rig.latencies(Loop(name, client), events(*SHAPES[0]), 1000), [50, 99])
        for name in ("serve", "copy")
    )
    note = f"p99 {ours:.0f} against {theirs:.0f} ms; median {our_median:.0f} against {their_median:.0f} ms"
    name = f"p99 latency at 1,000 events/s on {client}"
    yield Result(name, "the copying loop", {_name(SHAPES[0]): theirs / ours}, 0.5, note)


def two_workers(bench: Bench, client: str) -> Iterator[Result]:
    one, two = (bench.rate(Loop("serve", client, workers=workers), partitions=4) for workers in (1, 2))
    note = f"{two:,.0f} against {one:,.0f} events/s, on 4 partitions"
    yield Result(f"two workers on {client}", "one worker", {_name(SHAPES[0]): two / one}, None, note)


def slow_path(bench: Bench, client: str, layout: str) -> Iterator[Result]:
    name, flags, records_per_event = PATHS[layout]
    plain = bench.rate(Loop("serve", client))
    ours = bench.rate(Loop("serve", client, flags), layout=layout) / records_per_event
    note = f"{ours:,.0f} against {plain:,.0f} events/s"
    yield Result(f"serve on {client}, {name}", "plain events", {_name(SHAPES[0]): ours / plain}, 1 / 3, note)


def sharing(partitions=100, workers=50, events_per_partition=1000, prediction_bytes=180) -> Iterator[Result]:
    """On paper, from measured snapshot sizes: the bytes that all workers read to follow one another."""
    earned = events_per_partition * prediction_bytes
    ratios, notes = {}, []
    for features, classes in ((10, 2), (100, 10), (500, 40)):
        model = StreamingGNB()
        rows = np.random.default_rng(0).normal(size=(10 * classes, features))
        model.learn_many(rows, np.arange(len(rows)) % classes)
        size = len(model.to_bytes())
        interval = max(pacing.SHARE_INTERVAL_SECONDS, size * partitions / (pacing.SHARE_ALLOWANCE + earned))
        read = workers * partitions * size / interval
        shape = _name((features, classes))
        ratios[shape] = partitions * earned / read
        notes.append(f"{shape}: {size / 1e3:,.1f} kB every {interval:,.1f} s, {read / 1e6:.1f} MB/s")
    notes.append(
        f"at any rate, at most {workers * pacing.SHARE_ALLOWANCE / 1e6:g} MB/s "
        f"plus {workers / partitions:.0%} of the predictions' bytes"
    )
    name = f"sharing state at {partitions} partitions and {workers} workers (on paper)"
    rate = partitions * events_per_partition
    peer = f"the {rate * prediction_bytes / 1e6:.0f} MB/s of predictions at {rate:,} events/s"
    yield Result(name, peer, ratios, 1, "; ".join(notes))


def measure(quick: bool, rows: Sequence[str] = ROWS, clients: Sequence[str] = CLIENTS) -> Iterator[Result]:
    timed = {"river": against_river, "copy": against_copying, "latency": latency, "workers": two_workers}
    if on_broker := [row for row in rows if row != "sharing"]:
        with LocalBroker() as broker:
            bench = Bench(broker.bootstrap_servers, clients, quick)
            for row in on_broker:
                for client in clients:
                    yield from slow_path(bench, client, row) if row in PATHS else timed[row](bench, client)
    if "sharing" in rows:
        yield from sharing()


def _name(shape: tuple[int, int]) -> str:
    return "{}x{}".format(*shape)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--client", choices=CLIENTS)
    parser.add_argument("--quick", action="store_true", help="one shape, and half the time")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(unknown)}")
    for result in measure(
        arguments.quick, arguments.rows or ROWS, [arguments.client] if arguments.client else CLIENTS
    ):
        print(result, flush=True)
