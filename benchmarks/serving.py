"""`serve` on a real broker, beside River loops, Quix Streams and a loop that only copies records.

    python -m benchmarks.serving [--quick] [--client CLIENT] [ROW...]

The broker, the loop and the observer share this machine's cores.
"""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from benchmarks.results import Result
from benchmarks.serving_formats import FORMATS, framed_events
from benchmarks.serving_rig import Input, Loop, Rig, events
from stream_gnb import StreamingGNB
from stream_gnb.kafka import LocalBroker, pacing
from stream_gnb.local.registry import LocalRegistry
from stream_gnb.model import Coded, Rows
from stream_gnb.plan import Batch
from stream_gnb.stream import Processor
from stream_gnb.stream.feature_watch import FeatureWatch
from stream_gnb.stream.scorecard import WINDOW, LiveScorecard

CLIENTS = ("kafka-python", "confluent")
SHAPES = ((10, 2), (12, 3))
MODELS = ((), ("--no-calibrated",))  # The flags of the default model, and of the plain one.
SECONDS = 2.0  # of timing, after a warm-up
# Input for each second of timing. A loop that reaches the end sooner is timed up to there.
RECORDS_PER_SECOND = {"kafka-python": 150_000, "confluent": 600_000}
NESTED = ("--id", "payload.id", "--label", "payload.review.is", "--features", "payload.after")
PATHS = {
    "nested": ("nested paths", NESTED, 1),
    "late": ("late labels", ("--label-wait-seconds", "3600"), 2),
    "bad": ("one bad record in a hundred", (), 1),
}
ROWS = ("river", "quix", "plain", "reasons", "copy", "latency", "workers", *PATHS, "formats", "sharing")


class Trial(NamedTuple):
    loop: Loop
    shape: tuple[int, int] = SHAPES[0]
    layout: str = "plain"
    partitions: int = 1


class Bench:
    """Each topic is filled once, and each trial timed once a round, however many rows use it."""

    def __init__(self, servers: str, clients: Sequence[str], quick: bool, running: ExitStack) -> None:
        self._running = running
        self.shapes = SHAPES[:1] if quick else SHAPES
        self.rig = Rig(servers, SECONDS)
        self._rounds = 1 if quick else 2
        self._records = int((SECONDS + 1.5) * max(RECORDS_PER_SECOND[client] for client in clients))
        self._input = cache(self._fill)
        self._rate = cache(self._time)
        self._time(Trial(Loop("copy", clients[-1])), 0)  # So that whoever goes first meets a warm JVM.

    @cached_property
    def registry_url(self) -> str:
        return self._running.enter_context(LocalRegistry()).url

    def rates(self, *trials: Trial) -> list[float]:
        """Records a second. The trials take turns, and each one's best round counts."""
        rounds = [[self._rate(trial, number) for trial in trials] for number in range(self._rounds)]
        return np.max(rounds, axis=0).tolist()

    def _time(self, trial: Trial, round_number: int) -> float:
        return self.rig.records_per_second(
            trial.loop, self._input(trial.shape, trial.layout, trial.partitions)
        )

    def _fill(self, shape: tuple[int, int], layout: str, partitions: int) -> Input:
        records = self._records if layout == "plain" else self._records // 2
        source = (
            framed_events(*shape, layout, self.registry_url) if layout in FORMATS else events(*shape, layout)
        )
        return self.rig.fill(source, records, partitions)


def throughput(
    bench: Bench, client: str, peer: Loop, peer_name: str, target: float | None, model: tuple[str, ...] = ()
) -> Result:
    ratios, notes = {}, []
    for shape in bench.shapes:
        ours, theirs = bench.rates(Trial(Loop("serve", client, model), shape), Trial(peer, shape))
        ratios[_name(shape)] = ours / theirs
        notes.append(f"{_name(shape)}: {ours:,.0f} against {theirs:,.0f} events/s")
    return Result(f"{_serve(model)} on {client}", peer_name, ratios, target, "; ".join(notes))


def against_river(bench: Bench, client: str) -> Iterator[Result]:
    targets = {"kafka-python": {"kafka-python": 7, "confluent": 2}, "confluent": {"confluent": 8}}
    for peer, target in targets[client].items():
        for model in MODELS:
            name = f"{peer} + json + River, at least once"
            yield throughput(bench, client, Loop("river", peer), name, target, model)


def against_quix_streams(bench: Bench, client: str) -> Iterator[Result]:
    name, target = "Quix Streams + River's Hoeffding tree, exactly once", 5 if client == "confluent" else None
    yield throughput(bench, client, Loop("quix", "confluent"), name, target)


def against_the_plain_model(bench: Bench, client: str) -> Iterator[Result]:
    yield throughput(
        bench, client, Loop("serve", client, ("--no-calibrated",)), "serve --no-calibrated", None
    )


def with_reasons(bench: Bench, client: str) -> Iterator[Result]:
    for model in MODELS:
        without, ours = bench.rates(
            *(Trial(Loop("serve", client, (*model, *flags))) for flags in ((), ("--reasons", "3")))
        )
        name, note = (
            f"{_serve(model)} --reasons 3 on {client}",
            f"{ours:,.0f} against {without:,.0f} events/s",
        )
        yield Result(name, "no reasons", {_name(SHAPES[0]): ours / without}, 0.5, note)


def against_json(bench: Bench, client: str) -> Iterator[Result]:
    framed = Loop("serve", client, ("--schema-registry-url", bench.registry_url))
    for layout, name in FORMATS.items():
        on_json, ours = bench.rates(Trial(Loop("serve", client)), Trial(framed, layout=layout))
        note = f"{ours:,.0f} against {on_json:,.0f} events/s"
        yield Result(f"serve on {client}, {name}", "JSON", {_name(SHAPES[0]): ours / on_json}, 0.7, note)


def against_copying(bench: Bench, client: str) -> Iterator[Result]:
    target = {"kafka-python": 0.8, "confluent": 0.5}[client]
    for model in MODELS:
        name = "a transactional loop that only copies"
        yield throughput(bench, client, Loop("copy", client), name, target, model)


def latency(bench: Bench, client: str) -> Iterator[Result]:
    (our_median, ours), (their_median, theirs) = (
        1000
        * np.percentile(bench.rig.latencies(Loop(name, client), events(*SHAPES[0]), 1000, 8000), [50, 99])
        for name in ("serve", "copy")
    )
    note = f"p99 {ours:.0f} against {theirs:.0f} ms; median {our_median:.0f} against {their_median:.0f} ms"
    name = f"p99 latency at 1,000 events/s on {client}"
    yield Result(name, "the copying loop", {_name(SHAPES[0]): theirs / ours}, 0.5, note)


def two_workers(bench: Bench, client: str) -> Iterator[Result]:
    one, two = bench.rates(*(Trial(Loop("serve", client, workers=count), partitions=4) for count in (1, 2)))
    note = f"{two:,.0f} against {one:,.0f} events/s, on 4 partitions"
    yield Result(f"two workers on {client}", "one worker", {_name(SHAPES[0]): two / one}, None, note)


def slow_path(bench: Bench, client: str, layout: str) -> Iterator[Result]:
    name, flags, records_per_event = PATHS[layout]
    plain, records = bench.rates(
        Trial(Loop("serve", client)), Trial(Loop("serve", client, flags), layout=layout)
    )
    ours = records / records_per_event
    note = f"{ours:,.0f} against {plain:,.0f} events/s"
    yield Result(f"serve on {client}, {name}", "plain events", {_name(SHAPES[0]): ours / plain}, 1 / 3, note)


def sharing(partitions=100, workers=50, events_per_partition=1000, prediction_bytes=180) -> Iterator[Result]:
    """On paper, from measured snapshot sizes: the bytes that all workers read to follow one another."""
    earned = events_per_partition * prediction_bytes
    ratios, notes = {}, []
    for features, classes in ((10, 2), (100, 10), (500, 40)):
        size = _snapshot_bytes(features, classes)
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


def _snapshot_bytes(features: int, classes: int, count: int = 3 * WINDOW) -> int:
    """A shard, its scorecard with every window full, and its feature watch."""
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=count)
    values = random.normal(size=(count, features)) + random.normal(0, 0.1, (classes, features))[labels]
    rows = Rows([f"f{n}" for n in range(features)], values, labels=Coded(range(classes), labels))
    model, scorecard, watch = StreamingGNB(), LiveScorecard(), FeatureWatch()
    outcome = Processor(model).process(Batch(rows, np.arange(count), np.zeros(count, np.int8)), watch=watch)
    scorecard.record(*outcome.scored)
    return sum(len(part.to_bytes()) for part in (model, scorecard, watch))


def measure(quick: bool, rows: Sequence[str] = ROWS, clients: Sequence[str] = CLIENTS) -> Iterator[Result]:
    timed = {
        "river": against_river,
        "quix": against_quix_streams,
        "plain": against_the_plain_model,
        "reasons": with_reasons,
        "copy": against_copying,
        "latency": latency,
        "workers": two_workers,
        "formats": against_json,
    }
    if on_broker := [row for row in rows if row != "sharing"]:
        with LocalBroker() as broker, ExitStack() as running:
            bench = Bench(broker.bootstrap_servers, clients, quick, running)
            for row in on_broker:
                for client in clients:
                    yield from slow_path(bench, client, row) if row in PATHS else timed[row](bench, client)
    if "sharing" in rows:
        yield from sharing()


def _serve(model: tuple[str, ...]) -> str:
    return " ".join(["serve", *model])


def _name(shape: tuple[int, int]) -> str:
    return "{}x{}".format(*shape)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--client", choices=CLIENTS)
    parser.add_argument("--quick", action="store_true", help="one shape, and one round")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(unknown)}")
    for result in measure(
        arguments.quick, arguments.rows or ROWS, [arguments.client] if arguments.client else CLIENTS
    ):
        print(result, flush=True)
