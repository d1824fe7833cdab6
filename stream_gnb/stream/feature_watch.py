"""Notices, with no labels, that a feature has vanished, appeared or changed its unit.

A sample of the events is summed in windows, and the latest two are held against all that came before.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Self

import msgspec
import numpy as np

from stream_gnb.errors import quoted
from stream_gnb.model import Feature, Ints, Rows, StreamingGNB
from stream_gnb.stream.feature_sums import Changes, Sums, sums_like

WINDOW = 100  # Sampled events.
EVENTS_PER_STEP = 4_000  # All of a stream's first 4,000 events are sampled, half of the next, then a third,
SPARSEST_SAMPLE = 20  # down to one in this many.
ENOUGH_PAST = 500  # Sampled events. Once it has these, a watch looks only at the end of a large batch.
MOST_WATCHED = 500  # Features, in order of arrival.
WEIGHT_OF_A_MODEL = 1_000  # The most events that a model counts for, as the past of a new watch.
# A feature's past all but stands still while it differs. So a warning stays until the change is undone, or
# has lasted several times as long as all that came before it.
WEIGHT_OF_A_CHANGE = 0.02
_GOLDEN_STEP = round(2**32 * (math.sqrt(5) - 1) / 2)
_PAST, _PREVIOUS, _CURRENT = range(3)


class Learned(msgspec.Struct, frozen=True):
    """A feature over all of a model's classes."""

    share: float  # Of the rows, those that had it.
    mean: float  # NaN for a category.
    deviation: float


class Seen(msgspec.Struct, frozen=True):
    share: float  # Of the events, those that had it.
    mean: float | None  # None if it had no number but 0.
    typical: float | None  # The geometric mean of their sizes, zeros apart.


class _Stored(msgspec.Struct, frozen=True):
    """A stored format. Each stretch has the fields of `Sums`, as little-endian 32-bit floats."""

    names: list[Feature | None]
    unused: list[Feature]
    events: int
    past: dict[str, bytes]
    previous: dict[str, bytes]
    current: dict[str, bytes]


class FeatureWatch:
    """With a `model` that has learned something, the past starts as what that has learned."""

    def __init__(self, model: StreamingGNB | None = None) -> None:
        # None stands for a feature that has never come. A newcomer's sums start as a copy of its sums.
        self._places: dict[Feature | None, int] = {None: 0}
        self._sums = np.zeros((3, len(Sums._fields), 1))  # [stretch, sum, feature]
        self._events = 0
        self.unused: set[Feature] = set()  # Those of the watched that the plan does not use.
        if model is not None and (events := min(sum(model.class_counts.values()), WEIGHT_OF_A_MODEL)):
            self._sums[_PAST, 0] = events
            names = model.features[:MOST_WATCHED]
            for name, place in zip(names, self._place(names), strict=True):
                known = learned(model, name)
                self._sums[_PAST, :, place] = sums_like(events, known.share, known.mean, known.deviation)

    def observe(self, rows: Rows, events: Ints, unused: Mapping[str, int] | None = None) -> None:
        """`events` picks the rows to watch, in order. `unused` counts the fields that `rows` leave out."""
        ranks = np.arange(self._events, self._events + len(events))
        self._events += len(events)
        # Steps of the golden ratio spread evenly, and cannot fall in step with a stream that takes turns.
        one_in = np.minimum(1 + ranks // EVENTS_PER_STEP, SPARSEST_SAMPLE)
        sample = events[(ranks * _GOLDEN_STEP).astype(np.uint32) * one_in < 2**32]
        unused = unused or {}
        new = unused.keys() - self.unused
        while len(sample):
            room = WINDOW - int(self._sums[_CURRENT, 0, 0])
            if self._sums[_PAST, 0, 0] >= ENOUGH_PAST:
                sample = sample[-(room % WINDOW + WINDOW) :]  # What fills this window, and one whole one.
            # Only a count is known of an unused field. A new one is taken to have begun near the end.
            behind = len(events) - np.searchsorted(events, sample[:room]) if new else 0
            shares = {
                name: float(np.mean(behind <= count)) if name in new else min(count / len(events), 1)
                for name, count in unused.items()
            }
            self._add(rows.take(sample[:room]), shares)
            if len(sample) >= room:
                self._turn_window()
            sample = sample[room:]

    def warnings(self) -> dict[Feature, str]:
        """A sentence for each feature that has changed."""
        past, recent = self._past_and_recent()
        changes, names, found = Changes.between(past, recent), list(self._places), {}
        for place in np.flatnonzero(changes.differs).tolist():
            name = names[place]
            assert name is not None
            before, now = _seen(past, place), _seen(recent, place)
            shares = f"it is in {now.share:.0%} of recent events, and was in {before.share:.0%}"
            if changes.appeared[place]:
                what = f"has appeared{', and is not used' if name in self.unused else ''}: {shares}"
            elif name in self.unused:
                continue
            elif changes.vanished[place]:
                what = f"has vanished: {shares}"
            else:
                sizes = f"its typical size is {now.typical or 0:.4g}, and was {before.typical:.4g}"
                what = f"{'is always 0' if changes.zeroed[place] else 'may have changed its unit'}: {sizes}"
            found[name] = f"{quoted(name)} {what}."
        return found

    def seen(self) -> dict[Feature, tuple[Seen, Seen]]:
        """Each watched feature in the past, and in recent events."""
        past, recent = self._past_and_recent()
        return {n: (_seen(past, at), _seen(recent, at)) for n, at in self._places.items() if n is not None}

    def __add__(self, other: "FeatureWatch") -> "FeatureWatch":
        """The two as one, to be read and not to observe more."""
        total = FeatureWatch()
        total._place([name for name in (*self._places, *other._places) if name is not None])
        for part in (self, other):
            total._sums += part._sums[:, :, [part._places.get(name, 0) for name in total._places]]
        total._events, total.unused = self._events + other._events, self.unused | other.unused
        return total

    def to_bytes(self) -> bytes:
        stretches = (
            {field: sums.tobytes() for field, sums in zip(Sums._fields, stretch, strict=True)}
            for stretch in self._sums.astype("<f4")
        )
        unused = sorted(self.unused, key=str)
        return msgspec.msgpack.encode(_Stored(list(self._places), unused, self._events, *stretches))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Raises ValueError if the bytes are damaged."""
        watch = cls()
        try:
            stored = msgspec.msgpack.decode(data, type=_Stored)
            watch._places = {name: place for place, name in enumerate(stored.names)}
            stretches = (stored.past, stored.previous, stored.current)
            sums = [np.frombuffer(stretch[field], "<f4") for stretch in stretches for field in Sums._fields]
            watch._sums = np.array(sums, np.float64).reshape(3, len(Sums._fields), len(watch._places))
        except (ValueError, KeyError) as error:
            raise ValueError(f"the feature watch is damaged: {error}") from None
        watch._events, watch.unused = stored.events, set(stored.unused)
        return watch

    def _add(self, rows: Rows, unused: Mapping[str, float]) -> None:
        present = ~np.isnan(rows.values)
        _, columns = rows.entries(present)
        used = np.flatnonzero(np.bincount(columns))
        places = np.zeros(len(rows.names), np.int64)
        places[used] = self._place([rows.names[column] for column in used.tolist()])
        others = {name: float(np.count_nonzero(c.codes >= 0)) for name, c in rows.categories.items()}
        others |= {name: share * len(rows) for name, share in unused.items()}
        other_places = self._place(others)
        sums = Sums.of_values(len(rows), places[columns], rows.values[present], len(self._places))
        np.add.at(sums.present, other_places, list(others.values()))
        self._sums[_CURRENT] += sums
        self._sums[_CURRENT, 1:, 0] = 0  # The values of features that found no room.
        self.unused.update(name for name in unused if name in self._places)

    def _place(self, names: Iterable[Feature]) -> Ints:
        """Each name's place, after making room for new ones; 0 for one that is not watched."""
        places = self._places
        found = [
            places.setdefault(name, len(places)) if len(places) <= MOST_WATCHED else places.get(name, 0)
            for name in names
        ]
        if new := len(places) - self._sums.shape[2]:
            self._sums = np.concatenate([self._sums, self._sums[:, :, [0] * new]], axis=2)
        return np.array(found, np.int64)

    def _turn_window(self) -> None:
        past, previous, current = self._sums
        # The window in which a change began does not show it yet, so the next one speaks for it too.
        both = Sums(*self._sums[_PREVIOUS:].swapaxes(0, 1))
        differs = Changes.between(Sums(*past), both).differs.any(axis=0)
        past += previous * np.where(differs, WEIGHT_OF_A_CHANGE, 1.0)
        previous[:], current[:] = current, 0

    def _past_and_recent(self) -> tuple[Sums, Sums]:
        return Sums(*self._sums[_PAST]), Sums(*(self._sums[_PREVIOUS] + self._sums[_CURRENT]))


def learned(model: StreamingGNB, feature: Feature) -> Learned:
    classes, total = model.classes, sum(model.class_counts.values())
    if feature in model.categorical:
        weight = sum(sum(model.category_counts(c, feature).values()) for c in classes)
        return Learned(weight / total, math.nan, math.nan)
    cells = [(model.weight(c, feature), model.mean(c, feature), model.variance(c, feature)) for c in classes]
    weights, means, variances = np.nan_to_num(np.array(cells).T)
    weight = max(float(weights.sum()), 1e-300)
    mean = float(weights @ means / weight)
    return Learned(weight / total, mean, math.sqrt(weights @ (variances + (means - mean) ** 2) / weight))


def _seen(sums: Sums, place: int) -> Seen:
    one = Sums(*(column[place] for column in sums))
    mean = float(one.mean) if one.total or one.nonzero else None
    return Seen(float(one.share), mean, math.exp(one.log_mean) if one.nonzero else None)
