"""One model's running scores, in memory that does not grow with the stream."""

import numpy as np

from stream_gnb.model import Bools, Floats, Ints

SMALLEST_PROBABILITY = 1e-15  # Log loss is infinite without a floor.
CONFIDENCE_BINS = 10
SPANS = 2048


class Timeline:
    """Right answers per span of consecutive rows. Spans double in length when there are too many."""

    def __init__(self) -> None:
        self.rows = 0
        self._span = 1
        self._hits = np.zeros(SPANS)

    def extend(self, right: Bools) -> None:
        while self.rows + len(right) > self._span * SPANS:
            self._hits = np.pad(self._hits.reshape(-1, 2).sum(axis=1), (0, SPANS // 2))
            self._span *= 2
        self._hits += np.bincount((self.rows + np.arange(len(right))) // self._span, right, SPANS)
        self.rows += len(right)

    def totals(self) -> tuple[Ints, Floats]:
        """Rows and right answers so far: at the start, and at the end of each span."""
        rows = np.append(np.arange(0, self.rows, self._span), self.rows)
        return rows, np.append(0.0, self._hits.cumsum())[: len(rows)]

    def rolling_accuracy(self, windows: int) -> tuple[Ints, Floats]:
        """Where each full window ends, and its accuracy. A window is about `1 / windows` of the stream."""
        rows, hits = self.totals()
        back = max(1, (len(rows) - 1) // windows)
        return rows[back:], (hits[back:] - hits[:-back]) / (rows[back:] - rows[:-back])


class Scorecard:
    """Classes are numbers from 0, and more may appear at any time."""

    def __init__(self) -> None:
        self.timeline = Timeline()
        self.confusion = np.zeros((0, 0), np.int64)  # [true class, predicted class]
        self._loss = 0.0
        self._calibration = np.zeros((3, CONFIDENCE_BINS))

    def record(self, truth: Ints, predicted: Ints, likelihood: Floats, confidence: Floats) -> None:
        """`likelihood` is the probability given to the true class, and `confidence` to the predicted one."""
        right = truth == predicted
        self.timeline.extend(right)
        if (new := max(truth.max(), predicted.max()) + 1 - len(self.confusion)) > 0:
            self.confusion = np.pad(self.confusion, (0, new))
        np.add.at(self.confusion, (truth, predicted), 1)
        self._loss -= np.log(np.maximum(likelihood, SMALLEST_PROBABILITY)).sum()
        bins = np.minimum(confidence * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(np.int64)
        self._calibration += [np.bincount(bins, part, CONFIDENCE_BINS) for part in (None, confidence, right)]

    @property
    def rows(self) -> int:
        return self.timeline.rows

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.rows)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur in the scored rows."""
        support = self.confusion.sum(axis=1)
        return float(np.mean(self.confusion.diagonal()[support > 0] / support[support > 0]))

    @property
    def log_loss(self) -> float:
        return float(self._loss / self.rows)

    def calibration(self) -> tuple[Floats, Floats, Floats]:
        """Per bin of confidence in the predicted class: its rows, mean confidence and accuracy."""
        rows, confidence, hits = self._calibration[:, self._calibration[0] > 0]
        return rows, confidence / rows, hits / rows
