"""Scores in words and figures, the same in the terminal and in the report."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from stream_gnb.errors import InvalidSetting, listed, printable, quoted
from stream_gnb.evaluation.thresholds import ThresholdRow
from stream_gnb.model import Coded, Label
from stream_gnb.plan.values import canonical, label_text
from stream_gnb.stream.scorecard import Quality, Scorecard

RARE = 0.2  # Of the rows. Below this share, a class can be missed altogether at little cost in accuracy.
# Each field of `Quality` that a table shows, with its heading and format.
_OVERALL = {
    "accuracy": ("Accuracy", ".2%"),
    "log_loss": ("Log loss", ".3f"),
    "calibration_error": ("Calib.", ".3f"),
}
_OF_A_CLASS = {
    "average_precision": ("Avg prec.", ".3f"),
    "roc_auc": ("ROC AUC", ".3f"),
    "precision": ("Precision", ".1%"),
    "recall": ("Recall", ".1%"),
}


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    figures: range  # The columns that align to the right.
    title: str = ""
    notes: Sequence[str] = ()

    @classmethod
    def of(
        cls, rows: Sequence[dict[str, str]], figures: range, title: str = "", notes: Sequence[str] = ()
    ) -> "Table":
        """From cells under their headings. There is at least one row."""
        return cls(list(rows[0]), [list(row.values()) for row in rows], figures, title, notes)


def is_rare(card: Scorecard, positive: Label | None) -> bool:
    """Whether accuracy would mislead: the class that matters is rare, or one class has nearly all rows."""
    rows = card.class_rows
    of_interest = card.rows - max(rows.values(), default=0) if positive is None else rows.get(positive, 0)
    return 0 < of_interest < RARE * card.rows


def quality_columns(quality: Quality, rare: bool) -> dict[str, str]:
    """Each figure under its heading, the most telling first."""
    return _columns(
        quality, _OF_A_CLASS | dict(reversed(_OVERALL.items())) if rare else _OVERALL | _OF_A_CLASS
    )


def quality_notes(card: Scorecard, positive: Label | None) -> list[str]:
    whose = "means over the classes. For one class, pass --positive"
    if positive is not None:
        whose = f"those of the class {_with_share(card, positive)}"
    notes = [f"Average precision, ROC AUC, precision and recall are {whose}."]
    if is_rare(card, positive):
        commonest, rows = max(card.class_rows.items(), key=lambda item: item[1])
        if rows > card.rows / 2:
            share = rows / card.rows
            notes.append(f"Accuracy says little here: always answering {quoted(commonest)} gets {share:.2%}.")
    return [*notes, "Calib. is the calibration error: how far the probabilities are from what came true."]


def class_named(name: Label, classes: Collection[Label], setting: str = "positive") -> Label:
    (label,) = canonical(Coded.of([name]), classes, ()).values
    if label not in classes:
        raise InvalidSetting(
            f"`{setting}` names the class {quoted(name)}, but the classes are {listed(classes)}."
        )
    return label


def class_text(label: Label) -> str:
    return printable(label_text(label))


def class_table(card: Scorecard, classes: Sequence[Label], whose: str) -> Table:
    class_rows = card.class_rows
    rows = [
        {"Class": class_text(label), "Rows": f"{class_rows[label]:,}", **_columns(quality, _OF_A_CLASS)}
        for label in classes
        if (quality := card.quality(label))
    ]
    return Table.of(rows, range(1, 6), f"Each class: {whose}")


def threshold_table(label: Label, thresholds: Sequence[ThresholdRow], whose: str) -> Table:
    rows = [
        {
            "Threshold": f"{row.threshold:.12g}",
            "Alerts": f"{row.alerts:,}",
            "Alert rate": f"{row.alert_rate:.2%}",
            "Precision": f"{row.precision:.1%}",
            "Recall": f"{row.recall:.1%}",
        }
        for row in thresholds
    ]
    advice = f"To alert at a threshold P, pass --threshold {shlex.quote(f'{class_text(label)}=P')}."
    return Table.of(rows, range(5), f"Thresholds for the class {quoted(label)}: {whose}", [advice])


def quality_lines(card: Scorecard, positive: Label | None = None) -> list[str]:
    """A scorecard in two lines, the more telling one first. No line if nothing was scored."""
    if (quality := card.quality(positive)) is None:
        return []
    overall = (
        f"Accuracy {quality.accuracy:.2%} of {quality.rows:,} scored, log loss {quality.log_loss:.3f}, "
        f"calibration error {quality.calibration_error:.3f}."
    )
    if quality.roc_auc is None:
        return [overall]
    whose = (
        "Mean of the classes" if quality.positive is None else f"Class {_with_share(card, quality.positive)}"
    )
    by_class = (
        f"{whose}: precision {quality.precision:.1%}, recall {quality.recall:.1%}, "
        f"average precision {quality.average_precision:.3f}, ROC AUC {quality.roc_auc:.3f}."
    )
    return [by_class, overall] if is_rare(card, quality.positive) else [overall, by_class]


def _with_share(card: Scorecard, label: Label) -> str:
    return f"{quoted(label)} ({card.class_rows.get(label, 0) / card.rows:.2%} of rows)"


def _columns(quality: Quality, fields: Mapping[str, tuple[str, str]]) -> dict[str, str]:
    return {
        heading: "" if (value := getattr(quality, field)) is None else format(value, form)
        for field, (heading, form) in fields.items()
    }
