"""A short cut for change events in JSON with no schema, which halves their cost.

It cuts each row out as bytes and skips the rest, so the rows can be read as bare JSON is. It decides nothing:
what is not plainly an insert or an update is left to the general way.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_gnb.formats.envelopes import KINDS
from stream_gnb.formats.json_records import MOST_RECORD_BYTES, json_table
from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.table import Indices, Table

_WITH_ROWS = {op: int(kind) for op, kind in KINDS.items() if kind != Kind.SKIPPED}


class _Change(msgspec.Struct, gc=False):
    op: str = ""
    after: msgspec.Raw = msgspec.Raw()
    payload: "_Change | None" = None
    schema: None = None  # One that is there may give logical types, so it makes the decoding fail.


class Cut(NamedTuple):
    indices: Indices
    table: Table


_decode = msgspec.json.Decoder(_Change).decode


def cut_rows(values: Sequence[bytes | None], positions: Any) -> Cut | None:
    """The inserts and updates of a batch."""
    if max(map(len, filter(None, values)), default=0) > MOST_RECORD_BYTES:
        return None
    try:
        outer = [_decode(b"{}" if value is None else value) for value in values]
    except (ValueError, RecursionError):
        return None
    changes = [change if change.op or not change.payload else change.payload for change in outer]
    kinds = np.array([0 if change.payload else _WITH_ROWS.get(change.op, 0) for change in changes], np.int8)
    indices = np.flatnonzero(kinds)
    table = json_table([bytes(changes[index].after) for index in indices.tolist()], positions[indices])
    table.kinds = kinds[indices]
    return None if table.faults else Cut(indices, table)
