"""River's classifiers, with their default settings, each given a row in the form that it needs."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from river import forest, linear_model, naive_bayes, preprocessing, tree

from stream_gnb.model import Feature, Label

Row = dict[Any, Any]


class Peer(NamedTuple):
    model: Any  # It has `predict_proba_one` and `learn_one`.
    prepare: Callable[[Row], Any]  # From a row of numbers and categories, with missing values left out.


def river_peers(categorical: Collection[Feature] = ()) -> dict[str, Peer]:
    """New models, by their names in `compare`. "river" is GaussianNB."""
    nominal = frozenset(categorical)

    def numbers(row: Row) -> Row:
        return {name: value for name, value in row.items() if name not in nominal}

    def numbers_and_categories(row: Row) -> tuple[Row, Row]:
        return numbers(row), {f"{name}={value}": 1.0 for name, value in row.items() if name in nominal}

    return {
        "river": Peer(naive_bayes.GaussianNB(), numbers),
        "linear": Peer(Linear(), numbers_and_categories),
        "tree": Peer(tree.HoeffdingTreeClassifier(nominal_attributes=list(categorical)), dict),
        "forest": Peer(forest.ARFClassifier(nominal_attributes=list(categorical), seed=1), dict),
    }


class Linear:
    """Scaled numbers and one-hot categories, into logistic regression or, from a third class on, softmax."""

    def __init__(self) -> None:
        self._scaler = preprocessing.StandardScaler()
        self._regression: Any = linear_model.LogisticRegression()
        self._classes: dict[Label, int] = {}

    def learn_one(self, x: tuple[Row, Row], y: Label) -> None:
        if y not in self._classes:
            self._classes[y] = len(self._classes)
            if len(self._classes) == 3:
                self._regression = linear_model.SoftmaxRegression()
        self._scaler.learn_one(x[0])
        self._regression.learn_one(self._scaled(x), self._classes[y])

    def predict_proba_one(self, x: tuple[Row, Row]) -> dict[Label, float]:
        if len(self._classes) < 2:
            return dict.fromkeys(self._classes, 1.0)
        answer = self._regression.predict_proba_one(self._scaled(x))
        return {label: answer.get(number, 0.0) for label, number in self._classes.items()}

    def _scaled(self, x: tuple[Row, Row]) -> Row:
        return self._scaler.transform_one(x[0]) | x[1]
