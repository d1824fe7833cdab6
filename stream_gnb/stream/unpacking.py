"""Events whose wait is over, back as rows to learn and as predictions to score."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_gnb.model import Coded, Feature, Floats, Ints, Label, Rows
from stream_gnb.stream.packing import MOST_KEPT_PROBABILITIES, lengths
from stream_gnb.stream.scorecard import Scored
from stream_gnb.stream.waiting import WaitingEvent

_decode = msgspec.msgpack.Decoder().decode


def published(events: Sequence[WaitingEvent], labels: Coded, classes: Sequence[Label]) -> Scored:
    """What was published for these events."""
    index = {label: place for place, label in enumerate(classes)}
    kept = _Entries.of([e.classes for e in events], [e.probabilities for e in events], index)
    winners = appended(Coded(list(index), np.empty(0, np.int64)), 0, [event.prediction for event in events])
    kept.write(probabilities := np.full((len(events), len(winners.values)), np.nan))
    absent = np.isnan(probabilities)
    if absent.any():  # The classes that were not kept share what is left.
        rest = np.maximum(1 - np.nansum(probabilities, axis=1), 0) / np.maximum(absent.sum(axis=1), 1)
        rest[np.diff(kept.starts) < MOST_KEPT_PROBABILITIES] = 0
        probabilities = np.where(absent, rest[:, None], probabilities)
    return Scored(winners.values, probabilities, winners.codes.astype(np.int64), labels)


def with_events(
    rows: Rows,
    events: Sequence[WaitingEvent],
    categorical: Sequence[Feature],
    is_dropped: Callable[[Any], bool],
) -> Rows:
    """The features, weights and times of `rows`, and then those of the events.

    An event may have waited since before the plan changed, so it loses the features that are not used any
    more, or not in the same way.
    """
    index: dict[Feature, int] = {}
    places = np.array([index.setdefault(name, len(index)) for name in rows.names], np.int64)
    stored = _Entries.of(
        [event.names for event in events],
        [event.values for event in events],
        index,
        lambda name: name not in categorical and not is_dropped(name),
    )
    count, width = len(rows) + len(events), len(index)
    columns = starts = None
    if rows.starts is None and 4 * (rows.values.size + stored.values.size) >= count * width:
        values: Floats = np.full((count, width), np.nan)
        values[: len(rows), : len(rows.names)] = rows.values
        stored.write(values[len(rows) :])
    else:
        own = _Entries.of_rows(rows)
        values, columns = np.append(own.values, stored.values), np.append(places[own.columns], stored.columns)
        starts = np.concatenate([own.starts, own.starts[-1] + stored.starts[1:]])

    categories = {
        name: appended(rows.categories.get(name), len(rows), column)
        for name, column in _categories(events, categorical).items()
    }
    weights = times = None
    if rows.weights is not None or any(event.weight is not None for event in events):
        own_weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        weights = np.append(own_weights, [1.0 if event.weight is None else event.weight for event in events])
    if rows.times is not None:
        times = np.append(rows.times, [event.since if event.time is None else event.time for event in events])
    order = list(dict.fromkeys([*rows.order, *index, *categories]))
    return Rows(list(index), values, categories, None, weights, times, None, columns, starts, order)


def appended(column: Coded | None, count: int, more: Sequence[Any]) -> Coded:
    """A column of `count` rows, or as many missing values, and then `more`."""
    column = column or Coded([], np.full(count, -1))
    index = {value: code for code, value in enumerate(column.values)}
    values, added = list(column.values), Coded.of(more)
    index[None] = -1
    for value in added.values:
        if index.setdefault(value, len(values)) == len(values):
            values.append(value)
    return Coded(values, np.concatenate([column.codes, added.through([index[v] for v in added.values])]))


class _Entries(NamedTuple):
    """Rows of named numbers, laid out as sparse `Rows` are."""

    values: Floats
    columns: Ints
    starts: Ints

    @classmethod
    def of(
        cls,
        names: Sequence[bytes],
        values: Sequence[bytes],
        index: dict[Any, int],
        is_wanted: Callable[[Any], bool] = lambda _: True,
    ) -> "_Entries":
        """Of packed rows. `index` gives each name its column, and gains those that it lacks."""

        @cache
        def columns_of(packed: bytes) -> bytes:
            listed = _decode(packed) if packed else []
            places = [index.setdefault(n, len(index)) if n in index or is_wanted(n) else -1 for n in listed]
            return np.array(places, np.int64).tobytes()

        columns = np.frombuffer(b"".join(map(columns_of, names)), np.int64)
        numbers = np.frombuffer(b"".join(values), "<f8")
        starts = np.append(0, np.cumsum(lengths(values) // 8))
        if (wanted := columns >= 0).all():
            return cls(numbers, columns, starts)
        return cls(numbers[wanted], columns[wanted], np.append(0, np.cumsum(wanted))[starts])

    @classmethod
    def of_rows(cls, rows: Rows) -> "_Entries":
        if rows.starts is not None and rows.columns is not None:
            return cls(rows.values, rows.columns, rows.starts)
        count, width = rows.values.shape
        return cls(rows.values.ravel(), np.tile(np.arange(width), count), np.arange(count + 1) * width)

    def write(self, table: Floats) -> None:
        table[np.repeat(np.arange(len(table)), np.diff(self.starts)), self.columns] = self.values


def _categories(events: Sequence[WaitingEvent], wanted: Sequence[Feature]) -> dict[Feature, list[Any]]:
    columns: dict[Feature, list[Any]] = {name: [None] * len(events) for name in wanted}
    listed = cache(_decode)
    for row, event in enumerate(events if wanted else ()):
        if event.categories:
            for name, value in zip(listed(event.category_names), _decode(event.categories), strict=True):
                if name in columns:
                    columns[name][row] = value
    return columns
