"""`StreamingGNB` as a scikit-learn classifier."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_gnb.errors import InvalidObservation, InvalidSetting, listed, quoted
from stream_gnb.model import Feature, StreamingGNB

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import _safe_indexing
    from sklearn.utils.multiclass import unique_labels
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError:
    raise ImportError(
        "SklearnGNB needs scikit-learn. Install it: pip install 'stream-gnb[sklearn]'"
    ) from None

_LOG_OF_NOTHING = float(np.finfo(np.float64).min)


class SklearnGNB(ClassifierMixin, BaseEstimator):
    """Gaussian Naive Bayes with compiled kernels, in place of `naive_bayes.GaussianNB`.

    The parameters are those of `StreamingGNB`. `priors` may also be a sequence in the order of
    `classes_`, and `categorical` may list columns by position. NaN is a missing value.

    Attributes
    ----------
    model_
        The `StreamingGNB` inside, for saving, merging and looking at what was learned.
    classes_
        The labels seen, and those declared to `partial_fit`.
    """

    model_: StreamingGNB
    classes_: NDArray[Any]
    _weight_of_a_row = 1.0

    def __init__(
        self,
        smoothing: float = 1.0,
        priors: Mapping[Any, float] | Sequence[float] | None = None,
        half_life: float | None = None,
        adaptive: bool = False,
        categorical: Collection[Feature] | None = None,
        calibrated: bool | None = None,
    ) -> None:
        self.smoothing = smoothing
        self.priors = priors
        self.half_life = half_life
        self.adaptive = adaptive
        self.categorical = categorical
        self.calibrated = calibrated

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, then learn these rows: shuffled, unless the model is one that follows time."""
        if self.__sklearn_is_fitted__():
            del self.model_
        return self._learn(X, y, None, sample_weight, may_shuffle=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows, in order. `classes` is optional: a class may first appear in any call."""
        return self._learn(X, y, classes, sample_weight, may_shuffle=False)

    def predict(self, X: Any) -> NDArray[Any]:
        table = self._query(X)
        return self.model_.predict_many(table).astype(self.classes_.dtype, copy=False)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column per entry of `classes_`; 0 for a class that has no rows yet."""
        table = self._query(X)
        return self._by_class(self.model_.predict_proba_many(table), 0.0)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        table = self._query(X)
        return self._by_class(self.model_.predict_log_proba_many(table), _LOG_OF_NOTHING)

    def predict_joint_log_proba(self, X: Any) -> NDArray[np.float64]:
        """log P(class) plus the features' log densities, as plain Naive Bayes has them."""
        table = self._query(X)
        return self._by_class(self.model_.joint_log_likelihood_many(table), _LOG_OF_NOTHING)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _learn(self, X: Any, y: Any, classes: Any, sample_weight: Any, may_shuffle: bool) -> Self:
        first = not self.__sklearn_is_fitted__()
        array, y = validate_data(self, X, y, reset=first, **self._array_rules())
        declared = [] if classes is None else [column_or_1d(classes)]
        labels = unique_labels(y, *declared, *([] if first else [self.classes_]))
        model = self._new_model(labels) if first else self.model_
        table, weights = self._table(X, array), _weights(sample_weight, len(y))
        unit = _weight_of_a_row(weights) if first else self._weight_of_a_row
        if may_shuffle and model.calibrated and not (model.adaptive or model.half_life):
            # Tables are often sorted by class, and trust is not learned from long runs of one label.
            order = np.random.default_rng(0).permutation(len(y))
            table, y = _safe_indexing(table, order), y[order]
            weights = None if weights is None else weights[order]
        model.learn_many(table, y, (1.0 if weights is None else weights) / unit)
        if not model.classes:
            raise InvalidObservation("Every weight is zero, so there is nothing to learn from.")
        self.model_, self.classes_, self._weight_of_a_row = model, labels, unit
        return self

    def _by_class(self, learned: NDArray[np.float64], absent: float) -> NDArray[np.float64]:
        if learned.shape[1] < len(self.classes_):
            every = np.full((len(learned), len(self.classes_)), absent)
            every[:, np.searchsorted(self.classes_, self.model_.classes)] = learned
            learned = every
        return np.maximum(learned, absent, out=learned)

    def _new_model(self, labels: NDArray[Any]) -> StreamingGNB:
        priors = self.priors
        if priors is not None and not isinstance(priors, Mapping):
            if np.shape(priors) != labels.shape:
                raise InvalidSetting(
                    f"priors is {quoted(priors)}, but the classes are {listed(labels.tolist())}. "
                    "Give one prior each, or map each class to its prior."
                )
            priors = dict(zip(labels.tolist(), priors, strict=True))
        model = StreamingGNB(self.smoothing, priors, self.half_life, self.adaptive, self.categorical)
        names = dict(enumerate(getattr(self, "feature_names_in_", range(self.n_features_in_))))
        categorical = [names.get(name, name) for name in model.categorical]
        if absent := [name for name in categorical if name not in names.values()]:
            raise InvalidSetting(f"categorical names {listed(absent)}, but X has {listed(names.values())}.")
        return StreamingGNB(
            self.smoothing, priors, self.half_life, self.adaptive, categorical, self.calibrated
        )

    def _query(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._table(X, validate_data(self, X, reset=False, **self._array_rules()))

    def _table(self, X: Any, array: NDArray[Any]) -> Any:
        """A frame goes in as it is, so that the model knows its features by name."""
        return X if hasattr(self, "feature_names_in_") and hasattr(X, "columns") else array

    def _array_rules(self) -> dict[str, Any]:
        if self.categorical is None:
            return {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
        return {"dtype": object, "ensure_all_finite": False}


def _weights(sample_weight: Any, count: int) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape != (count,) and weights.ndim:
        raise InvalidObservation(
            f"sample_weight has the shape {weights.shape}, for {count} rows. Pass one per row."
        )
    return np.broadcast_to(weights, count)


def _weight_of_a_row(weights: NDArray[np.float64] | None) -> float:
    """The model counts weights as rows. scikit-learn's may be normalised, and then their mean is one row."""
    if weights is None or not (weights > 0).any():
        return 1.0
    return min(1.0, float(weights[weights > 0].mean()))
