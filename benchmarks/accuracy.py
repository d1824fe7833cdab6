"""Accuracy beside River's GaussianNB, as the tables of docs/accuracy.md, and what adaptive mode costs.

python -m benchmarks.accuracy [FOLDER] [--delay N]... [--only real|generated|cost]

FOLDER holds streams as `*.csv.gz`, each with a header, numeric features and a `label` column.
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import click
import numpy as np
import polars as pl

from benchmarks.drifting import STREAMS
from benchmarks.results import Result
from benchmarks.shapes import Stream, seconds_per_row, streams
from stream_gnb.evaluation.comparison import Comparison, Score
from stream_gnb.events import Batch
from stream_gnb.model import Coded, Rows, StreamingGNB

# Our figure divided by River's, as a mean over the real streams, with labels at once.
TARGETS = {("default", "error"): 0.82, ("adaptive", "error"): 0.45, ("adaptive", "log loss"): 0.25}
LATE_LOSS_POINTS = 2.0  # The most that adaptive mode may lose to the default when labels are late.
COST = 4.0
COLUMNS = {"river": "River", "default": "Default", "adaptive": "Adaptive", "last_label": "Repeat last label"}


class Scores(NamedTuple):
    stream: str
    by_model: dict[str, Score]

    def ratio(self, model: str, measure: str) -> float:
        ours, river = self.by_model[model], self.by_model["river"]
        return (
            (1 - ours.accuracy) / (1 - river.accuracy)
            if measure == "error"
            else ours.log_loss / river.log_loss
        )

    @property
    def adaptive_gain(self) -> float:
        return 100 * (self.by_model["adaptive"].accuracy - self.by_model["default"].accuracy)


def real_streams(folder: Path) -> list[Stream]:
    frames = {
        path.name.removesuffix(".csv.gz"): pl.read_csv(path, infer_schema_length=None)
        for path in sorted(folder.glob("*.csv.gz"))
    }
    if not frames:
        raise click.UsageError(f"{folder} has no *.csv.gz file.")
    return [
        Stream(name, frame.drop("label").cast(pl.Float64).to_numpy(), frame["label"].to_numpy())
        for name, frame in frames.items()
    ]


def generated_streams() -> list[Stream]:
    return [Stream(name, *map(np.asarray, make())) for name, make in STREAMS.items()]


def score(stream: Stream, delay: int) -> Scores:
    comparison = Comparison(stream.name, delay=delay)
    rows = Rows(range(stream.X.shape[1]), stream.X, labels=Coded.of(stream.y.tolist()))
    for rejects in comparison.run([Batch(rows, np.arange(len(rows)))]):
        assert not rejects, rejects
    return Scores(stream.name, {score.name: score for score in comparison.scores()})


def print_accuracy(
    title: str, chosen: list[Stream], delay: int, targets: dict[tuple[str, str], float]
) -> None:
    print(f"\n{title}, delay {delay:,}. ▲ and ▼: significantly above and below River.\n")
    print("| Stream | " + " | ".join(COLUMNS.values()) + " |\n|---|" + "--:|" * len(COLUMNS))
    table = [score(stream, delay) for stream in chosen if len(stream.y) >= 4 * delay]
    for scores in table:
        print(f"| {scores.stream} | " + " | ".join(_cell(scores.by_model[name]) for name in COLUMNS) + " |")
    if not table:
        return
    print()
    for model, measure in [
        (m, measure) for m in ("default", "adaptive") for measure in ("error", "log loss")
    ]:
        ratio = mean(scores.ratio(model, measure) for scores in table)
        target = None if delay else targets.get((model, measure))
        print(f"{model}, mean {measure} over River's: {ratio:.3f}{_verdict(ratio, target)}")
    worst = min(table, key=lambda scores: scores.adaptive_gain)
    loss = max(0.0, -worst.adaptive_gain)
    verdict = _verdict(loss, LATE_LOSS_POINTS if delay else None)
    print(f"adaptive, most points lost to the default: {loss:.2f}, on {worst.stream}{verdict}")


def _cell(score: Score) -> str:
    gain = score.against_river
    mark = "" if not (gain and gain.significant) else " ▲" if gain.accuracy > 0 else " ▼"
    return f"{100 * score.accuracy:.1f}{mark}"


def _verdict(figure: float, most: float | None) -> str:
    return f" (target at most {most}: {'met' if figure <= most else 'MISSED'})" if most else ""


def measure(quick: bool, data: Path | None = None) -> Iterator[Result]:
    """Adaptive mode's speed as a share of the default's."""
    ratios: dict[str, dict[str, float]] = {"on dicts": {}, "on arrays": {}}
    for stream in streams(quick, data):
        for way, share in zip(ratios.values(), _speed_shares(stream), strict=True):
            way[stream.name] = share
    for way, shares in ratios.items():
        note = f"at worst {1 / min(shares.values()):.2f} times the default's time per row"
        yield Result(f"adaptive predict and learn, {way}", "the default", shares, 1 / COST, note)


def _speed_shares(stream: Stream) -> tuple[float, float]:
    pairs, batch = stream.head(5_000).pairs(), stream.head(min(100_000, 50_000_000 // stream.cells))

    def on_dicts(adaptive: bool) -> None:
        model = StreamingGNB(adaptive=adaptive)
        for x, y in pairs:
            model.predict_proba_one(x)
            model.learn_one(x, y)

    def on_arrays(adaptive: bool) -> None:
        StreamingGNB(adaptive=adaptive).predict_then_learn_many(batch.X, batch.y)

    def share(run) -> float:
        default, adaptive = seconds_per_row((lambda: run(False), 1), (lambda: run(True), 1))
        return default / adaptive

    return share(on_dicts), share(on_arrays)


@click.command(help=__doc__)
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--delay", "delays", type=click.IntRange(0), multiple=True, default=(0, 100, 1000))
@click.option("--only", type=click.Choice(["real", "generated", "cost"]))
def main(folder: Path | None, delays: tuple[int, ...], only: str | None) -> None:
    if folder and only in (None, "real"):
        real = real_streams(folder)
        for delay in delays:
            print_accuracy("Real streams", real, delay, TARGETS)
    if only in (None, "generated"):
        generated = generated_streams()
        for delay in delays:
            print_accuracy("Generated streams", generated, delay, {})
    if only in (None, "cost"):
        print("", *measure(quick=False), sep="\n")


if __name__ == "__main__":
    main()
