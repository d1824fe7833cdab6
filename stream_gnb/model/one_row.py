"""The short way from a dict to the kernel, through buffers that are used again.

It takes only rows with nothing new and nothing wrong in them. For any other it answers that it
cannot, having changed nothing, and the row goes through `batch`, which has all the checks.
"""

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import repeat
from math import nan
from operator import itemgetter
from typing import Any

import numpy as np

from stream_gnb.model.accumulator import Accumulator
from stream_gnb.model.compiled import Job, any_too_large
from stream_gnb.model.layout import LARGEST_VALUE, NO_BOOLS, NO_FLOATS, NO_INTS, TOO_LARGE, Inputs
from stream_gnb.model.names import is_missing
from stream_gnb.model.screening import LARGEST_WEIGHT

CANNOT = TOO_LARGE
_NO_WEIGHT = object()
_UNUSUAL = (AttributeError, KeyError, TypeError, ValueError, OverflowError, struct.error)


class OneRow:
    """Valid until the model gains a name."""

    def __init__(self, model: Accumulator) -> None:
        self.classes = list(model.classes)
        self._model, self._class_index, self._slots = model, model.classes, model.slots
        self._clock = model.clock
        width = len(model.columns)
        self._size = width + len(model.slots)
        self._values_of, self._pack = _getter(model.column_names), _packer(width, "d")
        room = 2 * width + 64  # A query may have features that the model does not.
        inputs = Inputs(
            values=np.zeros(room),
            columns=np.zeros(room, np.int64),
            starts=NO_INTS,
            codes=np.zeros((1, len(model.slots)), np.int64),
            labels=np.zeros(1, np.int64),
            weights=np.ones(1),
            times=np.zeros(1) if model.clock == "time" else NO_FLOATS,
            queried=NO_BOOLS,
            winners=np.zeros(1, np.int64),
            probabilities=np.zeros((1, len(self.classes))),
            width=width,
            row_step=0,
            column_step=1,
        )
        self._dense = Job(model.state, model.work, inputs, sparse=False)
        # A memoryview reads and writes a few numbers several times faster than an array does.
        self._values, self._columns = inputs.values.data.cast("B"), inputs.columns.data.cast("B")
        self._dense_values = self._values[: 8 * width]
        self._codes, self._label = inputs.codes.ravel().data, inputs.labels.data
        self._weight: Any = inputs.weights.data
        self._time: Any = inputs.times.data
        self._last_weight: Any = _NO_WEIGHT
        self._starts = np.zeros(2, np.int64)
        self.probabilities = inputs.probabilities.ravel().data

    def step(self, x: Any, wanted: int, y: Any = None, w: Any = None, t: Any = None) -> int:
        """Predict or, if nothing is wanted, learn. Gives the winner's index, -1 for none, or CANNOT."""
        try:
            if wanted:
                self._label[0] = -1
            else:
                self._label[0] = self._class_index[y]
                if w is not self._last_weight:
                    self._load_weight(w)
                if self._clock:
                    self._load_time(t)
            if type(x) is not dict:  # A defaultdict or a Counter would make up values for absent keys.
                x = dict(x.items())
            if (self._slots and not self._load_categories(x, wanted)) or len(x) != self._size:
                job = self._load_sparse(x, wanted)
            else:
                job, pack, values_of = self._dense, self._pack, self._values_of
                try:
                    self._dense_values[:] = pack(*values_of(x))
                except struct.error:
                    self._dense_values[:] = pack(*_without_none(values_of(x)))
                except KeyError:
                    job = self._load_sparse(x, wanted)
        except _UNUSUAL:
            return CANNOT
        step = job.step
        return step(job.address, 0, 1, wanted)

    @cached_property
    def _sparse(self) -> Job:
        inputs = self._dense.inputs._replace(starts=self._starts, width=0)
        # An empty model has nothing to gather. Its first query should not compile a kernel of its own.
        return Job(self._model.state, self._model.work, inputs, sparse=bool(self.classes))

    def _load_weight(self, w: Any) -> None:
        if not 0.0 < w <= LARGEST_WEIGHT:
            raise ValueError(w)
        self._weight[0] = w
        self._last_weight = w if type(w) in (float, int) else _NO_WEIGHT  # Others could change in place.

    def _load_time(self, t: Any) -> None:
        if self._clock == "time" and abs(t) <= LARGEST_VALUE:
            self._time[0] = t
        elif t is not None:
            raise ValueError(t)

    def _load_categories(self, x: dict[Any, Any], wanted: int) -> bool:
        """Tell whether `x` has every categorical feature as a key."""
        present = True
        for feature, (name, slots) in enumerate(self._slots.items()):
            value: Any = x.get(name)
            slot = self._codes[feature] = slots.get(value, -1)
            if slot < 0:
                present = present and name in x
                if not (is_missing(value) or (wanted and type(value) in (str, int))):
                    raise KeyError(value)
        return present

    def _load_sparse(self, x: dict[Any, Any], wanted: int) -> Job:
        if self._slots:
            x = {name: value for name, value in x.items() if name not in self._slots}
        count, columns = len(x), list(map(self._model.columns.get, x, repeat(-1)))
        if not wanted and -1 in columns:
            for column, value in zip(columns, x.values(), strict=True):
                if column < 0 and not is_missing(value):
                    raise KeyError(column)
        self._columns[: 8 * count] = _packer(count, "q")(*columns)
        try:
            self._values[: 8 * count] = _packer(count, "d")(*x.values())
        except struct.error:
            self._values[: 8 * count] = _packer(count, "d")(*_without_none(x.values()))
        if not self.classes and any_too_large(self._dense.inputs.values[:count]):
            raise ValueError(x)
        self._starts[1] = count
        return self._sparse


def _without_none(values: Iterable[Any]) -> list[Any]:
    return [nan if value is None else value for value in values]


@lru_cache(maxsize=1024)
def _packer(count: int, code: str) -> Callable[..., bytes]:
    return struct.Struct(f"{count}{code}").pack


def _getter(names: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    return itemgetter(*names) if len(names) > 1 else lambda x: [x[name] for name in names]
