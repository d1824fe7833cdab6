"""One row's score under the long memory, taken apart by feature."""

import math

import numpy as np

from stream_gnb.model.accumulator import Accumulator
from stream_gnb.model.compiled import Job
from stream_gnb.model.layout import Floats
from stream_gnb.model.names import Label
from stream_gnb.model.rows import Explanation


class LogDensities:
    """For each class: the log prior, then the log density of each feature that row `i` has."""

    def __init__(self, model: Accumulator, job: Job, i: int) -> None:
        inputs = job.inputs
        sparse, categories = inputs.starts.size > 0, len(model.slots)
        room = int(inputs.starts[i + 1] - inputs.starts[i]) if sparse else inputs.width
        terms = np.zeros((len(model.classes), 1 + categories + room))
        width = job.log_densities(i, terms)
        columns = model.work.columns[:width].tolist() if sparse else range(width)
        self._classes = list(model.classes)
        self._names = [*model.slots, *map(model.column_names.__getitem__, columns)]
        self._terms = terms[:, : 1 + categories + width]
        self._live = np.flatnonzero(terms[:, 0] > -np.inf)

    def joint(self) -> dict[Label, float]:
        if not self._live.size:
            return {}
        totals = self._terms.sum(axis=1) - np.logaddexp.reduce(self._terms[:, 0])
        return dict(zip(self._classes, totals.tolist(), strict=True))

    def explanation(self, probabilities: Floats | None = None) -> Explanation | None:
        """Between the two best classes; `probabilities` overrules this memory on which those are."""
        if self._live.size < 2:
            return None
        terms = self._terms[self._live]
        # Summing differences lets a huge term that classes share cancel.
        scores = (terms - terms[terms.sum(axis=1).argmax()]).sum(axis=1)
        keys = (-scores,) if probabilities is None else (-scores, -probabilities[self._live])
        winner, runner_up = np.lexsort(keys)[:2]
        prior, *shares = (terms[winner] - terms[runner_up]).tolist()
        used = np.count_nonzero(terms[:, 1:], axis=0)
        features = [(name, share) for name, share, use in zip(self._names, shares, used, strict=True) if use]
        return Explanation(
            prediction=self._classes[self._live[winner]],
            runner_up=self._classes[self._live[runner_up]],
            log_odds=math.fsum([prior, *shares]),
            prior=prior,
            features=dict(sorted(features, key=lambda pair: -abs(pair[1]))),
        )
