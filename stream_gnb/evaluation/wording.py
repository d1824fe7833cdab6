"""A comparison in words and figures, the same in the terminal and in the report."""

from stream_gnb.errors import listed, quoted
from stream_gnb.evaluation.comparison import Comparison, Score
from stream_gnb.evaluation.significance import BLOCKS
from stream_gnb.model import Label
from stream_gnb.stream.scorecard import Scorecard

TITLES = {
    "default": "stream-gnb",
    "adaptive": "stream-gnb adaptive",
    "river": "River GaussianNB",
    "majority": "Majority class",
    "last_label": "Repeat last label",
}
HEADINGS = ["Model", "Accuracy", "Balanced", "Log loss", "Rows/s", "Against River"]

RARE = 0.2  # Of the rows. Below this share, a class can be missed altogether at little cost in accuracy.


def is_rare(card: Scorecard, positive: Label | None) -> bool:
    """Whether accuracy would mislead: the class that matters is rare, or one class has nearly all rows."""
    rows = card.class_rows
    of_interest = card.rows - max(rows.values()) if positive is None else rows.get(positive, 0)
    return 0 < of_interest < RARE * card.rows


def quality_lines(card: Scorecard, positive: Label | None = None) -> list[str]:
    """A scorecard in two lines, the more telling one first. None if nothing was scored."""
    if (quality := card.quality(positive)) is None:
        return []
    overall = (
        f"Accuracy {quality.accuracy:.2%} of {quality.rows:,} scored, log loss {quality.log_loss:.3f}, "
        f"calibration error {quality.calibration_error:.3f}."
    )
    if quality.roc_auc is None:
        return [overall]
    whose = "Mean of the classes"
    if quality.positive is not None:
        whose = (
            f"Class {quoted(quality.positive)} ({card.class_rows[quality.positive] / card.rows:.2%} of rows)"
        )
    by_class = (
        f"{whose}: precision {quality.precision:.1%}, recall {quality.recall:.1%}, "
        f"average precision {quality.average_precision:.3f}, ROC AUC {quality.roc_auc:.3f}."
    )
    return [by_class, overall] if is_rare(card, quality.positive) else [overall, by_class]


def headline(comparison: Comparison) -> str:
    labels = f"labels {comparison.delay:,} rows late" if comparison.delay else "each label learned at once"
    return f"{comparison.rows_scored:,} rows scored, {len(comparison.classes):,} classes, {labels}"


def cells(score: Score) -> list[str]:
    return [
        TITLES[score.name],
        f"{score.accuracy:.2%}",
        f"{score.balanced_accuracy:.2%}",
        f"{score.log_loss:.3f}",
        _short(score.rows_per_second),
        _verdict(score),
    ]


def notes(comparison: Comparison) -> list[str]:
    lines = [
        "Against River: points of accuracy gained. Unclear means not significant.",
        f"The ± is a 95% interval, from {BLOCKS} blocks of consecutive rows.",
        "Rows/s: predict_proba_one and learn_one, a row at a time for every model.",
    ]
    if comparison.categorical:
        lines.append(f"River's model takes only numbers, so it did not see {listed(comparison.categorical)}.")
    if comparison.rows_unlabelled:
        lines.append(f"Left out for every model, having no label: {comparison.rows_unlabelled:,} rows.")
    if comparison.rows_rejected:
        lines.append(f"Left out for every model, as bad: {comparison.rows_rejected:,} rows.")
    return lines


def _short(number: float) -> str:
    rounded = float(f"{number:.3g}")
    scale, unit = (1e6, "M") if rounded >= 1e6 else (1e3, "k") if rounded >= 1e3 else (1, "")
    return f"{rounded / scale:g}{unit}"


def _verdict(score: Score) -> str:
    if (gain := score.against_river) is None:
        return "" if score.name == "river" else "too few rows"
    word = "unclear" if not gain.significant else "better" if gain.accuracy > 0 else "worse"
    points, margin = 100 * gain.accuracy, 100 * (gain.high - gain.accuracy)
    digits = 2 if abs(points) < 1 else 1
    return f"{word} {points:+.{digits}f} ± {margin:.{digits}f}"
