"""Test-then-train: every model gets the same rows, through the same calls, and is scored on the same ones."""

import copy
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from river.naive_bayes import GaussianNB

from stream_gnb.errors import StreamGNBError
from stream_gnb.evaluation.baselines import LastLabel, MajorityClass
from stream_gnb.evaluation.samples import Sample, Sieve
from stream_gnb.evaluation.scorecard import Scorecard
from stream_gnb.evaluation.significance import Difference, difference
from stream_gnb.events import Batch, EventMapping, Reject
from stream_gnb.model import Feature, StreamingGNB

BASELINES = ("majority", "last_label")
REHEARSAL = 50  # Rows.


class Score(msgspec.Struct, frozen=True):
    name: str
    accuracy: float
    balanced_accuracy: float
    log_loss: float
    rows_per_second: float
    against_river: Difference | None  # None for River itself, and for too few rows.


class _Contender:
    def __init__(self, model: Any, sees: str = "features") -> None:
        self.seconds = 0.0
        self._model, self._view = model, attrgetter(sees)

    def play(self, questions: list[Sample], lessons: Sequence[Sample | None]) -> list[dict[Any, float]]:
        """Answer each question, then learn the lesson that is due with it."""
        predict, learn, view = self._model.predict_proba_one, self._model.learn_one, self._view
        turns = [
            (view(question), view(lesson), lesson.label) if lesson else (view(question), None, None)
            for question, lesson in zip(questions, lessons, strict=True)
        ]
        answers = []
        started = time.perf_counter()
        for question, x, y in turns:
            answers.append(predict(question))
            if x is not None:
                learn(x, y)
        self.seconds += time.perf_counter() - started
        return answers


class Comparison:
    """A row's label is learned once `delay` more labelled rows have been predicted."""

    def __init__(
        self,
        source: str,
        categorical: Collection[Feature] = (),
        delay: int = 0,
        mapping: EventMapping | None = None,
    ) -> None:
        self.source, self.categorical, self.delay = source, categorical, delay
        self.rows_labelled = self.rows_unlabelled = self.rows_rejected = 0
        self._sieve = Sieve(categorical, mapping)
        self._waiting = deque[Sample]()
        self._numbers: dict[Any, int] = {}
        self._contenders = {
            "default": _Contender(StreamingGNB(categorical=categorical)),
            "adaptive": _Contender(StreamingGNB(categorical=categorical, adaptive=True)),
            "river": _Contender(GaussianNB(), sees="numbers"),
            "majority": _Contender(MajorityClass()),
            "last_label": _Contender(LastLabel()),
        }
        self.scorecards = {name: Scorecard() for name in self._contenders}

    @property
    def classes(self) -> list[Any]:
        """The labels, as the scorecards number them."""
        return list(self._numbers)

    @property
    def rows_scored(self) -> int:
        """Scoring starts after the first label has been learned."""
        return max(0, self.rows_labelled - self.delay - 1)

    def run(self, batches: Iterable[Batch]) -> Iterator[list[Reject]]:
        """Work through the stream. Every few hundred rows, yield those that were rejected."""
        for batch in batches:
            for samples, rejects in self._sieve.sift(batch):
                labelled = [sample for sample in samples if sample.label is not None]
                self.rows_unlabelled += len(samples) - len(labelled)
                self.rows_rejected += len(rejects)
                if labelled:
                    self._play(labelled)
                yield rejects
        if not self.rows_scored:
            advice = "Lower --delay." if self.rows_labelled > 1 else "Check the file, and --label."
            raise StreamGNBError(
                f"{self.source}: scoring starts at labelled row {self.delay + 2:,}, "
                f"but there are {self.rows_labelled:,}. {advice}"
            )

    def scores(self) -> list[Score]:
        river = self.scorecards["river"]
        return [
            Score(
                name,
                card.accuracy,
                card.balanced_accuracy,
                card.log_loss,
                self.rows_labelled / self._contenders[name].seconds,
                None if card is river else difference(card.timeline, river.timeline),
            )
            for name, card in self.scorecards.items()
        ]

    def _play(self, samples: list[Sample]) -> None:
        lessons = []
        for sample in samples:
            self._numbers.setdefault(sample.label, len(self._numbers))
            self._waiting.append(sample)
            lessons.append(self._waiting.popleft() if len(self._waiting) > self.delay else None)
        unscored = max(0, self.delay + 1 - self.rows_labelled)
        labels = [sample.label for sample in samples[unscored:]]
        self.rows_labelled += len(samples)
        for name, contender in self._contenders.items():
            if not contender.seconds:
                # Kernels compile or load on first use. A rehearsal by a copy keeps that out of the timing.
                copy.deepcopy(contender).play(samples[:REHEARSAL], samples[:REHEARSAL])
            answers = contender.play(samples, lessons)[unscored:]
            if answers:
                self._record(self.scorecards[name], labels, answers)

    def _record(self, card: Scorecard, labels: list[Any], answers: list[dict[Any, float]]) -> None:
        predictions = [max(answer, key=answer.__getitem__) for answer in answers]
        truth, predicted = (np.array([self._numbers[c] for c in column]) for column in (labels, predictions))
        # River's probabilities are NaN where its arithmetic overflows.
        likelihood, confidence = (
            np.nan_to_num([answer.get(c, 0.0) for answer, c in zip(answers, column, strict=True)])
            for column in (labels, predictions)
        )
        card.record(truth, predicted, likelihood, confidence)
