"""What a worker has predicted, and how that turned out, under a bounded set of class names."""

from collections import Counter, deque
from collections.abc import Hashable, Sequence
from typing import Any

import msgspec
import numpy as np

from stream_gnb.errors import printable
from stream_gnb.model import Ints, Label, Predictions
from stream_gnb.stream.scorecard import Scored, joined

SCORE_BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 0.99, float("inf"))
MOST_CLASSES = 20
ALERT_WINDOW = 10_000  # Predictions, or labels.
OTHER = "(other)"
LONGEST_NAME = 100


class Names:
    """Users' names as the values of a metric's label. Past the first `most`, they are all one."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._texts: dict[Hashable, str] = {}

    def __call__(self, name: Hashable) -> str:
        if name not in self._texts and len(self._texts) < self._most:
            text = str(name).lower() if isinstance(name, bool) else printable(name)  # As in a prediction.
            self._texts[name] = text[:LONGEST_NAME]
        return self._texts.get(name, OTHER)


class Recent:
    """Counts over the fewest latest commits that add up to `window`."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._commits = deque[Counter[Any]]()
        self.counts = Counter[Any]()

    def add(self, counts: Counter[Any]) -> None:
        if counts.total():
            self._commits.append(counts)
            self.counts.update(counts)
            while self.counts.total() - self._commits[0].total() >= self._window:
                self.counts.subtract(self._commits.popleft())

    def share(self, key: Hashable) -> float | None:
        return self.counts[key] / total if (total := self.counts.total()) else None


class PredictionFigures(msgspec.Struct, frozen=True):
    by_class: dict[str, int] = {}
    confusion: dict[tuple[str, str], int] = {}  # By actual and predicted class.
    scores: dict[str, list[int]] = {}  # For each class, its probabilities up to each of SCORE_BUCKETS,
    score_sums: dict[str, float] = {}  # and their sum.
    # Recent, and of the class that is an alert. None if there is none, or nothing to judge by.
    alert_rate: float | None = None
    precision: float | None = None
    recall: float | None = None


class PredictionCounter:
    """An alert is a prediction of the class given to `alert_on`, or else of the rarer of two."""

    def __init__(self) -> None:
        self._name = Names(MOST_CLASSES)
        self._alert_class: str | None = None
        self._by_class = Counter[str]()
        self._confusion = Counter[tuple[str, str]]()
        self._scores: dict[str, Ints] = {}
        self._score_sums: dict[str, float] = {}
        self._recent_classes, self._recent_confusion = Recent(ALERT_WINDOW), Recent(ALERT_WINDOW)

    def alert_on(self, label: Label) -> None:
        self._alert_class = self._name(label)

    def add(self, published: Sequence[Predictions], scored: Sequence[Scored]) -> None:
        by_class, confusion = Counter[Any](), Counter[Any]()
        for predictions in published:
            by_class.update(self._count_scores(predictions))
        for _, _, predicted, (labels, actual) in joined(scored):
            pairs, counts = np.unique(actual * len(labels) + predicted, return_counts=True)
            for pair, rows in zip(pairs.tolist(), counts.tolist(), strict=True):
                truth, answer = divmod(pair, len(labels))
                confusion[self._name(labels[truth]), self._name(labels[answer])] += rows
        self._by_class.update(by_class)
        self._confusion.update(confusion)
        self._recent_classes.add(by_class)
        self._recent_confusion.add(confusion)

    def figures(self) -> PredictionFigures:
        alert, recent = self._alert_class or self._rarer_of_two(), self._recent_confusion.counts
        alerts = sum(rows for (_, predicted), rows in recent.items() if predicted == alert)
        cases = sum(rows for (actual, _), rows in recent.items() if actual == alert)
        return PredictionFigures(
            by_class=dict(self._by_class),
            confusion=dict(self._confusion),
            scores={name: counts.tolist() for name, counts in self._scores.items()},
            score_sums=dict(self._score_sums),
            alert_rate=None if alert is None else self._recent_classes.share(alert),
            precision=recent[alert, alert] / alerts if alerts else None,
            recall=recent[alert, alert] / cases if cases else None,
        )

    def _count_scores(self, predictions: Predictions) -> Counter[str]:
        """Returns how often each class was predicted."""
        answered = predictions.best >= 0
        wins = np.bincount(predictions.best[answered], minlength=len(predictions.classes))
        by_class = Counter[str]()
        for place, name in enumerate(map(self._name, predictions.classes)):
            by_class[name] += int(wins[place])
            if name != OTHER:
                scores = np.sort(predictions.probabilities[answered, place])
                counts = self._scores.setdefault(name, np.zeros(len(SCORE_BUCKETS), np.int64))
                counts += scores.searchsorted(SCORE_BUCKETS, side="right")
                self._score_sums[name] = self._score_sums.get(name, 0.0) + float(scores.sum())
        return by_class

    def _rarer_of_two(self) -> str | None:
        """By the labels, or until there are any, by the predictions."""
        if len(self._by_class) != 2:
            return None
        labels = Counter[str]()
        for (actual, _), rows in self._confusion.items():
            labels[actual] += rows
        return min(self._by_class, key=(labels or self._by_class).__getitem__)
