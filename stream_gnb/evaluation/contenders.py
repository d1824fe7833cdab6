"""The models of a comparison. Each can stand in a `Processor`, so all share its label join and scoring."""

import time
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from stream_gnb.errors import Fault
from stream_gnb.evaluation.baselines import LastLabel, MajorityClass
from stream_gnb.evaluation.peers import Peer, river_peers
from stream_gnb.model import Feature, Floats, Ints, Label, Predictions, Rows, StreamingGNB, Threshold, limits
from stream_gnb.plan.dicts import feature_dicts

OURS: dict[str, dict[str, Any]] = {
    "default": {},
    "adaptive": {"adaptive": True},
    "plain": {"calibrated": False},
}
RIVERS = ("river", "linear", "tree", "forest")
BASELINES = {"majority": MajorityClass, "last_label": LastLabel}


class Contender(StreamingGNB):
    """Our own model, timed. It takes rows in batches, as in `run` and `serve`."""

    seconds = 0.0

    def process_rows(self, *arguments: Any, **options: Any) -> tuple[Predictions, dict[int, Fault]]:
        started = time.perf_counter()
        result = super().process_rows(*arguments, **options)
        self.seconds += time.perf_counter() - started
        return result


class RowByRow(Contender):
    """A model with River's methods, which cannot learn between the predictions of a batch.

    Our own model, beneath it, learns nothing. It is there for its rules on which rows to refuse.
    """

    def __init__(self, peer: Peer, categorical: Collection[Feature]) -> None:
        super().__init__(categorical=categorical)
        self._peer = peer
        self._numbers: dict[Label, int] = {}  # River's trees sort their classes, which mixed labels defeat.

    @property
    def classes(self) -> list[Any]:
        return list(self._numbers)

    def warm_up(self, predict_many: bool = True) -> None:
        """There is nothing to compile."""

    def vocabulary(self) -> tuple[Collection[Label], Mapping[Feature, Collection[Label]]]:
        return self._numbers, super().vocabulary()[1]

    def process_rows(
        self, rows: Rows, skipped: Mapping[int, Fault], *, threshold: Threshold | None = None, **_: Any
    ) -> tuple[Predictions, dict[int, Fault]]:
        refused = {**self.refusals(rows), **skipped}
        labels = rows.labels.tolist() if rows.labels else [None] * len(rows)
        known_from, turns = [0] * len(self._numbers), []
        for index, (row, label) in enumerate(zip(feature_dicts(rows), labels, strict=True)):
            if index in refused:
                continue
            is_asked = bool(self._numbers) and (rows.queried is None or rows.queried[index])
            if label is not None and label not in self._numbers:
                if len(self._numbers) == limits.MOST_CLASSES:
                    refused[index] = Fault("limit", "The label would be one class too many.")
                    continue
                self._numbers[label] = len(self._numbers)
                known_from.append(index + 1)
            y = None if label is None else self._numbers[label]
            turns.append((index if is_asked else None, self._peer.prepare(row), y))

        probabilities, best = np.zeros((len(rows), len(self._numbers))), np.full(len(rows), -1)
        if answers := self._play(turns):
            for index, answer in answers.items():
                probabilities[index, list(answer)] = list(answer.values())
            # River gives NaN where its arithmetic overflows.
            probabilities = np.nan_to_num(probabilities).clip(0, 1)
            best[list(answers)] = self._choose(probabilities[list(answers)], threshold)
        return Predictions(self.classes, best, probabilities, np.array(known_from, np.int64)), refused

    def _choose(self, probabilities: Floats, threshold: Threshold | None) -> Ints:
        if threshold and (place := self._numbers.get(threshold.label)) is not None:
            probabilities[:, place] = np.where(probabilities[:, place] >= threshold.probability, np.inf, -1)
        return probabilities.argmax(axis=1)

    def _play(self, turns: list[tuple[int | None, Any, int | None]]) -> dict[int, dict[int, float]]:
        """Only this is timed."""
        predict, learn, answers = self._peer.model.predict_proba_one, self._peer.model.learn_one, {}
        started = time.perf_counter()
        for index, x, y in turns:
            if index is not None:
                answers[index] = predict(x)
            if y is not None:
                learn(x, y)
        self.seconds += time.perf_counter() - started
        return answers


def contender(name: str, categorical: Collection[Feature] = ()) -> Contender:
    if name in OURS:
        return Contender(categorical=categorical, **OURS[name])
    peer = Peer(BASELINES[name](), bool) if name in BASELINES else river_peers(categorical)[name]
    return RowByRow(peer, categorical)
