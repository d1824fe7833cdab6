"""How good the predictions were, in memory that does not grow with the stream. Scorecards add up."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from stream_gnb.model import Coded, Floats, Ints, Label
from stream_gnb.stream.histogram import Curve, Histogram
from stream_gnb.stream.tally import CONFIDENCE_BINS, StoredTally, Tally

SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)  # scikit-learn's floor for the log loss.
WINDOW = 5_000  # Labels. A live scorecard's recent figures cover one to two windows.
# Counting has a fixed cost, so small batches are held until there are this many, or this many probabilities.
MOST_HELD_BATCHES = 1_000
MOST_HELD_PROBABILITIES = 400_000


class Scored(NamedTuple):
    """Predictions as they were published, with their labels. A row that lacks either is not counted."""

    classes: Sequence[Label]
    probabilities: Floats  # [row, class]
    predicted: Ints  # An index into `classes`, or -1.
    labels: Coded

    def part(self, start: int, stop: int) -> "Scored":
        labels = Coded(self.labels.values, self.labels.codes[start:stop])
        return Scored(self.classes, self.probabilities[start:stop], self.predicted[start:stop], labels)


class Quality(msgspec.Struct, frozen=True):
    """The last four are those of `positive`, or without one the means over the classes."""

    rows: int
    positive: Label | None
    accuracy: float
    balanced_accuracy: float  # The mean recall of the classes that occurred.
    log_loss: float
    calibration_error: float  # The mean gap between the winner's probability and its accuracy, in ten bins.
    precision: float  # 0 for a class that was never predicted.
    recall: float
    roc_auc: float | None  # None until there are rows both of the class and of another.
    average_precision: float | None


class Scorecard:
    def __init__(self, tally: Tally | None = None) -> None:
        self._tally = tally or Tally()
        self._held: list[Scored] = []
        self._held_probabilities = 0

    def record(self, scored: Scored) -> None:
        """The arrays may be read later, so they must not change."""
        self._held.append(scored)
        self._held_probabilities += scored.probabilities.size
        if len(self._held) >= MOST_HELD_BATCHES or self._held_probabilities >= MOST_HELD_PROBABILITIES:
            self._count_held()

    def add(self, other: "Scorecard") -> None:
        if other._tally.numbers:
            self._tally.add(other._tally)
        for scored in other._held:
            self.record(scored)

    @classmethod
    def total(cls, cards: Iterable["Scorecard"]) -> Self:
        total = cls()
        for card in cards:
            total.add(card)
        return total

    def __add__(self, other: "Scorecard") -> Self:
        return self.total([self, other])

    @property
    def tally(self) -> Tally:
        self._count_held()
        return self._tally

    @property
    def rows(self) -> int:
        return int(self.tally.actual.sum())

    @property
    def class_rows(self) -> dict[Label | None, int]:
        """The rows of each class that was known to the model or came as a label."""
        tally = self.tally
        return {label: int(tally.actual[number]) for label, number in tally.numbers.items()}

    @property
    def confusion(self) -> Counter[tuple[Label | None, Label | None]]:
        """Rows by actual and predicted class. With over 50 classes, the smallest cells may be absent."""
        labels = list(self.tally.numbers)
        return Counter({(labels[a], labels[p]): rows for (a, p), rows in self.tally.pairs.items()})

    def rarer_of_two(self) -> Label | None:
        """The default positive class. Of two that are as frequent, it is the one that sorts last."""
        rows = self.class_rows
        return min(sorted(rows, key=str, reverse=True), key=rows.__getitem__) if len(rows) == 2 else None

    def curves(self, positive: Label | None = None) -> list[Curve]:
        """Of one class, or of all. A class has none until there are rows both of it and of another."""
        tally, rows = self.tally, self.rows
        return [
            tally.histogram.curve(number, rows, int(tally.actual[number]))
            for label, number in tally.numbers.items()
            if positive in (None, label) and 0 < tally.actual[number] < rows
        ]

    def calibration(self) -> tuple[Floats, Floats, Floats]:
        """For each bin of the winner's probability that has rows: their number, mean and accuracy."""
        rows, confidence, correct = self.tally.confidence[:, self.tally.confidence[0] > 0]
        return rows, confidence / rows, correct / rows

    def quality(self, positive: Label | None = None) -> Quality | None:
        """None until a row is scored."""
        tally, rows = self.tally, self.rows
        if not rows:
            return None
        positive = self.rarer_of_two() if positive is None else positive
        judged = [number for label, number in tally.numbers.items() if positive in (None, label)]
        seen = [number for number in judged if tally.actual[number] or tally.predicted[number]]
        curves = self.curves(positive)
        recalls = tally.correct / np.maximum(tally.actual, 1)
        precisions = tally.correct / np.maximum(tally.predicted, 1)
        return Quality(
            rows=rows,
            positive=positive,
            accuracy=float(tally.correct.sum() / rows),
            balanced_accuracy=float(recalls[tally.actual > 0].mean()),
            log_loss=tally.loss / rows,
            calibration_error=float(np.abs(tally.confidence[1] - tally.confidence[2]).sum() / rows),
            precision=float(precisions[seen].mean()) if seen else 0.0,
            recall=float(recalls[seen].mean()) if seen else 0.0,
            roc_auc=float(np.mean([curve.roc_auc() for curve in curves])) if curves else None,
            average_precision=float(np.mean([c.average_precision() for c in curves])) if curves else None,
        )

    def _count_held(self) -> None:
        held, self._held, self._held_probabilities = self._held, [], 0
        for scored in joined(held):
            _count(self._tally, scored)


def joined(batches: Sequence[Scored]) -> Iterator[Scored]:
    """The rows that count, in one batch for each list of classes. Its labels start with those classes."""
    by_classes: dict[tuple[Label, ...], list[Scored]] = {}
    for scored in batches:
        by_classes.setdefault(tuple(scored.classes), []).append(scored)
    for classes, parts in by_classes.items():
        probabilities = np.concatenate([part.probabilities for part in parts])
        predicted = np.concatenate([part.predicted for part in parts])
        codes = np.concatenate([part.labels.codes for part in parts])
        counted = (predicted >= 0) & (codes >= 0)
        # Each part codes its own labels. This lays their lists end to end, and looks them all up at once.
        sizes = [len(part.labels.values) for part in parts]
        codes = codes + np.repeat(np.cumsum(sizes) - sizes, [len(part.predicted) for part in parts])
        if not counted.all():
            probabilities, predicted, codes = probabilities[counted], predicted[counted], codes[counted]
        values = [label for part in parts for label in part.labels.values]
        index = {label: place for place, label in enumerate(classes)}
        places = np.zeros(len(values), np.int64)
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            places[code] = index.setdefault(values[code], len(index))
        if len(codes):
            yield Scored(classes, probabilities, predicted, Coded(list(index), places.take(codes)))


def _count(tally: Tally, scored: Scored) -> None:
    """`scored` is from `joined`."""
    predicted, (labels, actual) = scored.predicted, scored.labels
    numbers = np.array([tally.number(label) for label in labels], np.int64)
    known, rows = len(scored.classes), np.arange(len(predicted))
    counts = np.bincount(actual * known + predicted)
    pairs = np.flatnonzero(counts)
    tally.add_pairs(numbers[pairs // known], numbers[pairs % known], counts[pairs])

    by_class = np.ascontiguousarray(scored.probabilities.T)
    likelihood = by_class.take(actual * len(rows) + rows, mode="clip")
    likelihood[actual >= known] = 0
    tally.loss -= float(np.log(np.maximum(likelihood, SMALLEST_PROBABILITY)).sum())

    # Under a threshold, the class that was predicted need not be the most probable one.
    top = by_class.max(axis=0)
    overruled = by_class.take(predicted * len(rows) + rows) < top
    right = (likelihood == top) & (overruled | (actual == predicted))
    bins = np.minimum(top * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(np.int64)
    wrong_and_right = np.bincount(2 * bins + right, minlength=2 * CONFIDENCE_BINS).reshape(-1, 2)
    sums = np.bincount(bins, top, CONFIDENCE_BINS)
    tally.confidence += [wrong_and_right.sum(axis=1), sums, wrong_and_right[:, 1]]
    tally.add_histogram(Histogram.of(numbers[:known], by_class, numbers.take(actual)))


class _StoredWindows(msgspec.Struct, frozen=True):
    """Each is a `StoredTally`, compressed on its own so that a commit packs only the one that changed."""

    older: bytes
    previous: bytes
    current: bytes


class LiveScorecard:
    """A shard's scorecard, for all time and for its latest labels."""

    def __init__(self) -> None:
        self._older, self._previous, self._current = Scorecard(), Scorecard(), Scorecard()
        self._current_rows = 0
        self._packed: dict[Scorecard, bytes] = {}

    def record(self, scored: Scored) -> None:
        labelled = np.flatnonzero((scored.labels.codes >= 0) & (scored.predicted >= 0))
        while len(labelled):
            if self._current_rows >= WINDOW:
                self._turn_window()
            room = WINDOW - self._current_rows
            taken, labelled = labelled[:room], labelled[room:]
            self._current.record(scored.part(taken[0], taken[-1] + 1))
            self._current_rows += len(taken)
            self._packed.pop(self._current, None)

    @property
    def all_time(self) -> Scorecard:
        return self._older + self.recent

    @property
    def recent(self) -> Scorecard:
        return self._previous + self._current

    def to_bytes(self) -> bytes:
        cards = (self._older, self._previous, self._current)
        for card in cards:
            if card not in self._packed:
                self._packed[card] = zlib.compress(msgspec.msgpack.encode(card.tally.stored()), 1)
        return msgspec.msgpack.encode(_StoredWindows(*(self._packed[card] for card in cards)))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Raises ValueError if the bytes are damaged."""
        live = cls()
        try:
            live._older, live._previous, live._current = (
                Scorecard(Tally.restore(msgspec.msgpack.decode(zlib.decompress(packed), type=StoredTally)))
                for packed in msgspec.structs.astuple(msgspec.msgpack.decode(data, type=_StoredWindows))
            )
        except (ValueError, zlib.error) as error:
            raise ValueError(f"the scorecard is damaged: {error}") from None
        live._current_rows = live._current.rows
        return live

    def _turn_window(self) -> None:
        self._older.add(self._previous)
        self._packed.pop(self._older, None)
        self._packed.pop(self._previous, None)
        self._previous, self._current, self._current_rows = self._current, Scorecard(), 0
