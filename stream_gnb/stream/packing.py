"""Events as they wait, packed into bytes, and back into rows and predictions when their labels come."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_gnb.model import Coded, Feature, Floats, Ints, Label, Predictions, Rows
from stream_gnb.stream.scorecard import Scored
from stream_gnb.stream.waiting import WaitingEvent

MOST_KEPT_PROBABILITIES = 64  # With more classes, an event keeps its largest.
_BYTES_OBJECT = 40  # What Python adds to each.

_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder().decode


def pack(
    rows: Rows, chosen: list[int], ids: Sequence[str], sinces: Floats, classes: Sequence[Label]
) -> dict[int, WaitingEvent]:
    """The chosen rows, by index. By the model's `classes`, the size of their probabilities is foreseen."""
    if not chosen:
        return {}
    if len(chosen) < len(rows):
        rows, ids, sinces = rows.take(np.array(chosen)), [ids[index] for index in chosen], sinces[chosen]
    sizes = np.full(len(rows), _probabilities_size(classes))
    if rows.starts is None or rows.columns is None:
        names: Any = repeat(_shared(_encode(list(rows.names))))
        values = _each_row(rows.values)
    else:
        name_list = cache(lambda columns: _encode([rows.names[c] for c in memoryview(columns).cast("q")]))
        names = list(map(name_list, _spans(rows.columns, rows.starts)))
        values = _spans(rows.values.astype("<f8"), rows.starts)
        sizes += _lengths(names) + _BYTES_OBJECT
    sizes += _lengths(values)

    category_names, categories = b"", [b""] * len(rows)
    if rows.categories:
        category_names = _shared(_encode(list(rows.categories)))
        categories = list(map(_encode, zip(*(c.tolist() for c in rows.categories.values()), strict=True)))
        sizes += _lengths(categories) + _BYTES_OBJECT

    size_list = sizes.tolist()
    events = map(
        WaitingEvent,
        ids,
        sinces.tolist(),
        map(dict[int, int]().setdefault, size_list, size_list),  # Equal sizes share one object.
        repeat(0),
        names,
        values,
        repeat(category_names),
        categories,
        _unless_usual(rows.weights, 1.0),
        _unless_usual(rows.times, sinces),
    )
    return dict(zip(chosen, events, strict=True))


def keep_predictions(events: Sequence[WaitingEvent], predictions: Predictions, rows: Ints) -> None:
    """Give each event what was published for it, which is in its row of `predictions`."""
    classes, probabilities = predictions.classes, predictions.probabilities[rows]
    names: Any = repeat(_shared(_encode(classes)))
    if len(classes) > MOST_KEPT_PROBABILITIES:
        largest = np.argpartition(-probabilities, MOST_KEPT_PROBABILITIES)[:, :MOST_KEPT_PROBABILITIES]
        probabilities = np.take_along_axis(probabilities, largest, axis=1)
        names = map(_encode, np.array(classes, object)[largest].tolist())
    winners = Coded(classes, predictions.best[rows]).tolist()
    for event, winner, kept, data in zip(events, winners, names, _each_row(probabilities), strict=False):
        event.prediction, event.classes, event.probabilities = winner, kept, data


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
        starts = np.append(0, np.cumsum(_lengths(values) // 8))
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


def _probabilities_size(classes: Sequence[Label]) -> int:
    if len(classes) <= MOST_KEPT_PROBABILITIES:
        return 8 * len(classes)
    return MOST_KEPT_PROBABILITIES * (8 + len(_encode(classes)) // len(classes)) + _BYTES_OBJECT


def _unless_usual(column: Floats | None, usual: Floats | float) -> Iterator[float | None]:
    """None takes no memory, and is left out of the journal."""
    if column is None or (is_usual := (column == usual) | np.isnan(column)).all():
        return repeat(None)
    return iter(np.where(is_usual, np.array(None), column).tolist())


def _each_row(table: Floats) -> list[bytes]:
    if not table.shape[1]:
        return [b""] * len(table)
    return np.ascontiguousarray(table, "<f8").view(f"V{8 * table.shape[1]}").ravel().tolist()


def _spans(entries: Floats | Ints, starts: Ints) -> list[bytes]:
    edges = (8 * starts).tolist()
    return list(map(entries.tobytes().__getitem__, map(slice, edges, edges[1:])))


def _lengths(column: Sequence[bytes]) -> Ints:
    return np.fromiter(map(len, column), np.int64, len(column))


@lru_cache(maxsize=64)
def _shared(data: bytes) -> bytes:
    """An equal object that rows of earlier batches already have, if there is one."""
    return data
