"""The public model."""

import copy
import math
import os
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_gnb.atomic import write_atomically
from stream_gnb.errors import Fault, IncompatibleModels, InvalidObservation, UnknownName, listed, quoted
from stream_gnb.model import file_format, merging
from stream_gnb.model.accumulator import Accumulator, Clock
from stream_gnb.model.ahead import FEWEST_ROWS
from stream_gnb.model.batch import BatchRun
from stream_gnb.model.layout import COUNT, M2, MEAN, NOTHING, PROBABILITIES, SCORES, WINNER, Floats
from stream_gnb.model.names import Feature, Label
from stream_gnb.model.one_row import OneRow
from stream_gnb.model.rows import Explanation, Predictions, Rows, Threshold
from stream_gnb.model.screening import check_names, refusals
from stream_gnb.model.settings import ModelSettings, checked_settings
from stream_gnb.model.tables import row_prefix, rows_of_mapping, rows_of_table, teaching

Observation = Mapping[Any, Any]


class StreamingGNB:
    """Gaussian Naive Bayes that learns one observation at a time, and how far to trust each feature.

    None, NaN and an absent key all mean a missing value. Features and classes may appear at any
    time. A refused row or batch raises `InvalidObservation` and changes nothing. Every method may
    be called from any thread; calls on one model take turns.

    Args:
        smoothing: How many rows' worth of the pooled variance each class's variance is given.
            0 is the textbook model.
        priors: Each class's probability. By default, its share of the rows learned.
        half_life: Forget: a row's weight halves after this many rows, or units of `t` when that is passed.
        adaptive: Follow drift by mixing the long memory with short ones. There is nothing to tune.
        categorical: The features whose values are counted, not measured.
        calibrated: Learn how far to trust each piece of evidence. False is plain Naive Bayes, which trusts
            all of it. None means True, except with `smoothing=0`.

    >>> model = StreamingGNB()
    >>> for amount, label in [(35, "ok"), (42, "ok"), (58, "ok"), (380, "fraud"), (640, "fraud")]:
    ...     model.learn_one({"amount": amount}, label)
    >>> model.predict_one({"amount": 450})
    'fraud'
    """

    def __init__(
        self,
        smoothing: float = 1.0,
        priors: Mapping[Any, float] | None = None,
        half_life: float | timedelta | None = None,
        adaptive: bool = False,
        categorical: Iterable[Feature] | None = None,
        calibrated: bool | None = None,
    ) -> None:
        settings = checked_settings(smoothing, priors, half_life, adaptive, categorical, calibrated)
        self._start_from(Accumulator(settings), {})
        self.calibrated_by_default = calibrated is None  # Then an existing group's choice may stand.

    def _start_from(self, model: Accumulator, metadata: dict[Any, Any]) -> None:
        self._model = model
        self._one_row: OneRow | None = None
        self._lock = threading.RLock()
        self.metadata = metadata  # Plain data of your own, saved with the model.
        self.calibrated_by_default = False

    @classmethod
    def from_settings(cls, settings: ModelSettings) -> Self:
        return cls(**settings.arguments())

    # One row. The first three do not use `with`, which would cost more than the kernel does. They acquire
    # inside `try`, so that Ctrl-C cannot leave the lock held.

    def learn_one(self, x: Observation, y: Any, w: float = 1.0, t: float | datetime | None = None) -> None:
        """Learn that `x` has the label `y`, `w` times over. `t` is the row's time, for a half-life."""
        try:
            self._lock.acquire()
            if (self._one_row or self._new_one_row()).step(x, NOTHING, y, w, t) is None:
                rows = teaching(rows_of_mapping(self._model, x), [y], [w], None if t is None else [t])
                self._run(rows, NOTHING)
        finally:
            self._lock.release()

    def predict_one(self, x: Observation) -> Any:
        """The most probable label, or None before any learning."""
        try:
            self._lock.acquire()
            row = self._one_row or self._new_one_row()
            winner = row.step(x, WINNER)
            if winner is None:
                winner = self._run(rows_of_mapping(self._model, x), WINNER).best[0]
            return row.classes[winner] if winner >= 0 else None
        finally:
            self._lock.release()

    def predict_proba_one(self, x: Observation) -> dict[Any, float]:
        """Each class's probability, or {} before any learning."""
        try:
            self._lock.acquire()
            row = self._one_row or self._new_one_row()
            winner, classes, probabilities = row.step(x, PROBABILITIES), row.classes, row.probabilities
            if winner is None:
                predictions = self._run(rows_of_mapping(self._model, x), PROBABILITIES)
                winner, probabilities = predictions.best[0], predictions.probabilities[0].data
            if winner < 0:
                return {}
            if len(classes) == 2:  # Written out, this takes a fifth off the whole call.
                return {classes[0]: probabilities[0], classes[1]: probabilities[1]}
            return dict(zip(classes, probabilities))  # noqa: B905
        finally:
            self._lock.release()

    def joint_log_likelihood(self, x: Observation) -> dict[Any, float]:
        """For each class, log P(class) plus the features' log densities: always plain Naive Bayes'."""
        with self._lock:
            totals = self._checked(rows_of_mapping(self._model, x)).joint_log_likelihoods()[0]
            return dict(zip(self._model.classes, totals.tolist(), strict=True))

    def explain_one(self, x: Observation) -> Explanation | None:
        """Each feature's share of the log-odds between the prediction and the runner-up.

        None with fewer than two classes.
        """
        with self._lock:
            return self._checked(rows_of_mapping(self._model, x)).explanation()

    # Many rows. X is a 2-D array whose columns are `features`, or a pandas, polars or pyarrow frame.

    def learn_many(self, X: Any, y: Any, w: Any = None, t: Any = None) -> None:
        """Learn all of the rows in order or, if one is refused, none."""
        with self._lock:
            self._run(teaching(rows_of_table(self._model, X), y, w, t), NOTHING)

    def predict_many(self, X: Any) -> NDArray[Any]:
        """A label per row; None before any learning."""
        with self._lock:
            return self._predict(self._query(X), WINNER).labels()

    def predict_proba_many(self, X: Any) -> Floats:
        """A row of probabilities per row, in the order of `classes`."""
        with self._lock:
            return self._predict(self._query(X), PROBABILITIES).probabilities

    def predict_log_proba_many(self, X: Any) -> Floats:
        """The logs of `predict_proba_many`. They stay finite where a probability rounds to 0."""
        with self._lock:
            scores = self._predict(self._query(X), SCORES).probabilities
        scores -= scores.max(axis=1, keepdims=True, initial=-math.inf)
        return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)

    def joint_log_likelihood_many(self, X: Any) -> Floats:
        """`joint_log_likelihood` for each row, in the order of `classes`."""
        with self._lock:
            return self._checked(self._query(X)).joint_log_likelihoods()

    def predict_then_learn_many(self, X: Any, y: Any, w: Any = None, t: Any = None) -> NDArray[Any]:
        """The labels that `predict_one` followed by `learn_one` would give, row by row."""
        with self._lock:
            return self._run(teaching(self._query(X), y, w, t), WINNER).labels()

    def warm_up(self, predict_many: bool = True) -> None:
        """Compile or load now the kernels that this model may need, so that no later call waits for that.

        Large batches that are only predicted have a kernel of their own, which can be left out.
        """
        twin = StreamingGNB(adaptive=self.adaptive, calibrated=self.calibrated)
        twin.learn_one({"a": 1}, 0)
        twin.predict_one({})
        if predict_many:
            twin.predict_many(np.ones((FEWEST_ROWS, 1)))

    # For streams, to which a bad row is a result and not an error

    def process_rows(
        self,
        rows: Rows,
        skipped: Mapping[int, Fault],
        *,
        reasons: int = 0,
        threshold: Threshold | None = None,
        skews: Mapping[Label, float] | None = None,
    ) -> tuple[Predictions, dict[int, Fault]]:
        """Predict and learn row by row. Also gives the rows left out, `skipped` among them.

        `skews` is for rows from one of several sources: the log of how much commoner each class is in it.
        """
        with self._lock:
            self._one_row = None
            run = BatchRun(self._model, rows, {**refusals(self._model, rows), **skipped})
            return run.run(PROBABILITIES, reasons, threshold, skews), run.refused

    def follow(self, leader: "StreamingGNB", rows: Rows, refused: dict[int, Fault]) -> None:
        """Count the rows that `leader` has just processed, and copy what it has that does not merge."""
        with self._lock, leader._lock:
            self._one_row = None
            run = BatchRun(self._model, rows, refused, leader=leader._model)
            if run.learns:
                run.run(NOTHING)
                merging.average_trust(self._model, [leader._model])
            self.take_short_memories(leader)

    def take_short_memories(self, other: "StreamingGNB") -> None:
        """In adaptive mode, replace this model's with a copy of the other's."""
        if self.adaptive:
            with self._lock, other._lock:
                self._one_row = None
                merging.copy_short_memories(self._model, other._model)

    def refusals(self, rows: Rows, as_if_labelled: bool = False) -> dict[int, Fault]:
        """The rows that are wrong in themselves, whatever else is learned."""
        with self._lock:
            return refusals(self._model, rows, as_if_labelled)

    def check_names(self, rows: Rows) -> bool:
        """Tell whether the rows have a value that the model can use. Raise if they have only others."""
        with self._lock:
            return check_names(self._model, rows)

    def vocabulary(self) -> tuple[Collection[Label], Mapping[Feature, Collection[Label]]]:
        """The classes that the model has or expects, and each categorical feature's values."""
        return self.priors or self._model.classes, self._model.slots

    # What was learned

    @property
    def classes(self) -> list[Any]:
        """The labels learned, sorted."""
        with self._lock:
            return list(self._model.classes)

    @property
    def features(self) -> list[Any]:
        """The features learned, in order of arrival."""
        with self._lock:
            return list(self._model.features)

    @property
    def class_counts(self) -> dict[Any, float]:
        """Each class's total weight."""
        with self._lock:
            model = self._model
            return dict(
                zip(model.classes, (model.state.counts.totals[:-1] * model.decay).tolist(), strict=True)
            )

    def weight(self, c: Label, feature: Feature) -> float:
        """The total weight of the class's rows that had this numeric feature."""
        return self._cell(c, feature)[0]

    def mean(self, c: Label, feature: Feature) -> float:
        """The sample mean; NaN if the class never had the feature."""
        count, mean, _ = self._cell(c, feature)
        return mean if count else math.nan

    def variance(self, c: Label, feature: Feature) -> float:
        """The sample variance (ddof=1), unsmoothed; NaN unless the weight is over 1."""
        count, _, m2 = self._cell(c, feature)
        return m2 / (count - 1.0) if count > 1.0 else math.nan

    def category_counts(self, c: Label, feature: Feature) -> dict[Any, float]:
        """The weight of each value of a categorical feature in the class."""
        with self._lock:
            model = self._model
            tallies = model.state.counts.tallies[_named("class", c, model.classes)] * model.decay
            slots = _named("categorical feature", feature, model.slots)
            return {value: float(tallies[slot]) for value, slot in slots.items()}

    @property
    def steps(self) -> int:
        """How many labels the calibrated model's trust has been learned from."""
        return merging.steps_of(self._model)

    @property
    def clock(self) -> Clock | None:
        """What the half-life counts, "rows" or "time", once a row is learned."""
        return self._model.clock

    @property
    def settings(self) -> ModelSettings:
        return self._model.settings

    smoothing = property(lambda self: self.settings.smoothing)
    priors = property(lambda self: self.settings.arguments()["priors"])
    half_life = property(lambda self: self.settings.half_life)
    adaptive = property(lambda self: self.settings.adaptive)
    calibrated = property(lambda self: self.settings.calibrated)
    categorical = property(lambda self: self.settings.categorical)

    # Merging and saving

    def merge(self, *others: "StreamingGNB", trust_of: Sequence["StreamingGNB"] | None = None) -> Self:
        """A new model of all the rows that these have learned. Short memories start afresh.

        Counts, means and variances merge exactly. Trust is averaged: over these models, or over `trust_of`.
        """
        models: list[StreamingGNB] = [self, *others]
        if strangers := [model for model in models if not isinstance(model, StreamingGNB)]:
            raise IncompatibleModels(f"Only a StreamingGNB can be merged, not {quoted(strangers[0])}.")
        merged, trusted = self.from_settings(self.settings), models if trust_of is None else trust_of
        with ExitStack() as locks:
            for model in sorted(
                {*models, *trusted}, key=id
            ):  # One order, so that two merges cannot deadlock.
                locks.enter_context(model._lock)
            for model in models:
                merging.absorb(merged._model, model._model)
                merged.metadata = copy.deepcopy(model.metadata) | merged.metadata
            merging.average_trust(merged._model, [model._model for model in trusted])
        return merged

    def to_bytes(self) -> bytes:
        with self._lock:
            return file_format.encode(self._model, self.metadata)

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "The data") -> Self:
        """Raises `ModelFileError`, which calls the bytes `name`."""
        model = cls.__new__(cls)
        model._start_from(*file_format.decode(bytes(data), name))
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model. A crash leaves the old file or the new one, never a part."""
        write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with Path(path).open("rb") as file:
            start = file.read(len(file_format.MAGIC))  # A foreign file may be huge.
            return cls.from_bytes(
                start + file.read() if start == file_format.MAGIC else start, os.fspath(path)
            )

    def __getstate__(self) -> dict[str, Any]:
        return {"data": self.to_bytes(), "calibrated_by_default": self.calibrated_by_default}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._start_from(*file_format.decode(state["data"], "The pickled model"))
        self.calibrated_by_default = state["calibrated_by_default"]

    def __repr__(self) -> str:
        defaults = ModelSettings(calibrated=self.smoothing > 0).arguments()
        given = (
            f"{name}={value!r}"
            for name, value in self.settings.arguments().items()
            if value != defaults[name]
        )
        return f"{type(self).__name__}({', '.join(given)})"

    def _new_one_row(self) -> OneRow:
        self._one_row = OneRow(self._model)
        return self._one_row

    def _query(self, X: Any) -> Rows:
        rows = rows_of_table(self._model, X)
        check_names(self._model, rows)
        return rows

    def _checked(self, rows: Rows) -> BatchRun:
        refused = refusals(self._model, rows)
        if not refused:
            run = BatchRun(self._model, rows, refused, all_columns=True, ahead=rows.labels is None)
            if not (refused := run.refused):
                return run
        raise InvalidObservation(row_prefix(rows, min(refused)) + refused[min(refused)].reason)

    def _run(self, rows: Rows, wanted: int) -> Predictions:
        run = self._checked(rows)
        if rows.labels is not None:
            self._one_row = None
        return run.run(wanted)

    def _predict(self, rows: Rows, wanted: int) -> Predictions:
        model = self._model
        if not (self.adaptive or rows.categories) and list(rows.names) == model.column_names:
            # Nothing can change, and the kernel meets every value. That saves reading them all twice.
            run = BatchRun(model, rows, {}, ahead=True)
            predictions = run.run(wanted)
            if not run.met_bad_value:
                return predictions
        return self._run(rows, wanted)

    def _cell(self, c: Label, feature: Feature) -> tuple[float, float, float]:
        with self._lock:
            model = self._model
            row, column = _named("class", c, model.classes), _named("numeric feature", feature, model.columns)
            cell = model.state.counts.cells[row, :, column].tolist()
            return cell[COUNT] * model.decay, cell[MEAN], cell[M2] * model.decay


def _named(kind: str, name: Any, known: Mapping[Any, Any]) -> Any:
    if name not in known:
        raise UnknownName(f"The model has no {kind} {quoted(name)}. It has {listed(known)}.")
    return known[name]
