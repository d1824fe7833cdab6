"""The model's state, with names for the rows and columns of its arrays. It grows, ages and merges."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from stream_gnb.errors import IncompatibleModels
from stream_gnb.model import layout as at
from stream_gnb.model.layout import COUNT, LONG_PLANES, M2, MEAN, Floats, State
from stream_gnb.model.names import Feature, Label, label_order
from stream_gnb.model.settings import ModelSettings

Clock = Literal["rows", "time"]
Category = tuple[Feature, Label]


class Accumulator:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.clock: Clock | None = None  # What a half-life counts; fixed by the first row learned.
        self.classes: dict[Label, int] = {}  # Sorted by label.
        self.features: dict[Feature, None] = {}  # Numeric and categorical, in order of arrival.
        self.columns: dict[Feature, int] = {}  # The numeric features.
        self.column_names: list[Feature] = []
        self.slots: dict[Feature, dict[Label, int]] = {name: {} for name in settings.categorical}
        self.slot_count = len(self.slots)
        self.state = self._empty_state(0, 8, self.slot_count)
        self.work = at.new_work(self.state)

    @property
    def decay(self) -> float:
        """What turns a stored count, M2 or tally into a true one."""
        scalars = self.state.scalars
        return float(2.0 ** ((scalars[at.ORIGIN] - scalars[at.NOW]) * scalars[at.DECAY_RATE]))

    def categories(self) -> list[Category]:
        """Every value of every categorical feature, in the order of their slots."""
        by_slot = {slot: (name, value) for name, slots in self.slots.items() for value, slot in slots.items()}
        return [by_slot[slot] for slot in sorted(by_slot)]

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
        if not (new_classes or new_features or new_values):
            return
        numeric = [name for name in new_features if name not in self.slots]
        columns, slots = len(self.columns) + len(numeric), self.slot_count + len(new_values)
        if new_classes or columns > self.state.cells.shape[2] or slots > self.state.tallies.shape[1]:
            self._move(sorted([*self.classes, *new_classes], key=label_order), columns, slots)
        self.features.update(dict.fromkeys(new_features))
        self.columns.update({name: column for column, name in enumerate(numeric, len(self.columns))})
        self.column_names += numeric
        for slot, (name, value) in enumerate(new_values, self.slot_count):
            self.slots[name][value] = slot
        self.slot_count = slots

    def absorb(self, other: "Accumulator") -> None:
        """Add another long memory to this one by Chan's formula (Chan, Golub and LeVeque, 1979)."""
        self._check_mergeable(other)
        if not other.classes:
            return
        self.grow(other.classes, other.features, other.categories())
        ours, theirs, age = self.state, other.state, self._catch_up_with(other)
        rows = [*map(self.classes.__getitem__, other.classes), len(self.classes)]
        here = np.ix_(rows, range(LONG_PLANES), [self.columns[name] for name in other.columns])
        ours.cells[here] = _combined(
            ours.cells[here], theirs.cells[:, :LONG_PLANES, : len(other.columns)], age
        )
        ours.weights[rows] += theirs.weights * age
        slots = [*range(len(self.slots)), *(self.slots[name][value] for name, value in other.categories())]
        ours.tallies[np.ix_(rows[:-1], slots)] += theirs.tallies[:-1, : len(slots)] * age
        ours.tallies[-1, slots] = np.maximum(ours.tallies[-1, slots], theirs.tallies[-1, : len(slots)])
        for feature, values in enumerate(self.slots.values()):
            ours.tallies[-1, feature] = ours.tallies[-1, list(values.values())].sum()

    def adopt_short_memories(self, other: "Accumulator") -> None:
        """Replace all that adaptive mode keeps beside the long memory with what `other` keeps."""
        self.grow(other.classes)
        rows = [self.classes[label] for label in other.classes]
        shared = [name for name in other.columns if name in self.columns]
        short = range(LONG_PLANES, at.ADAPTIVE_PLANES)
        self.state.cells[:, LONG_PLANES:] = 0.0
        self.state.cells[np.ix_(rows, short, [self.columns[name] for name in shared])] = other.state.cells[
            np.ix_(range(len(rows)), short, [other.columns[name] for name in shared])
        ]
        _copy_mixer(other.state, self.state, rows)

    def _empty_state(self, classes: int, columns: int, slots: int) -> State:
        settings = self.settings
        scalars = np.zeros(at.SCALARS)
        scalars[at.SMOOTHING] = settings.smoothing
        scalars[at.DECAY_RATE] = 1.0 / settings.half_life if settings.half_life else 0.0
        scalars[[at.LAST_LABEL, at.LAST_KEY]] = -1.0
        scalars[at.MIX + at.LONG] = scalars[at.MIX_ENERGY :] = 1.0
        planes = at.ADAPTIVE_PLANES if settings.adaptive else LONG_PLANES
        mixed_classes, samples = (classes, at.SAMPLES) if settings.adaptive else (0, 0)
        state = State(
            cells=at.aligned_zeros(classes + 1, planes, columns),
            weights=np.zeros(classes + 1),
            priors=np.zeros(classes if settings.priors else 0),
            tallies=np.zeros((classes + 1, slots)),
            scalars=scalars,
            transitions=np.zeros((mixed_classes, mixed_classes)),
            samples=np.zeros((at.LEARNED_AT + 1, samples)),
            sample_scores=np.zeros((mixed_classes, at.LEAD + 1, samples)),
        )
        state.samples[at.KEY] = -1.0
        return state

    def _move(self, labels: list[Label], columns: int, slots: int) -> None:
        old = self.state
        old_columns, old_slots = old.cells.shape[2], old.tallies.shape[1]
        new = self._empty_state(len(labels), _room(columns, old_columns), _room(slots, old_slots))
        classes = {label: index for index, label in enumerate(labels)}
        rows = [*map(classes.__getitem__, self.classes), len(labels)]
        new.cells[rows, :, :old_columns] = old.cells
        new.weights[rows] = old.weights
        new.tallies[rows, :old_slots] = old.tallies
        new.scalars[:] = old.scalars
        if self.settings.priors:
            new.priors[:] = list(map(dict(self.settings.priors).__getitem__, labels))
        if self.settings.adaptive:
            _copy_mixer(old, new, rows[:-1])
        self.classes, self.state, self.work = classes, new, at.new_work(new)

    def _check_mergeable(self, other: "Accumulator") -> None:
        if differences := self.settings.differences(other.settings):
            phrases = (
                f"{name} is {ours} in one and {theirs} in the other" for name, ours, theirs in differences
            )
            raise IncompatibleModels(f"The models have different settings: {'; '.join(phrases)}.")
        if "rows" in (self.clock, other.clock):
            raise IncompatibleModels(
                "A half-life counted in rows cannot be merged, because nothing says how the two models' rows "
                "interleave. Learn with times (t), so that the half-life is in time."
            )

    def _catch_up_with(self, other: "Accumulator") -> float:
        """Age this state to the later of the two times. Return what ages the other's stored weights."""
        if other.clock is None:
            return 1.0
        ours, theirs = self.state.scalars, other.state.scalars
        if self.clock is None:
            self.clock, ours[at.NOW], ours[at.ORIGIN] = other.clock, theirs[at.NOW], theirs[at.NOW]
        ours[at.NOW] = max(ours[at.NOW], theirs[at.NOW])
        decay, state = self.decay, self.state
        state.cells[:, COUNT::2] *= decay  # COUNT and M2.
        state.weights[:] *= decay
        state.tallies[:-1] *= decay
        ours[at.ORIGIN] = ours[at.NOW]
        return float(2.0 ** ((theirs[at.ORIGIN] - ours[at.NOW]) * ours[at.DECAY_RATE]))


def _room(needed: int, capacity: int) -> int:
    """Growth is geometric, so that adding names one at a time takes linear time in all."""
    return capacity if needed <= capacity else (max(needed, capacity * 3 // 2) + 7) // 8 * 8


def _combined(ours: Floats, theirs: Floats, age: float) -> Floats:
    our_count, their_count = ours[:, COUNT], theirs[:, COUNT] * age
    count = our_count + their_count
    our_share, their_share = (
        np.divide(n, count, out=0 * n, where=count > 0) for n in (our_count, their_count)
    )
    delta = theirs[:, MEAN] - ours[:, MEAN]
    mean = np.where(our_share < 0.5, theirs[:, MEAN] - delta * our_share, ours[:, MEAN] + delta * their_share)
    m2 = ours[:, M2] + theirs[:, M2] * age + delta * delta * their_count * our_share
    return np.stack([count, mean, m2], axis=1)


def _copy_mixer(source: State, target: State, rows: Sequence[Any]) -> None:
    """`rows` gives each of the source's classes its place in the target."""
    target.transitions[:] = target.sample_scores[:] = 0.0
    target.transitions[np.ix_(rows, rows)] = source.transitions
    target.sample_scores[rows] = source.sample_scores
    target.samples[:] = source.samples
    target.scalars[at.LAST_LABEL :] = source.scalars[at.LAST_LABEL :]
    if (last := int(source.scalars[at.LAST_LABEL])) >= 0:
        target.scalars[at.LAST_LABEL] = rows[last]
