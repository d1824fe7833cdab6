"""Takes screened rows through the kernel: makes room for their names, and lays them out as it reads them."""

import logging
from collections.abc import Mapping

import numpy as np

from stream_gnb.errors import Fault, quoted
from stream_gnb.model import layout as at
from stream_gnb.model.accumulator import Accumulator
from stream_gnb.model.ahead import FEWEST_ROWS, predict_ahead
from stream_gnb.model.compiled import STEPS, LoadedJob, step_for
from stream_gnb.model.explanation import explanation_of
from stream_gnb.model.layout import NO_BOOLS, NO_FLOATS, NO_INTS, TINY, Bools, Floats, Inputs
from stream_gnb.model.names import Label
from stream_gnb.model.newcomers import Newcomers, find_newcomers
from stream_gnb.model.rows import Explanation, Predictions, Reasons, Rows, Threshold
from stream_gnb.model.screening import check_clock

log = logging.getLogger("stream_gnb")


class BatchRun:
    """One pass over rows. Until `run` nothing changes, so a caller can back out on seeing `refused`.

    With a `leader` the model only follows: it learns under the leader's names, and takes no steps. `ahead` is
    for rows that are all only predicted. It allows a faster order of sums, which changes the last digits.
    """

    def __init__(
        self,
        model: Accumulator,
        rows: Rows,
        refused: dict[int, Fault],
        *,
        leader: Accumulator | None = None,
        all_columns: bool = False,
        ahead: bool = False,
    ) -> None:
        self._may_go_ahead = ahead and model.settings.calibrated and not model.settings.adaptive
        self._model, self._rows, self._follows = model, rows, leader is not None
        self._newcomers = Newcomers(model)
        self._learning: Bools | None = None
        if rows.labels is not None:
            learning = rows.labels.codes >= 0
            if rows.weights is not None:
                learning &= rows.weights > TINY
            learning[list(refused)] = False
            if learning.any():
                check_clock(model, rows.times is not None)
                self._newcomers = find_newcomers(model, rows, learning, leader, all_columns)
                learning[list(self._newcomers.refused)] = False
            self._learning = learning if learning.any() else None
        self.met_bad_value = False  # Only if the rows were not screened.
        self.refused = refused | self._newcomers.refused

    @property
    def learns(self) -> bool:
        return self._learning is not None

    def run(
        self,
        wanted: int,
        reasons: int = 0,
        threshold: Threshold | None = None,
        skews: Mapping[Label, float] | None = None,
    ) -> Predictions:
        model, new = self._model, self._newcomers
        if self.learns:
            self._grow()
        inputs = self._inputs(wanted, reasons)
        if threshold and threshold.label in model.classes:
            place = model.classes[threshold.label]
            inputs = inputs._replace(threshold_class=place, threshold=float(threshold.probability))
        if skews:
            inputs = inputs._replace(skews=np.array([skews.get(label, 0.0) for label in model.classes]))
        self.met_bad_value = self._step(inputs, wanted) == at.TOO_LARGE
        return Predictions(
            list(model.classes),
            inputs.winners,
            inputs.probabilities,
            np.array([new.classes.get(label, -1) + 1 for label in model.classes], np.int64),
            Reasons([*model.slots, *model.column_names], inputs.reasons, inputs.reason_shares)
            if reasons
            else None,
            0 if self._learning is None else new.values_left_out(self._rows, self._learning),
        )

    def explanation(self) -> Explanation | None:
        """Of the only row."""
        inputs = self._inputs(at.EXPLANATION)
        self._step(inputs, at.EXPLANATION)
        return explanation_of(self._model, inputs.starts.size > 0)

    def joint_log_likelihoods(self) -> Floats:
        inputs = self._inputs(at.SCORES)
        LoadedJob(self._model, inputs).joint_log_likelihoods(len(self._rows))
        return inputs.probabilities

    def _grow(self) -> None:
        model, new = self._model, self._newcomers
        model.grow(new.classes, new.features, new.categories)
        if model.settings.half_life:
            model.clock = "rows" if self._rows.times is None else "time"
        if new.turned_away and not (model.has_left_out or self._follows):
            model.has_left_out = True
            log.warning(
                "The model has reached a limit on its features or a category's values, at %s. "
                "Rows are still predicted and learned, without the names that are new.",
                quoted(next(iter(new.turned_away))[0]),
            )

    def _step(self, inputs: Inputs, wanted: int) -> int:
        model, count, sparse = self._model, len(self._rows), inputs.starts.size > 0
        job, step = LoadedJob(model, inputs), STEPS[step_for(model, sparse)]
        is_large = count >= FEWEST_ROWS and not sparse
        if not (self._may_go_ahead and is_large and model.state.counts.totals[-1] > TINY):
            return step(job.address, count, wanted)
        # The first row leaves the tables ready.
        if step(job.address, 1, wanted) == at.TOO_LARGE or not predict_ahead(model, job, count, wanted):
            return at.TOO_LARGE
        return int(inputs.winners[-1])

    def _inputs(self, wanted: int, reasons: int = 0) -> Inputs:
        model, rows, count = self._model, self._rows, len(self._rows)
        codes = np.full((count, len(model.slots)), -1, np.int64)
        for feature, (name, slots) in enumerate(model.slots.items()):
            if column := rows.categories.get(name):
                codes[:, feature] = column.through([slots.get(value, -1) for value in column.values])
        labels = NO_INTS
        if rows.labels is not None and self._learning is not None:
            labels = rows.labels.through([model.classes.get(label, -1) for label in rows.labels.values])
            if not self._learning.all():
                labels = np.where(self._learning, labels, -1)
        queried = NO_BOOLS if rows.queried is None else rows.queried
        if self.refused:
            queried = queried.copy() if queried.size else np.ones(count, np.bool_)
            queried[list(self.refused)] = False
        per_class = wanted in (at.PROBABILITIES, at.SCORES)
        inputs = Inputs(
            values=rows.values.ravel("K"),
            columns=NO_INTS,
            starts=NO_INTS,
            codes=codes,
            labels=labels,
            weights=NO_FLOATS if rows.weights is None else rows.weights,
            times=NO_FLOATS if rows.times is None else rows.times,
            queried=queried,
            winners=np.full(count if wanted else 0, -1, np.int64),
            probabilities=np.zeros((count, len(model.classes) if per_class else 0)),
            reasons=np.full((count, reasons), -1, np.int64),
            reason_shares=np.zeros((count, reasons)),
            skews=NO_FLOATS,
            trains=not self._follows,
        )
        return self._with_values(inputs)

    def _with_values(self, inputs: Inputs) -> Inputs:
        """Line the rows' columns up with the model's."""
        rows, values, width = self._rows, self._rows.values, len(self._model.columns)
        places = np.array([self._model.columns.get(name, -1) for name in rows.names], np.int64)
        if rows.columns is not None and rows.starts is not None:
            return inputs._replace(columns=places.take(rows.columns), starts=rows.starts)
        known = np.flatnonzero(places >= 0)
        if 4 * len(known) < width:
            starts = np.arange(len(rows) + 1) * len(known)
            return inputs._replace(
                values=values[:, known].ravel(), columns=np.tile(places[known], len(rows)), starts=starts
            )
        if not np.array_equal(places, np.arange(width)):
            values = np.full((len(rows), width), np.nan, order="C" if values.flags.c_contiguous else "F")
            values[:, places[known]] = rows.values if len(known) == len(places) else rows.values[:, known]
        row_step, column_step = (width, 1) if values.flags.c_contiguous else (1, len(rows))
        return inputs._replace(
            values=values.ravel("K"), width=width, row_step=row_step, column_step=column_step
        )
