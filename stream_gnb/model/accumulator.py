"""The model's state, with names for the rows and columns of its arrays, which grow as names arrive."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

import numpy as np

from stream_gnb.model import arrays
from stream_gnb.model import layout as at
from stream_gnb.model.arrays import Places, Sizes, allocate
from stream_gnb.model.layout import LEVEL, Axis, State
from stream_gnb.model.names import Feature, Label, label_order
from stream_gnb.model.settings import ModelSettings

Clock = Literal["rows", "time"]
Category = tuple[Feature, Label]

# Trust before any step. The numbers' signals overlap, so together they count for about as much as one
# full Gaussian would. Softening takes some of that away, so the prior starts under 1 to match.
FIRST_TRUST_IN_A_NUMBER = 0.15
FIRST_TRUST_IN_A_CATEGORY = 0.5
FIRST_TRUST_IN_THE_ROW = {"linear_joint": 0.6, "log_joint": 0.3, "prior": 0.7, "bias": 0.0}


class Accumulator:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.clock: Clock | None = None  # What a half-life counts; fixed by the first row learned.
        self.classes: dict[Label, int] = {}  # Sorted by label.
        self.features: dict[Feature, None] = {}  # Numeric and categorical, in order of arrival.
        self.columns: dict[Feature, int] = {}  # The numeric features.
        self.column_names: list[Feature] = []
        self.slots: dict[Feature, dict[Label, int]] = {name: {} for name in settings.categorical}
        self.slot_count = 0
        self.has_left_out = False  # Whether the log has been told that a limit was reached.
        self.capacity = self._sizes(0, 8, 0, 8, _room(len(self.slots), 0))
        self.state = self._first_state([], self.capacity)

    @cached_property
    def scratch(self) -> tuple[at.Work, at.CalibratedWork, at.AdaptiveWork]:
        """Made on first use: a model that is only read or merged needs none."""
        settings, sizes = self.settings, self.capacity
        adaptive = allocate(at.AdaptiveWork, sizes if settings.adaptive else None)
        adaptive.long_only[-1:, LEVEL : LEVEL + 1, at.LONG : at.LONG + 1] = 1.0
        return (
            allocate(at.Work, sizes),
            allocate(at.CalibratedWork, sizes if settings.calibrated else None),
            adaptive,
        )

    def forget_derived(self) -> None:
        """For when Python has changed the state: kernels keep in the scratch what they derive from it."""
        if "scratch" in self.__dict__:
            self.scratch[1].memo.fill(0)

    @property
    def decay(self) -> float:
        """What turns a stored count, M2 or tally into a true one."""
        clock = self.state.counts.clock[0]
        return float(2.0 ** ((clock["origin"] - clock["now"]) * self.state.constants.decay_rate))

    @property
    def used(self) -> Sizes:
        """The length of each axis, without spare room."""
        joint = self.state.evidence.joint["width"].sum()
        return self._sizes(len(self.classes), len(self.columns), self.slot_count, int(joint), len(self.slots))

    def parts(self) -> dict[str, tuple[np.ndarray, ...]]:
        """The parts of the state that this model's mode uses."""
        names = ["counts", *["evidence", "calibration"] * self.settings.calibrated]
        return {name: getattr(self.state, name) for name in names + ["adaptation"] * self.settings.adaptive}

    def categories(self) -> list[Category]:
        """Every value of every categorical feature, in the order of their slots."""
        by_slot = {slot: (name, value) for name, slots in self.slots.items() for value, slot in slots.items()}
        return [by_slot[slot] for slot in range(self.slot_count)]

    def grow(
        self,
        classes: Iterable[Label] = (),
        features: Iterable[Feature] = (),
        categories: Iterable[Category] = (),
    ) -> None:
        """Make room for the names that are new."""
        new_classes = [label for label in dict.fromkeys(classes) if label not in self.classes]
        new_features = [name for name in dict.fromkeys(features) if name not in self.features]
        new_values = [pair for pair in dict.fromkeys(categories) if pair[1] not in self.slots[pair[0]]]
        columns = len(self.columns) + sum(name not in self.slots for name in new_features)
        slots = self.slot_count + len(new_values)
        if new_classes or columns > self.capacity[Axis.FEATURE] or slots > self.capacity[Axis.VALUE]:
            self._move(sorted([*self.classes, *new_classes], key=label_order), columns, slots)
        for name in new_features:
            self.add_feature(name)
        for name, value in new_values:
            self.add_value(name, value)

    def add_feature(self, name: Feature) -> None:
        """There must be room for it."""
        self.features[name] = None
        if name not in self.slots:
            self.columns[name] = len(self.columns)
            self.column_names.append(name)

    def add_value(self, name: Feature, value: Label) -> None:
        """There must be room for it."""
        self.slots[name][value] = self.slot_count
        self.slot_count += 1

    def make_room_for(self, other: "Accumulator", with_values: bool = False) -> Places:
        """Take in another model's names, and say where each is here."""
        values = other.categories() if with_values else []
        self.grow(other.classes, other.features, values)
        classes = [self.classes[label] for label in other.classes]
        columns = [self.columns[name] for name in other.column_names]
        return {
            Axis.CLASS: classes,
            Axis.POOLED: [*classes, len(self.classes)],
            Axis.FEATURE: columns,
            Axis.JOINT: columns[: other.used[Axis.JOINT]],
            Axis.CATEGORY: range(len(self.slots)),
            Axis.VALUE: [self.slots[name][value] for name, value in values],
        }

    def forget_short_memories(self) -> None:
        self.state = self.state._replace(adaptation=self._first_adaptation(self.capacity))

    def _move(self, labels: list[Label], columns: int, slots: int) -> None:
        columns, slots = _room(columns, self.capacity[Axis.FEATURE]), _room(slots, self.capacity[Axis.VALUE])
        has_joint = self.settings.calibrated and not self.state.evidence.joint["ended"][0]
        joint = min(columns, at.MOST_JOINT_FEATURES) * has_joint
        capacity = self._sizes(len(labels), columns, slots, joint, self.capacity[Axis.CATEGORY])
        classes = {label: index for index, label in enumerate(labels)}
        rows = [classes[label] for label in self.classes]
        places: dict[Axis, list[int] | range] = {axis: range(size) for axis, size in self.used.items()}
        places |= {Axis.CLASS: rows, Axis.POOLED: [*rows, len(labels)]}
        state = self._first_state(labels, capacity)
        for name, part in self.parts().items():
            arrays.copy(part, getattr(state, name), places)
        self.classes, self.state, self.capacity = classes, state, capacity
        self.__dict__.pop("scratch", None)

    def _sizes(self, classes: int, columns: int, slots: int, joint: int, categories: int) -> Sizes:
        return dict(zip(Axis, (classes, classes + 1, columns, joint, categories, slots), strict=True))

    def _first_state(self, labels: list[Label], sizes: Sizes) -> State:
        settings = self.settings
        priors = list(map(dict(settings.priors).__getitem__, labels)) if settings.priors else []
        rate = 1.0 / settings.half_life if settings.half_life else 0.0
        calibration = allocate(at.Calibration, sizes if settings.calibrated else None)
        if settings.calibrated:
            calibration.features[:, -1, LEVEL] = FIRST_TRUST_IN_A_NUMBER
            calibration.categories[-1, LEVEL] = FIRST_TRUST_IN_A_CATEGORY
            calibration.row[-1, LEVEL] = [FIRST_TRUST_IN_THE_ROW[name] for name in at.ROW_SIGNALS]
        return State(
            at.Constants(settings.smoothing, rate, np.array(priors, np.float64)),
            allocate(at.Counts, sizes),
            allocate(at.Evidence, sizes if settings.calibrated else None),
            calibration,
            self._first_adaptation(sizes),
        )

    def _first_adaptation(self, sizes: Sizes) -> at.Adaptation:
        adaptation = allocate(at.Adaptation, sizes if self.settings.adaptive else None)
        if self.settings.adaptive:
            adaptation.trust[-1, LEVEL, at.LONG] = 1.0
            adaptation.stamps[at.KEY] = adaptation.pace["last_key"] = -1.0  # No row has this key.
        return adaptation


def _room(needed: int, capacity: int) -> int:
    """Growth is geometric, so that adding names one at a time takes linear time in all."""
    return capacity if needed <= capacity else (max(needed, capacity * 3 // 2) + 7) // 8 * 8
