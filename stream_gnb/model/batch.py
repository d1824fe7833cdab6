"""Takes screened rows through the kernel: makes room for their names, and lays them out as it reads them."""

import numpy as np

from stream_gnb.errors import Fault
from stream_gnb.model import layout as at
from stream_gnb.model.accumulator import Accumulator
from stream_gnb.model.compiled import Job
from stream_gnb.model.explanation import LogDensities
from stream_gnb.model.layout import NO_BOOLS, NO_FLOATS, NO_INTS, Bools, Inputs
from stream_gnb.model.limits import Newcomers, find_newcomers
from stream_gnb.model.rows import Predictions, Rows
from stream_gnb.model.screening import check_clock


class BatchRun:
    """One pass over rows. Until `run` nothing changes, so a caller can back out on seeing `refused`."""

    def __init__(
        self, model: Accumulator, rows: Rows, refused: dict[int, Fault], limited: bool = True
    ) -> None:
        self._model, self._rows = model, rows
        self._newcomers = Newcomers(model, limited)
        self._learning: Bools | None = None
        if rows.labels is not None:
            learning = rows.labels.codes >= 0
            if rows.weights is not None:
                learning &= rows.weights > 0
            learning[list(refused)] = False
            if learning.any():
                check_clock(model, rows.times is not None)
                self._newcomers = find_newcomers(model, rows, learning, limited)
                learning[list(self._newcomers.refused)] = False
            self._learning = learning if learning.any() else None
        self.met_bad_value = False  # Only if the rows were not screened.
        self.refused = refused | self._newcomers.refused

    def run(self, wanted: int, reasons: int = 0) -> Predictions:
        model, rows, new = self._model, self._rows, self._newcomers
        if self._learning is not None:
            model.grow(new.classes, new.features, new.categories)
            if model.settings.half_life:
                model.clock = "rows" if rows.times is None else "time"
        job = self.job(wanted)
        inputs = job.inputs
        known_from = np.array([new.classes.get(label, -1) + 1 for label in model.classes], np.int64)
        predictions = Predictions(list(model.classes), inputs.winners, inputs.probabilities, known_from)
        if not reasons:
            self.met_bad_value = job.step(job.address, 0, len(rows), wanted) == at.TOO_LARGE
            return predictions
        predictions.reasons = [{} for _ in range(len(rows))]
        for i in range(len(rows)):
            queried = not inputs.queried.size or inputs.queried[i]
            densities = LogDensities(model, job, i) if queried else None
            job.step(job.address, i, i + 1, wanted)
            if densities and (why := densities.explanation(inputs.probabilities[i])):
                predictions.reasons[i] = {str(k): v for k, v in list(why.features.items())[:reasons]}
        return predictions

    def job(self, wanted: int) -> Job:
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
            probabilities=np.zeros((count, len(model.classes) if wanted == at.PROBABILITIES else 0)),
            width=0,
            row_step=0,
            column_step=0,
        )
        inputs = self._with_values(inputs)
        return Job(model.state, model.work, inputs, sparse=inputs.starts.size > 0)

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
