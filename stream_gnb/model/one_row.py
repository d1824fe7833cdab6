"""The short way from a dict to the kernel, through buffers that are used again.

It takes only rows with nothing new and nothing wrong in them. For any other it answers that it
cannot, having changed nothing, and the row goes through `batch`, which has all the checks.
"""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import repeat
from math import nan
from operator import itemgetter
from typing import Any

import numpy as np

from stream_gnb.model.accumulator import Accumulator
from stream_gnb.model.compiled import kernel
from stream_gnb.model.layout import ACCEPTED, LARGEST_VALUE, NO_BOOLS, NO_FLOATS, NO_INTS, NOTHING, Inputs
from stream_gnb.model.names import is_missing
from stream_gnb.model.screening import LARGEST_WEIGHT

UNUSUAL = (KeyError, TypeError, ValueError, OverflowError, struct.error)
CANNOT = -2


class OneRow:
    """Valid until the model gains a name."""

    def __init__(self, model: Accumulator) -> None:
        self.classes = list(model.classes)
        self._step, self._state, self._work = kernel("step"), model.state, model.work
        self._class_index, self._columns, self._slots = model.classes, model.columns, model.slots
        self._forgets, self._timed = model.clock is not None, model.clock == "time"

        width = len(model.columns)
        self._size = width + len(model.slots)
        self._room = 2 * width + 64
        self._values_of = _getter(model.column_names)
        self._pack = _packer(width, "d")
        dense = Inputs(
            values=np.zeros(self._room),
            columns=np.zeros(self._room, np.int64),
            starts=NO_INTS,
            codes=np.zeros((1, len(model.slots)), np.int64),
            labels=np.zeros(1, np.int64),
            weights=np.ones(1),
            times=np.zeros(1) if self._timed else NO_FLOATS,
            queried=NO_BOOLS,
            winners=np.zeros(1, np.int64),
            probabilities=np.zeros((1, len(self.classes))),
            width=width,
            row_step=0,
            column_step=1,
        )
        self._dense, self._sparse = dense, dense._replace(starts=np.zeros(2, np.int64))
        # A memoryview reads and writes one number several times faster than an array does.
        self._values, self._entry_columns, self._starts = (
            dense.values.data,
            dense.columns.data,
            self._sparse.starts.data,
        )
        self._codes, self._label, self._winner = (
            dense.codes.ravel().data,
            dense.labels.data,
            dense.winners.data,
        )
        self._weight: Any = dense.weights.data
        self._time: Any = dense.times.data
        self.probabilities = dense.probabilities.ravel().data

    def predict(self, x: Any, wanted: int) -> int:
        """The winner's index, -1 before any learning, or CANNOT."""
        try:
            inputs = self._load(x, False)
        except UNUSUAL:
            return CANNOT
        self._label[0] = -1
        return (
            self._winner[0]
            if self._step(self._state, self._work, inputs, 0, 1, wanted) == ACCEPTED
            else CANNOT
        )

    def learn(self, x: Any, y: Any, w: Any, t: Any) -> bool:
        try:
            self._label[0] = self._class_index[y]
            self._weight[0] = w
            if not 0.0 < w <= LARGEST_WEIGHT:
                return False
            if self._timed:
                self._time[0] = t
                if not abs(t) <= LARGEST_VALUE:
                    return False
            elif t is not None and self._forgets:
                return False
            inputs = self._load(x, True)
        except UNUSUAL:
            return False
        return bool(self._step(self._state, self._work, inputs, 0, 1, NOTHING) == ACCEPTED)

    def _load(self, x: Any, learning: bool) -> Inputs:
        if type(x) is not dict:  # A defaultdict or a Counter would make up values for absent keys.
            x = dict(x.items()) if hasattr(x, "items") else None
        present = self._load_categories(x, learning) if self._slots else True
        if present and len(x) == self._size:
            try:
                values = self._values_of(x)
            except KeyError:
                return self._load_sparse(x, learning)
            try:
                self._pack(self._values, 0, *values)
            except struct.error:
                self._pack(self._values, 0, *[nan if value is None else value for value in values])
            return self._dense
        return self._load_sparse(x, learning)

    def _load_categories(self, x: dict[Any, Any], learning: bool) -> bool:
        """Tell whether `x` has every categorical feature as a key."""
        present = True
        for feature, (name, slots) in enumerate(self._slots.items()):
            value = x.get(name)
            slot = self._codes[feature] = slots.get(value, -1)
            if slot < 0:
                present = present and name in x
                if (learning or type(value) is not str) and not is_missing(value):
                    raise KeyError(value)
        return present

    def _load_sparse(self, x: dict[Any, Any], learning: bool) -> Inputs:
        if self._slots:
            x = {name: value for name, value in x.items() if name not in self._slots}
        count, columns = len(x), list(map(self._columns.get, x, repeat(-1)))
        if learning and -1 in columns:
            for column, value in zip(columns, x.values(), strict=True):
                if column < 0 and not is_missing(value):
                    raise KeyError(column)
        _packer(count, "q")(self._entry_columns, 0, *columns)
        try:
            _packer(count, "d")(self._values, 0, *x.values())
        except struct.error:
            _packer(count, "d")(self._values, 0, *[nan if value is None else value for value in x.values()])
        self._starts[1] = count
        return self._sparse


@lru_cache(maxsize=1024)
def _packer(count: int, code: str) -> Callable[..., None]:
    return struct.Struct(f"{count}{code}").pack_into


def _getter(names: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    return itemgetter(*names) if len(names) > 1 else lambda x: [x[name] for name in names]
