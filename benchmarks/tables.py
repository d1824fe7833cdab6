"""Quality beside speed, on real tables with categories and gaps. It draws the README's picture.

python -m benchmarks.tables FOLDER [--chart FILE.svg]

FOLDER is that of `benchmarks.accuracy`. Run nothing else meanwhile.
"""

from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import click
import polars as pl

from benchmarks.accuracy import best, compared, error, frames_in, log_loss, print_table, words_of
from benchmarks.in_process import predict_and_learn
from benchmarks.shapes import seconds_per_row
from stream_gnb import StreamingGNB
from stream_gnb.evaluation.contenders import OURS, RIVERS

NAMES = {
    "default": "stream-gnb",
    "plain": "stream-gnb, plain",
    "river": "River GaussianNB",
    "linear": "River linear",
    "tree": "River tree",
    "forest": "River forest",
}


class Figures(NamedTuple):
    error: float  # Over that of River's best model on the table,
    log_loss: float  # and likewise.
    on_dicts: float  # Rows a second, each predicted and then learned.
    on_a_frame: float | None = None


def figures_of(frame: pl.DataFrame) -> dict[str, Figures]:
    comparison = compared(frame, models=NAMES)
    scores = comparison.qualities
    return {
        name: Figures(
            error(scores[name]) / best(scores, error),
            log_loss(scores[name]) / best(scores, log_loss),
            *([comparison.rows_per_second(name)] if name in RIVERS else _our_speeds(frame, OURS[name])),
        )
        for name in NAMES
    }


def _our_speeds(frame: pl.DataFrame, settings: dict) -> list[float]:
    """From an empty model, as River's are timed."""
    X, y, settings = frame.drop("label"), frame["label"], settings | {"categorical": words_of(frame)}
    pairs = list(zip(X.to_dicts(), y, strict=True))
    seconds = seconds_per_row(
        (lambda: predict_and_learn(StreamingGNB(**settings), pairs), len(y)),
        (lambda: StreamingGNB(**settings).predict_then_learn_many(X, y), len(y)),
        rounds=2,
    )
    return [1 / each for each in seconds]


def draw(means: dict[str, Figures], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for name, (errors, _, on_dicts, on_a_frame) in means.items():
        colour = "#777777" if name in RIVERS else "#1f5fa9"
        label = {"textcoords": "offset points", "ha": "center"}
        if on_a_frame:
            axes.plot([on_dicts, on_a_frame], [errors] * 2, ":s", color=colour, markevery=[1])
            axes.annotate("in batches", (on_a_frame, errors), (0, 8), color=colour, **label)
        axes.plot(on_dicts, errors, "o", color=colour, markersize=8)
        axes.annotate(NAMES[name], (on_dicts, errors), (0, 8), color=colour, **label)
    axes.axhline(1, color="#bbbbbb", linewidth=1, zorder=0)
    axes.set(xscale="log", ylim=(0.5, 2), xlabel="Rows a second, predicted and learned (right is better)")
    axes.set_ylabel("Errors, over those of River's best\non each table (lower is better)")
    axes.margins(0.1)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tables"}):
        figure.savefig(path, metadata={"Date": None})


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--chart", type=click.Path(dir_okay=False, path_type=Path))
def main(folder: Path, chart: Path | None) -> None:
    tables = {table: figures_of(frame) for table, frame in frames_in(folder / "tables").items()}
    means = {
        name: Figures(
            *(geometric_mean(f) for f in zip(*(t[name] for t in tables.values()), strict=True) if f[0])
        )
        for name in NAMES
    }
    print_table(
        ["Model", "Errors", "Log loss", "Rows/s, dicts", "Rows/s, a frame"],
        (
            [NAMES[name], f"{e:.2f}", f"{loss:.2f}", f"{dicts:,.0f}", f"{frame:,.0f}" if frame else ""]
            for name, (e, loss, dicts, frame) in means.items()
        ),
    )
    print_table(
        ["The default on dicts, against", *(NAMES[name] for name in RIVERS)],
        (
            [table, *(f"{t['default'].on_dicts / t[name].on_dicts:.3g}x" for name in RIVERS)]
            for table, t in tables.items()
        ),
    )
    if chart:
        draw(means, chart)


if __name__ == "__main__":
    main()
