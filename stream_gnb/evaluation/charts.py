"""The report's charts, as SVG. No user's text is drawn, since matplotlib would read some as formulas."""

import base64
import io
from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from stream_gnb.evaluation.timeline import Timeline
from stream_gnb.model import Floats, Label
from stream_gnb.stream.histogram import Curve
from stream_gnb.stream.scorecard import Scorecard

# Okabe and Ito's colours, for colour-blind readers. The first lines are the widest, so equal lines all show.
COLOURS = ("#0072b2", "#009e73", "#56b4e9", "#e69f00", "#d55e00", "#cc79a7", "#000000")
WIDTHS = (3.0, 1.8, 1.2, 1.2, 1.2, 1.2, 1.0)
GREY = "#777777"
RECALLS = np.linspace(0.002, 1, 500)
PANELS_ACROSS = 4


def precision_recall(cards: Mapping[str, Scorecard], positive: Label | None) -> str | None:
    """Without a positive class, each curve is the mean of the classes'. None if there is nothing to rank."""
    figure = Figure((10, 4.4), layout="constrained")
    axes, chance = figure.subplots(), 0.0
    for (title, card), style in zip(cards.items(), _styles(), strict=False):
        if curves := card.curves(positive):
            axes.plot(RECALLS, np.mean(list(map(_precisions, curves)), axis=0), label=title, **style)
            chance = chance or float(np.mean([curve.positives[-1] / card.rows for curve in curves]))
    if not chance:
        return None
    axes.axhline(chance, color=GREY, linestyle="--", linewidth=1, label="Chance")
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, None))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right upper", frameon=False)
    return _image(figure)


def along_the_stream(
    models: Mapping[str, Timeline], baselines: Mapping[str, Timeline], field: str, positive: Label | None
) -> str:
    """One field of `Quality` for each block of rows."""
    figure = Figure((10, 4), layout="constrained")
    axes = figure.subplots()
    greys = (
        {"color": GREY, "linewidth": 1, "linestyle": dashes, "zorder": 1} for dashes in cycle([":", "--"])
    )
    for timelines, styles in ((models, _styles()), (baselines, greys)):
        for (title, timeline), style in zip(timelines.items(), styles, strict=False):
            blocks = timeline.blocks
            figures = np.array([getattr(block.quality(positive), field) for block in blocks], np.float64)
            ends, known = np.cumsum([block.rows for block in blocks]), ~np.isnan(figures)
            axes.plot(ends[known], figures[known], label=title, **style)
    axes.set(xlabel="Rows scored", ylabel=field.replace("_", " ").capitalize())
    axes.xaxis.set_major_formatter("{x:,.0f}")
    if field == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right upper", frameon=False)
    return _image(figure)


def calibration(cards: Mapping[str, Scorecard]) -> str:
    down = -(-len(cards) // PANELS_ACROSS)
    figure = Figure((10, 0.4 + 2.6 * down), layout="constrained")
    for number, ((title, card), style) in enumerate(zip(cards.items(), _styles(), strict=False), 1):
        axes = figure.add_subplot(down, PANELS_ACROSS, number)
        rows, confidence, accuracy = card.calibration()
        axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
        axes.plot(confidence, accuracy, linewidth=1, color=style["color"])
        axes.scatter(confidence, accuracy, 8 + 200 * rows / rows.sum(), color=style["color"], clip_on=False)
        axes.set(title=title, xlabel="Highest probability", xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.supylabel("Accuracy", fontsize="medium")
    return _image(figure)


def _precisions(curve: Curve) -> Floats:
    """At each of RECALLS, the precision of the highest threshold that reaches it."""
    reached = np.searchsorted(curve.positives / curve.positives[-1], RECALLS)
    return (curve.positives / curve.rows)[reached]


def _styles() -> list[dict[str, Any]]:
    return [{"color": colour, "linewidth": width} for colour, width in zip(COLOURS, WIDTHS, strict=True)]


def _image(figure: Figure) -> str:
    for axes in figure.axes:
        axes.grid(color="#eeeeee")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
