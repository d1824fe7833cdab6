"""Scorecards as one HTML file that loads nothing and runs no script: a comparison's, or a group's."""

from collections.abc import Mapping, Sequence
from importlib import resources
from typing import NamedTuple

import numpy as np

from stream_gnb.errors import StreamGNBError, printable
from stream_gnb.evaluation.thresholds import threshold_rows
from stream_gnb.evaluation.timeline import Timeline
from stream_gnb.evaluation.wording import Table, class_table, class_text, is_rare, threshold_table
from stream_gnb.model import Label, Threshold
from stream_gnb.model.names import label_order
from stream_gnb.stream.scorecard import Scorecard

try:
    import jinja2

    from stream_gnb.evaluation import charts
except ImportError:
    raise StreamGNBError(
        "The HTML report needs matplotlib and Jinja2. Install them: pip install 'stream-gnb[report]'"
    ) from None

MOST_CLASSES = 50


class Confusion(NamedTuple):
    labels: list[str]
    counts: list[list[int]]


class Report(NamedTuple):
    """Scorecards and timelines go by their titles, and the main one comes first."""

    title: str
    headline: str
    tables: Sequence[Table]  # They open the page.
    cards: Mapping[str, Scorecard]
    threshold_cards: Mapping[str, Scorecard]
    positive: Label | None
    threshold: Threshold | None
    models: Mapping[str, Timeline] = {}
    baselines: Mapping[str, Timeline] = {}


def render_report(report: Report) -> str:
    title, headline, tables, cards, threshold_cards, positive, threshold, models, baselines = report
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    top = {"title": printable(title), "headline": headline, "tables": tables}
    if not (cards := {name: card for name, card in cards.items() if card.rows}):
        return page.render(top)
    main = next(iter(cards.values()))
    classes = {label: rows for label, rows in main.class_rows.items() if rows and label is not None}
    alert = min(classes, key=classes.__getitem__) if positive is None else positive
    field = "average_precision" if is_rare(main, positive) else "accuracy"
    return page.render(
        top,
        positive=None if positive is None else class_text(positive),
        precision_recall=charts.precision_recall(cards, positive),
        thresholds=[
            threshold_table(alert, rows, name)
            for name, card in threshold_cards.items()
            if (rows := threshold_rows(card, alert, threshold))
        ],
        along_the_stream=models and charts.along_the_stream(models, baselines, field, positive),
        field=field.replace("_", " "),
        calibration=charts.calibration(cards),
        classes=class_table(main, _commonest(main), next(iter(cards))) if len(classes) > 2 else None,
        confusions={name: _confusion(card) for name, card in cards.items()},
    )


def _commonest(card: Scorecard) -> list[Label]:
    rows = {label: rows for label, rows in card.class_rows.items() if label is not None}
    return sorted(sorted(rows, key=rows.__getitem__, reverse=True)[:MOST_CLASSES], key=label_order)


def _confusion(card: Scorecard) -> Confusion:
    """The commonest classes, then all the others as one."""
    shown, class_rows = _commonest(card), card.class_rows
    places: dict[Label | None, int] = {label: place for place, label in enumerate(shown)}
    labels = list(map(class_text, shown))
    if others := len(class_rows) - len(shown):
        labels.append(f"({others:,} more)")
    counts = np.zeros((len(labels), len(labels)), np.int64)
    for (actual, predicted), rows in card.confusion.items():
        counts[places.get(actual, len(shown)), places.get(predicted, len(shown))] += rows
    return Confusion(labels, counts.tolist())
