"""A comparison as one HTML file that loads nothing and runs no script."""

import base64
import io
from importlib import resources
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from stream_gnb.errors import StreamGNBError, printable
from stream_gnb.evaluation.comparison import BASELINES, Comparison
from stream_gnb.evaluation.scorecard import Scorecard
from stream_gnb.evaluation.wording import HEADINGS, TITLES, cells, headline, notes
from stream_gnb.model.names import label_order

try:
    import jinja2
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter
except ImportError:
    raise StreamGNBError(
        "The HTML report needs matplotlib and Jinja2. Install them: pip install 'stream-gnb[report]'"
    ) from None

MOST_CLASSES = 50
# Okabe and Ito's colours, for colour-blind readers. Widths differ, so that equal lines all show.
LINES: dict[str, dict[str, Any]] = {
    "default": {"color": "#0072b2", "linewidth": 2.8},
    "adaptive": {"color": "#009e73", "linewidth": 1.7},
    "river": {"color": "#e69f00", "linewidth": 1.0},
    "majority": {"color": "#777777", "linewidth": 1.0, "linestyle": ":", "zorder": 1},
    "last_label": {"color": "#777777", "linewidth": 1.0, "linestyle": "--", "zorder": 1},
}


class Confusion(NamedTuple):
    labels: list[str]
    counts: list[list[int]]


def render_report(comparison: Comparison) -> str:
    models = {name: card for name, card in comparison.scorecards.items() if name not in BASELINES}
    windows = min(max(comparison.rows_scored // 100, 4), 25)  # Under 100 rows, a window is mostly noise.
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return jinja2.Template(template, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        source=printable(PurePath(comparison.source).name),
        headline=headline(comparison),
        headings=HEADINGS,
        scores=[cells(score) for score in comparison.scores()],
        notes=notes(comparison),
        window=int(models["river"].timeline.rolling_accuracy(windows)[0][0]),
        rolling=_image(_rolling_accuracy(comparison.scorecards, windows)),
        calibration=_image(_calibration(models)),
        confusions={TITLES[name]: _confusion(card, comparison.classes) for name, card in models.items()},
    )


def _rolling_accuracy(scorecards: dict[str, Scorecard], windows: int) -> Figure:
    figure = Figure((10, 4), layout="constrained")
    axes = figure.subplots()
    for name, card in scorecards.items():
        rows, accuracy = card.timeline.rolling_accuracy(windows)
        axes.plot(rows, accuracy, label=TITLES[name], **LINES[name])
    axes.set(xlabel="Rows scored", ylabel="Accuracy")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=len(scorecards), frameon=False)
    return figure


def _calibration(scorecards: dict[str, Scorecard]) -> Figure:
    figure = Figure((10, 3.7), layout="constrained")
    panels = figure.subplots(1, len(scorecards), sharey=True)
    for axes, (name, card) in zip(panels, scorecards.items(), strict=True):
        rows, confidence, accuracy = card.calibration()
        axes.plot([0, 1], [0, 1], color="#777777", linestyle="--", linewidth=1)
        axes.plot(confidence, accuracy, linewidth=1, color=LINES[name]["color"])
        axes.scatter(
            confidence, accuracy, 8 + 300 * rows / rows.sum(), color=LINES[name]["color"], clip_on=False
        )
        axes.set(title=TITLES[name], xlabel="Probability of the predicted class")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set(ylabel="Accuracy")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _image(figure: Figure) -> str:
    for axes in figure.axes:
        axes.grid(color="#eeeeee")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _confusion(card: Scorecard, classes: list[Any]) -> Confusion:
    """The most frequent classes in order of label, then all the others as one."""
    by_size = np.argsort(-card.confusion.sum(axis=1), kind="stable")
    shown = sorted(by_size[:MOST_CLASSES], key=lambda c: label_order(classes[c]))
    labels = [printable(classes[c]) for c in shown]
    if others := len(by_size[MOST_CLASSES:]):
        labels.append(f"({others:,} more)")
    place = np.full(len(by_size), len(shown))
    place[shown] = np.arange(len(shown))
    counts = np.zeros((len(labels), len(labels)), np.int64)
    np.add.at(counts, np.ix_(place, place), card.confusion)
    return Confusion(labels, counts.tolist())
