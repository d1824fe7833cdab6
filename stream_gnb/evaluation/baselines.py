"""Two models that ignore the features. A model that cannot beat them has learned nothing of use."""

from collections import Counter
from typing import Any


class MajorityClass:
    """Each class is as probable as it has been frequent."""

    def __init__(self) -> None:
        self._counts = Counter[Any]()

    def learn_one(self, x: object, y: Any) -> None:
        self._counts[y] += 1

    def predict_proba_one(self, x: object) -> dict[Any, float]:
        total = self._counts.total()
        return {label: count / total for label, count in self._counts.items()}


class LastLabel:
    """The last known label is certain to come again. Hard to beat where labels come in runs."""

    def __init__(self) -> None:
        self._certainty: dict[Any, float] = {}

    def learn_one(self, x: object, y: Any) -> None:
        self._certainty = {y: 1.0}

    def predict_proba_one(self, x: object) -> dict[Any, float]:
        return self._certainty
