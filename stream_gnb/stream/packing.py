"""Events as they wait, packed into bytes: their features, and what was published for them."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from stream_gnb.model import Coded, Floats, Ints, Label, Predictions, Rows
from stream_gnb.stream.waiting import WaitingEvent

MOST_KEPT_PROBABILITIES = 64  # With more classes, an event keeps its largest.
_BYTES_OBJECT = 40  # What Python adds to each.

_encode = msgspec.msgpack.Encoder().encode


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
        sizes += lengths(names) + _BYTES_OBJECT
    sizes += lengths(values)

    category_names, categories = b"", [b""] * len(rows)
    if rows.categories:
        category_names = _shared(_encode(list(rows.categories)))
        categories = list(map(_encode, zip(*(c.tolist() for c in rows.categories.values()), strict=True)))
        sizes += lengths(categories) + _BYTES_OBJECT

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


def lengths(column: Sequence[bytes]) -> Ints:
    return np.fromiter(map(len, column), np.int64, len(column))


@lru_cache(maxsize=64)
def _shared(data: bytes) -> bytes:
    """An equal object that rows of earlier batches already have, if there is one."""
    return data
