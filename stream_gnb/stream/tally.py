"""The sums behind a scorecard, and their stored form. Two tallies add up to the tally of all their rows."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated

import msgspec
import numpy as np

from stream_gnb.model import Floats, Ints, Label
from stream_gnb.stream.histogram import CLASS_SHIFT, Histogram

CONFIDENCE_BINS = 10
MOST_CLASSES = 1_000  # As in a model. Labels beyond that, which no model has learned, all count as None.
MOST_PAIRS = 2_500  # The whole confusion matrix of 50 classes. With more, the largest cells are kept.
MOST_BINS = 300_000  # In memory. Up to here, the histogram keeps its finest grid.
# A stored histogram gives each class a few cells, and a share of some more. Over many classes the errors of
# a coarse histogram average out.
FEWEST_CELLS = 24
SHARED_CELLS = 400

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class StoredTally(msgspec.Struct, frozen=True):
    """A stored format: add fields only with defaults."""

    classes: Annotated[list[Label | None], msgspec.Meta(max_length=MOST_CLASSES + 1)]
    actual: list[Count]  # These three have an entry for each class.
    predicted: list[Count]
    correct: list[Count]
    pair_actual: list[Count]  # These three have one for each cell of the confusion matrix.
    pair_predicted: list[Count]
    pair_rows: list[Count]
    loss: float
    confidence_rows: list[float]  # These three for each tenth of the winner's probability.
    confidence_sum: list[float]
    confidence_correct: list[float]
    bin_gaps: list[Count]  # These three for each bin of the histogram. A gap leads from key to key.
    bin_rows: list[Count]
    bin_positives: list[Count]


@dataclass
class Tally:
    numbers: dict[Label | None, int] = field(default_factory=dict)  # Of the classes, in order of arrival.
    actual: Ints = field(default_factory=lambda: np.zeros(MOST_CLASSES + 1, np.int64))
    predicted: Ints = field(default_factory=lambda: np.zeros(MOST_CLASSES + 1, np.int64))
    correct: Ints = field(default_factory=lambda: np.zeros(MOST_CLASSES + 1, np.int64))
    pairs: Counter[tuple[int, int]] = field(default_factory=Counter)  # By actual and predicted class.
    loss: float = 0.0
    # By the winner's probability: the rows, the sum of that probability, and the rows where it was right.
    confidence: Floats = field(default_factory=lambda: np.zeros((3, CONFIDENCE_BINS)))
    histogram: Histogram = field(default_factory=Histogram.empty)

    def number(self, label: Label | None) -> int:
        if label not in self.numbers and len(self.numbers) >= MOST_CLASSES:
            label = None
        return self.numbers.setdefault(label, len(self.numbers))

    def add_pairs(self, actual: Ints, predicted: Ints, rows: Ints) -> None:
        np.add.at(self.actual, actual, rows)
        np.add.at(self.predicted, predicted, rows)
        np.add.at(self.correct, actual, rows * (actual == predicted))
        self._keep_pairs(actual, predicted, rows)

    def add_histogram(self, histogram: Histogram) -> None:
        self.histogram = Histogram.merged([self.histogram, histogram])
        if len(self.histogram.keys) > MOST_BINS:
            self.histogram = self.histogram.thinned(MOST_BINS // 4 // len(self.numbers))

    def add(self, other: "Tally") -> None:
        numbers = np.array([self.number(label) for label in other.numbers], np.int64)
        np.add.at(self.actual, numbers, other.actual[: len(numbers)])
        np.add.at(self.predicted, numbers, other.predicted[: len(numbers)])
        np.add.at(self.correct, numbers, other.correct[: len(numbers)])
        actual, predicted = numbers[np.array(list(other.pairs), np.int64).reshape(-1, 2).T]
        self._keep_pairs(actual, predicted, np.array(list(other.pairs.values()), np.int64))
        self.loss += other.loss
        self.confidence += other.confidence
        self.add_histogram(other.histogram.renumbered(numbers))

    def thin(self) -> None:
        """Bring the histogram down to the size in which it is stored."""
        self.histogram = self.histogram.thinned(FEWEST_CELLS + SHARED_CELLS // max(len(self.numbers), 1))

    def stored(self) -> StoredTally:
        """This thins the histogram for good, so that the next call has little to do."""
        self.thin()
        count, histogram = len(self.numbers), self.histogram
        return StoredTally(
            classes=list(self.numbers),
            actual=self.actual[:count].tolist(),
            predicted=self.predicted[:count].tolist(),
            correct=self.correct[:count].tolist(),
            pair_actual=[actual for actual, _ in self.pairs],
            pair_predicted=[predicted for _, predicted in self.pairs],
            pair_rows=list(self.pairs.values()),
            loss=self.loss,
            confidence_rows=self.confidence[0].tolist(),
            confidence_sum=self.confidence[1].tolist(),
            confidence_correct=self.confidence[2].tolist(),
            bin_gaps=np.diff(histogram.keys, prepend=0).tolist(),
            bin_rows=histogram.rows.tolist(),
            bin_positives=histogram.positives.tolist(),
        )

    @classmethod
    def restore(cls, stored: StoredTally) -> "Tally":
        """Raises ValueError if the parts do not fit together."""
        tally = cls({label: number for number, label in enumerate(stored.classes)}, loss=stored.loss)
        count = len(tally.numbers)
        by_class = np.array([stored.actual, stored.predicted, stored.correct], np.int64)
        tally.actual[:count], tally.predicted[:count], tally.correct[:count] = by_class
        tally.confidence[:] = stored.confidence_rows, stored.confidence_sum, stored.confidence_correct
        pairs = np.array([stored.pair_actual, stored.pair_predicted, stored.pair_rows], np.int64)
        tally._keep_pairs(*pairs)
        gaps, rows, positives = np.array([stored.bin_gaps, stored.bin_rows, stored.bin_positives], np.int64)
        tally.histogram = Histogram(gaps.cumsum(), rows, positives)
        if (pairs[:2] >= count).any() or (tally.histogram.keys >> CLASS_SHIFT >= count).any():
            raise ValueError("it counts a class that it does not name")
        return tally

    def _keep_pairs(self, actual: Ints, predicted: Ints, rows: Ints) -> None:
        for truth, answer, count in zip(actual.tolist(), predicted.tolist(), rows.tolist(), strict=True):
            self.pairs[truth, answer] += count
        if len(self.pairs) > MOST_PAIRS:
            self.pairs = Counter(dict(self.pairs.most_common(MOST_PAIRS)))
