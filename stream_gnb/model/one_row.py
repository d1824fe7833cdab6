"""The short way from a dict to the kernel, through buffers that are used again.

It takes only rows with nothing wrong in them, whose class is known and whose new names fit in the arrays as
they are. For any other it answers None, having changed nothing, and the row goes through `batch`, which has
all the checks.
"""

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import repeat
from math import nan
from operator import itemgetter
from typing import Any

import numpy as np

from stream_gnb.model import limits
from stream_gnb.model.accumulator import Accumulator
from stream_gnb.model.compiled import STEPS, LoadedJob, any_too_large, step_for
from stream_gnb.model.layout import LARGEST_VALUE, NO_FLOATS, NO_INPUTS, TINY, TOO_LARGE, Axis
from stream_gnb.model.names import Feature, Label, as_feature, as_label, is_missing
from stream_gnb.model.screening import LARGEST_WEIGHT

_UNUSUAL = (AttributeError, KeyError, TypeError, ValueError, OverflowError, struct.error)
_PACK_BUT_ARE_NO_NUMBERS = (np.complexfloating, np.datetime64, np.timedelta64, np.ndarray, np.flexible)
_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_, type(None)})

# A job, its kernel, and how to get a dict's values, pack them, and where to put them.
_Dense = tuple[LoadedJob, str, Any, Any, Any]


class OneRow:
    """Valid until the model's arrays move, or something else gives it a name."""

    def __init__(self, model: Accumulator) -> None:
        self.classes = list(model.classes)
        self._model, self._class_index, self._slots = model, model.classes, model.slots
        self._clock = model.clock
        self._categories = [(index, *pair) for index, pair in enumerate(model.slots.items())]
        room = 2 * model.capacity[Axis.FEATURE] + 64  # A query may have features that the model does not.
        inputs = self._inputs = NO_INPUTS._replace(
            values=np.zeros(room),
            columns=np.zeros(room, np.int64),
            codes=np.zeros((1, len(model.slots)), np.int64),
            labels=np.zeros(1, np.int64),
            weights=np.ones(1),
            times=np.zeros(1) if model.clock == "time" else NO_FLOATS,
            winners=np.zeros(1, np.int64),
            probabilities=np.zeros((1, len(self.classes))),
        )
        # A memoryview reads and writes a few numbers several times faster than an array does.
        self._values, self._columns = inputs.values.data.cast("B"), inputs.columns.data.cast("B")
        self._codes, self._label = inputs.codes.ravel().data, inputs.labels.data
        self._weight: Any = inputs.weights.data
        self._time: Any = inputs.times.data
        self._starts = np.zeros(2, np.int64)
        self.probabilities = inputs.probabilities.ravel().data
        self._last_weight: Any = 1.0
        self._all_python = True  # Whether each value of the last row was one of Python's own.
        # The dict in the buffer. A row is usually learned straight after it is predicted.
        self._packed: Any = None
        self._packed_values: Any = None
        self._size = len(model.columns) + len(model.slots)
        self._dense: _Dense | None = None
        self._new: list[tuple[Feature, Label | None]] = []  # The row's new features and category values.

    def step(self, x: Any, wanted: int, y: Any = None, w: Any = None, t: Any = None) -> int | None:
        """Predict or, if nothing is wanted, learn. Gives the winner's index, or -1 if there is none."""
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
                job, step = self._load_sparse(x, wanted)
            else:
                job, step, values_of, pack, buffer = self._dense or self._new_dense()
                try:
                    values = values_of(x)
                    if x is not self._packed or values != self._packed_values:
                        self._packed = None
                        buffer[:] = pack(*self._checked(values))
                        if self._all_python:  # Those cannot change in place.
                            self._packed, self._packed_values = x, values
                except KeyError:
                    job, step = self._load_sparse(x, wanted)
        except BaseException as error:
            self._new.clear()
            if isinstance(error, _UNUSUAL):
                return None
            raise
        winner = STEPS[step](job.address, 1, wanted)
        if self._new:
            self._name_newcomers(winner != TOO_LARGE)
        return None if winner == TOO_LARGE else winner

    def _new_dense(self) -> _Dense:
        model, width = self._model, len(self._model.columns)
        job = LoadedJob(model, self._inputs._replace(width=width))
        names = list(model.column_names)
        self._dense = (
            job,
            step_for(model, sparse=False),
            _getter(names),
            _packer(width, "d"),
            self._values[: 8 * width],
        )
        return self._dense

    @cached_property
    def _sparse(self) -> tuple[LoadedJob, str]:
        job = LoadedJob(self._model, self._inputs._replace(starts=self._starts))
        return job, step_for(self._model, sparse=True)

    def _checked(self, values: Iterable[Any]) -> Iterable[Any]:
        """Ready to be packed. A sum is the quickest way to tell that all are Python's own numbers."""
        try:
            if self._all_python and type(sum(values, 0.0)) is float:
                return values
        except TypeError:
            pass
        kinds = set(map(type, values))
        if not kinds <= _NUMBERS and any(issubclass(kind, _PACK_BUT_ARE_NO_NUMBERS) for kind in kinds):
            raise TypeError(kinds)
        self._all_python = kinds <= {float, int, bool}
        return [nan if value is None else value for value in values] if type(None) in kinds else values

    def _load_weight(self, w: Any) -> None:
        self._checked([w])
        if not TINY < w <= LARGEST_WEIGHT:
            raise ValueError(w)
        self._weight[0] = w
        self._last_weight = w if type(w) in (float, int) else self._weight[0]  # Others could change in place.

    def _load_time(self, t: Any) -> None:
        if self._clock == "time" and isinstance(t, float | int) and abs(t) <= LARGEST_VALUE:
            self._time[0] = t
        elif t is not None or self._clock == "time":
            raise ValueError(t)

    def _load_categories(self, x: dict[Any, Any], wanted: int) -> bool:
        """Tell whether `x` has every categorical feature as a key."""
        present = True
        for feature, name, slots in self._categories:
            value: Any = x.get(name)
            slot = slots.get(value, -1)
            if slot < 0:
                present = present and name in x
                if not is_missing(value):
                    value = as_label(value)
                    slot = -1 if wanted else self._place_for(name, value)
            self._codes[feature] = slot
        return present

    def _load_sparse(self, x: dict[Any, Any], wanted: int) -> tuple[LoadedJob, str]:
        self._packed = None
        if self._slots:
            x = {name: value for name, value in x.items() if name not in self._slots}
        count, columns = len(x), list(map(self._model.columns.get, x, repeat(-1)))
        self._values[: 8 * count] = _packer(count, "d")(*self._checked(x.values()))
        if not wanted and -1 in columns:
            for index, (name, value) in enumerate(x.items()):
                if columns[index] < 0 and not is_missing(value):
                    columns[index] = self._place_for(as_feature(name), None)
        self._columns[: 8 * count] = _packer(count, "q")(*columns)
        if not self.classes and any_too_large(self._inputs.values[:count]):
            raise ValueError(x)
        self._starts[1] = count
        return self._sparse

    def _place_for(self, name: Feature, value: Label | None) -> int:
        """The spare column or slot that a new name will have once the row is learned; -1 past a limit."""
        model, new = self._model, self._new
        names = len(model.features) + model.slot_count + len(new)
        if new and (new[0][1] is None) != (value is None):
            raise KeyError(name)  # Which of a feature and a value comes first may matter at a limit.
        if value is None:
            fits = limits.feature_fits(len(self.classes), names, len(model.features) + len(new))
            place, room = len(model.columns) + len(new), model.capacity[Axis.FEATURE]
        else:
            fits = limits.value_fits(len(self.classes), names, len(model.slots[name]))
            place, room = model.slot_count + len(new), model.capacity[Axis.VALUE] * (name in model.features)
        if fits and place < room:
            new.append((name, value))
            return place
        if model.has_left_out and not fits:
            return -1
        raise KeyError(name)

    def _name_newcomers(self, were_learned: bool) -> None:
        for name, value in self._new if were_learned else ():
            if value is None:
                self._model.add_feature(name)
                self._size, self._dense = self._size + 1, None
            else:
                self._model.add_value(name, value)
        self._new.clear()


@lru_cache(maxsize=1024)
def _packer(count: int, code: str) -> Callable[..., bytes]:
    return struct.Struct(f"{count}{code}").pack


def _getter(names: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    return itemgetter(*names) if len(names) > 1 else lambda x: [x[name] for name in names]
