"""`StreamingGNB` as a River classifier."""

import math
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Any, Self

from river import base
from river.utils.dataframe import into_frame, to_native_frame, to_native_series

from stream_gnb.model import Explanation, Feature, StreamingGNB


class RiverGNB(base.Classifier):
    """Gaussian Naive Bayes with compiled kernels, in place of `naive_bayes.GaussianNB`.

    The parameters are those of `StreamingGNB`. It needs no scaler and no one-hot encoder.

    Attributes
    ----------
    model
        The `StreamingGNB` inside, for saving, merging and looking at what was learned.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> evaluate.progressive_val_score(datasets.Phishing(), RiverGNB(), metrics.Accuracy())
    Accuracy: 90.55%
    """

    def __init__(
        self,
        smoothing: float = 1.0,
        priors: Mapping[Any, float] | None = None,
        half_life: float | timedelta | None = None,
        adaptive: bool = False,
        categorical: Collection[Feature] | None = None,
        calibrated: bool | None = None,
    ) -> None:
        self.model = StreamingGNB(smoothing, priors, half_life, adaptive, categorical, calibrated)
        self.calibrated = calibrated
        self.smoothing = smoothing
        self.priors = priors
        self.half_life = half_life
        self.adaptive = adaptive
        self.categorical = self.model.categorical or None  # River cannot clone an empty tuple.

    @classmethod
    def from_model(cls, model: StreamingGNB) -> Self:
        """Wrap a model, such as a loaded one. It is shared, not copied."""
        classifier = cls(**model.settings.arguments())
        classifier.model = model
        return classifier

    @property
    def class_counts(self) -> dict[Any, float]:
        return self.model.class_counts

    def p_class(self, c: Any) -> float:
        """The class's prior: its share of what was learned, or of the `priors` of the classes seen."""
        return math.exp(self.model.joint_log_likelihood({}).get(c, -math.inf))

    @property
    def _multiclass(self) -> bool:
        return True

    # River hands a stream's extra keywords to every method, whether it uses them or not.

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0, t: Any = None, **_: Any) -> None:
        self.model.learn_one(x, y, w, t if self.half_life else None)

    def predict_one(self, x: dict[Any, Any], **_: Any) -> Any:
        return self.model.predict_one(x)

    def predict_proba_one(self, x: dict[Any, Any], **_: Any) -> dict[Any, float]:
        return self.model.predict_proba_one(x)

    def joint_log_likelihood(self, x: dict[Any, Any]) -> dict[Any, float]:
        return self.model.joint_log_likelihood(x)

    def explain_one(self, x: dict[Any, Any]) -> Explanation | None:
        return self.model.explain_one(x)

    def learn_many(self, X: Any, y: Any, w: Any = None, t: Any = None, **_: Any) -> None:
        self.model.learn_many(X, y, w, t if self.half_life else None)

    def predict_many(self, X: Any, **_: Any) -> Any:
        """A series of the frame's own library, with its index."""
        labels = self.model.predict_many(X)
        # polars would keep an array of objects opaque, where it reads a list as text.
        return to_native_series(
            labels.tolist() if labels.dtype == object else labels, name=None, like=into_frame(X)
        )

    def predict_proba_many(self, X: Any, **_: Any) -> Any:
        """A frame of the same library, with a column per class."""
        return self._by_class(self.model.predict_proba_many(X), X)

    def joint_log_likelihood_many(self, X: Any) -> Any:
        return self._by_class(self.model.joint_log_likelihood_many(X), X)

    def _by_class(self, values: Any, X: Any) -> Any:
        return to_native_frame(values, like=into_frame(X), columns=self.model.classes)
