"""Accuracy beside River's GaussianNB, linear model, tree and forest, as the tables of docs/accuracy.md.

python -m benchmarks.accuracy [FOLDER] [--only tables|streams|generated|robustness]

FOLDER holds streams as `*.csv.gz`, and shuffled tables as `tables/*.csv.gz`. Each has a header and a `label`
column. A column of text is a category.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean, mean

import click
import numpy as np
import polars as pl

from benchmarks.drifting import STREAMS
from stream_gnb import StreamingGNB
from stream_gnb.evaluation.comparison import Comparison
from stream_gnb.evaluation.contenders import OURS, RIVERS
from stream_gnb.model import Coded, Rows
from stream_gnb.plan import Batch
from stream_gnb.stream.scorecard import Quality

MOST_ROWS = 20_000
DELAYS = (0, 100, 1000)
MODELS = (*OURS, *RIVERS)
HEADINGS = {"river": "GaussianNB"}

Frames = dict[str, pl.DataFrame]
Scores = dict[str, Quality]  # By model.


def frames_in(folder: Path) -> Frames:
    if not (paths := sorted(folder.glob("*.csv.gz"))):
        raise click.UsageError(f"{folder} has no *.csv.gz file.")
    return {
        p.name.removesuffix(".csv.gz"): pl.read_csv(p, infer_schema_length=None).head(MOST_ROWS)
        for p in paths
    }


def generated() -> Frames:
    streams = {name: make() for name, make in STREAMS.items()}
    return {
        name: pl.DataFrame(np.asarray(X, float)).with_columns(label=np.asarray(y))
        for name, (X, y) in streams.items()
    }


def words_of(frame: pl.DataFrame) -> list[str]:
    return [column.name for column in frame.drop("label") if not column.dtype.is_numeric()]


def rows_of(frame: pl.DataFrame) -> Rows:
    numbers = frame.drop("label", *words_of(frame))
    values = numbers.cast(pl.Float64).to_numpy() if numbers.width else np.empty((len(frame), 0))
    categories = {name: Coded.of(frame[name].to_list()) for name in words_of(frame)}
    return Rows(numbers.columns, values, categories, Coded.of(frame["label"].to_list()))


def compared(frame: pl.DataFrame, delay: int = 0, models: Iterable[str] = MODELS) -> Comparison:
    comparison = Comparison("", list(models), categorical=words_of(frame), delay=delay)
    for rejects in comparison.run(
        [Batch(rows_of(frame), np.arange(len(frame)), np.zeros(len(frame), np.int8))]
    ):
        assert not rejects, rejects
    return comparison


def score(frame: pl.DataFrame, delay: int = 0, models: Iterable[str] = MODELS) -> Scores:
    return compared(frame, delay, models).qualities


def error(quality: Quality) -> float:
    return 100 * (1 - quality.accuracy)


def log_loss(quality: Quality) -> float:
    return quality.log_loss


def best(scores: Scores, figure: Callable[[Quality], float]) -> float:
    return min(figure(scores[name]) for name in RIVERS)


def print_table(headings: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n", flush=True)


def report(title: str, frames: Frames, delay: int, pool: ProcessPoolExecutor) -> None:
    frames = {name: frame for name, frame in frames.items() if len(frame) >= 4 * delay}
    table = dict(zip(frames, pool.map(score, frames.values(), [delay] * len(frames)), strict=True))
    models = [*RIVERS, "plain", "default", "adaptive"]
    print(f"\n{title}, labels {delay:,} rows late. Error in percent, then log loss.")
    print_table(
        ["Set", *(HEADINGS.get(model, model.title()) for model in models), "Best peer", "Default"],
        (
            [
                name,
                *(f"{error(s[model]):.1f}" for model in models),
                f"{best(s, log_loss):.3f}",
                f"{s['default'].log_loss:.3f}",
            ]
            for name, s in table.items()
        ),
    )
    for model in OURS:
        errors, losses = (
            geometric_mean(f(s[model]) / best(s, f) for s in table.values()) for f in (error, log_loss)
        )
        behind = max((error(s[model]) - best(s, error), name) for name, s in table.items())
        calibration = mean(s[model].calibration_error for s in table.values())
        print(
            f"{model}: over the best peer's, error {errors:.3f} and log loss {losses:.3f}; at worst "
            f"{behind[0]:.1f} points behind it, on {behind[1]}; calibration error {calibration:.3f}"
        )
    behind = max((error(s["adaptive"]) - error(s["default"]), name) for name, s in table.items())
    print(f"adaptive is at worst {behind[0]:.2f} points behind the default, on {behind[1]}")


def robustness(frame: pl.DataFrame) -> list[float]:
    """Points of error that each change costs the default; for sorted rows, against the plain model."""
    numbers = pl.exclude("label", *words_of(frame))
    frame = frame.with_columns(numbers.cast(pl.Float64))
    changed = [
        frame.with_columns(pl.when(pl.int_range(pl.len()) != row).then(numbers).otherwise(1e18).name.keep())
        for row in (0, 100)
    ]
    changed += [
        frame.to_dummies(words_of(frame)) if words_of(frame) else frame,
        frame.with_columns(numbers.replace(0, None)),
    ]
    clean, *others = (error(score(each, models=["default"])["default"]) for each in (frame, *changed))

    learned, tested = (
        frame[: len(frame) * 3 // 4].sort("label", maintain_order=True),
        frame[len(frame) * 3 // 4 :],
    )
    sorted_errors = []
    for calibrated in (True, False):
        model = StreamingGNB(categorical=words_of(frame), calibrated=calibrated)
        model.learn_many(learned.drop("label"), learned["label"])
        sorted_errors.append(
            100 * np.mean(model.predict_many(tested.drop("label")) != tested["label"].to_numpy())
        )
    return [*(other - clean for other in others), sorted_errors[0] - sorted_errors[1]]


@click.command(help=__doc__)
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", type=click.Choice(["tables", "streams", "generated", "robustness"]))
def main(folder: Path | None, only: str | None) -> None:
    # polars' threads do not survive a fork.
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        if folder and only in (None, "tables"):
            report("Tables", frames_in(folder / "tables"), 0, pool)
        for delay in DELAYS if folder and only in (None, "streams") else ():
            report("Real streams", frames_in(folder), delay, pool)
        for delay in DELAYS if only in (None, "generated") else ():
            report("Generated streams", generated(), delay, pool)
    if folder and only in (None, "robustness"):
        print_table(
            ["Table", "1e18 in the first row", "in row 100", "Dummies", "Zeros left out", "Sorted"],
            (
                [name, *(f"{cost:+.1f}" for cost in robustness(frame))]
                for name, frame in frames_in(folder / "tables").items()
            ),
        )


if __name__ == "__main__":
    main()
