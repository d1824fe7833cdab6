"""A waiting event's features as bytes, and back into rows. Only what the model uses is kept."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from stream_gnb.events.join import Waiting
from stream_gnb.model import Coded, Feature, Rows


def packed(rows: Rows) -> Iterator[tuple[bytes, bytes, tuple[Any, ...]]]:
    """Each sparse row's `Waiting.data`, `.names` and `.categories`. Rows with the same names share them."""
    assert rows.starts is not None and rows.columns is not None

    @cache
    def names(columns: bytes) -> bytes:
        return msgspec.msgpack.encode([rows.names[column] for column in memoryview(columns).cast("q")])

    edges = (8 * rows.starts).tolist()
    spans = list(map(slice, edges, edges[1:]))
    values = map(rows.values.astype("<f8").tobytes().__getitem__, spans)
    categories = [rows.categories[name].tolist() for name in sorted(rows.categories, key=str)]
    per_row = zip(*categories, strict=True) if categories else repeat(())
    return zip(values, map(names, map(rows.columns.tobytes().__getitem__, spans)), per_row, strict=False)


def extended(rows: Rows, events: Sequence[Waiting]) -> Rows:
    """The rows' features, and then those of the events."""
    assert rows.starts is not None and rows.columns is not None
    index = {name: column for column, name in enumerate(rows.names)}

    @cache
    def columns(names: bytes) -> bytes:
        places = [index.setdefault(name, len(index)) for name in msgspec.msgpack.decode(names)]
        return np.array(places, np.int64).tobytes()

    data = [event.data for event in events]
    more_columns = np.frombuffer(b"".join([columns(event.names) for event in events]), np.int64)
    sizes = np.fromiter(map(len, data), np.int64, len(data)) // 8
    categories: dict[Feature, Coded] = {
        name: Coded.of(rows.categories[name].tolist() + [event.categories[place] for event in events])
        for place, name in enumerate(sorted(rows.categories, key=str))
    }
    return Rows(
        list(index),
        np.concatenate([rows.values, np.frombuffer(b"".join(data), "<f8")]),
        categories,
        columns=np.concatenate([rows.columns, more_columns]),
        starts=np.concatenate([rows.starts, rows.starts[-1] + np.cumsum(sizes)]),
    )
