"""A finished comparison as a headline and tables."""

from stream_gnb.errors import listed
from stream_gnb.evaluation.comparison import Comparison, Score
from stream_gnb.evaluation.wording import Table, quality_columns, quality_notes

TITLES = {
    "default": "stream-gnb",
    "adaptive": "stream-gnb adaptive",
    "plain": "stream-gnb plain",
    "river": "River GaussianNB",
    "linear": "River linear",
    "tree": "River tree",
    "forest": "River forest",
    "majority": "Majority class",
    "last_label": "Repeat last label",
}


def headline(comparison: Comparison) -> str:
    labels = f"labels {comparison.delay:,} rows late" if comparison.delay else "each label learned at once"
    if comparison.late_labels.wait_seconds is not None:
        labels = "labels as late as they come in the file"
    rows, classes = comparison.card.rows, len(comparison.classes)
    return f"{rows:,} row{'s' * (rows > 1)} scored, {classes:,} class{'es' * (classes > 1)}, {labels}"


def score_table(comparison: Comparison) -> Table:
    scores, reference = comparison.scores(), comparison.best_of_river
    rare = comparison.leading_figure != "accuracy"
    rows = [
        {
            "Model": TITLES[score.name],
            **quality_columns(score, rare),
            "Rows/s": three_digits(score.rows_per_second),
            "Against River": "" if score.name == reference else _verdict(score, rare),
        }
        for score in scores
    ]
    return Table.of(rows, range(1, len(rows[0]) - 1), notes=_notes(comparison, reference, rare))


def three_digits(number: float) -> str:
    rounded = float(f"{number:.3g}")
    scale, unit = (1e6, "M") if rounded >= 1e6 else (1e3, "k") if rounded >= 1e3 else (1, "")
    return f"{rounded / scale:g}{unit}"


def _notes(comparison: Comparison, reference: str, rare: bool) -> list[str]:
    has_peers = "forest" in comparison.timelines
    gain = "average precision" if rare else "points of accuracy"
    notes = [
        *quality_notes(comparison.card, comparison.positive),
        f"Against River: {gain} gained on {TITLES[reference]}"
        f"{', its best here' if has_peers else ''}, with a 95% interval. Unclear means not significant.",
        "Rows/s: stream-gnb in batches, the others a row at a time.",
    ]
    if rare and comparison.threshold is None and comparison.qualities["default"].recall < 0.5:
        notes.insert(1, "A rare class is seldom the most probable. To catch more of it, choose a threshold.")
    if not has_peers:
        notes.append("GaussianNB is seldom River's best. --peers adds its linear model, tree and forest.")
    if len(comparison.classes) == 1:
        notes.append("Every label was the same. If no label means another class, pass --label-default.")
    if comparison.starts_one_sided:
        notes.append(
            "No model knows the default class until the first wait is over, which lowers these figures. "
            "The thresholds are from the second half of the rows."
        )
    if comparison.categorical:
        notes.append(f"GaussianNB takes only numbers, so it did not see {listed(comparison.categorical)}.")
    if comparison.rows_unlabelled:
        notes.append(f"Left out for every model, having no label: {comparison.rows_unlabelled:,} rows.")
    if comparison.rows_rejected:
        notes.append(f"Left out for every model, as bad: {comparison.rows_rejected:,} rows.")
    return notes


def _verdict(score: Score, rare: bool) -> str:
    if (found := score.against_river) is None:
        return "no skill" if rare and score.name == "majority" else "too few rows"
    word = "unclear" if not found.significant else "better" if found.gain > 0 else "worse"
    gain, margin = found.gain, found.high - found.gain
    if rare:
        return f"{word} {gain:+.3f} ± {margin:.3f}"
    digits = 2 if abs(gain) < 0.01 else 1
    return f"{word} {100 * gain:+.{digits}f} ± {100 * margin:.{digits}f}"
