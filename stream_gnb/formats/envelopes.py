"""Take a row out of the envelopes around it.

Kafka Connect writes {"schema": ..., "payload": ...} in JSON. Debezium writes a change event in any format,
perhaps as that payload: {"op": ..., "before": ..., "after": ...}, where `after` is the row. `before` is often
null, so nothing is taken from it.
"""

from collections import deque
from collections.abc import Collection
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from stream_gnb.errors import Fault, quoted
from stream_gnb.formats import connect
from stream_gnb.formats.decoder import Columns, Documents
from stream_gnb.formats.flatten import table_of_documents, table_of_frame, with_null_records
from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.logical import Logical, at, declare, read
from stream_gnb.formats.table import Declared, Table

KINDS = {
    "c": Kind.INSERT,
    "r": Kind.INSERT,  # Read in a snapshot.
    "u": Kind.UPDATE,
    "d": Kind.SKIPPED,  # Deleted.
    "t": Kind.SKIPPED,  # The table was truncated.
    "m": Kind.SKIPPED,  # A message in the database's log.
}
_BESIDE_THE_ROW = ("op", "before", "source", "transaction", "ts_ms", "ts_us", "ts_ns")
_MOST_SCHEMAS = 16
_ROW_AS_TEXT = Fault(
    "json",
    "The change event has its row as text, as MongoDB's have. "
    "Add Debezium's ExtractNewDocumentState transform to the connector.",
)


def is_connect_envelope(document: Any) -> bool:
    if type(document) is not dict or len(document) != 2 or "payload" not in document:
        return False
    schema = document.get("schema", "")
    return schema is None or (type(schema) is dict and "type" in schema)


def _is_change(document: Any) -> bool:
    if type(document) is not dict or type(op := document.get("op")) is not str or op not in KINDS:
        return False
    before, after, source = document.get("before", ""), document.get("after", ""), document.get("source")
    has_row = type(after) is dict or type(before) is dict
    return has_row or (before is None and after is None) or (type(source) is dict and "connector" in source)


class Opener:
    """Makes a table of the rows. Of a change event's other fields, it keeps those that `paths` name."""

    def __init__(self, paths: Collection[str], opens: bool = True) -> None:
        self.opens = opens
        inside = [path.removeprefix("payload.") for path in paths if path.startswith("payload.")]
        self.metadata = [path for path in inside if path.partition(".")[0] in _BESIDE_THE_ROW]
        # Each of Connect's records repeats its schema, so the latest are remembered.
        self._schemas = deque[tuple[Any, Logical | None]](maxlen=_MOST_SCHEMAS)

    def is_envelope(self, document: Any) -> bool:
        if not self.opens or type(document) is not dict:
            return False
        return is_connect_envelope(document) or _is_change(document) or _is_change(document.get("payload"))

    def may_be_envelopes(self, names: Collection[str]) -> bool:
        """Whether fields with these names may have come from an envelope."""
        tops = {name.partition(".")[0] for name in names}
        is_change = "op" in tops and not tops.isdisjoint(("before", "after", "source"))
        return self.opens and (is_change or "payload.op" in names or tops >= {"schema", "payload"})

    def table_of_documents(self, documents: Documents, logical: Logical | None, positions: Any) -> Table:
        rows, kinds, faults = [], [], dict(documents.faults)
        row_types: dict[Logical | None, None] = {}
        for index, document in enumerate(documents.values):
            kind, row, types = self._opened(document, logical)
            if row is None and index not in faults:
                kind = Kind.TOMBSTONE
            elif row is not None and type(row) is not dict:
                no_fields = Fault("json", f"The record is {quoted(row)}. Send one with named fields.")
                faults[index] = no_fields if kind == Kind.EVENT else _ROW_AS_TEXT
            rows.append(row if type(row) is dict else {})
            kinds.append(kind)
            row_types[types] = None
        table = table_of_documents(rows, positions)
        table.kinds, table.faults = np.array(kinds, np.int8), faults
        for types in islice(row_types, _MOST_SCHEMAS):
            declare(table, types)
        return self._declare_metadata(table) if not set(KINDS.values()).isdisjoint(kinds) else table

    def table_of_columns(self, columns: Columns, logical: Logical | None, positions: Any) -> Table | None:
        """None if only the documents can tell what is an envelope."""
        frame, nulls = columns
        if not self.may_be_envelopes(frame.columns):
            return declare(with_null_records(table_of_frame(frame, positions), nulls), logical)
        row = {
            column.name.removeprefix("after."): column for column in frame if column.name.startswith("after.")
        }
        ops = frame["op"].to_list() if frame.schema.get("op") == pl.String else [""]
        if not row or not set(ops) <= set(KINDS):
            return None
        for column in frame:
            if self._is_metadata(column.name):
                row.setdefault(column.name, column)
        table = table_of_frame(pl.DataFrame(row), positions)
        table.kinds = np.fromiter(map(KINDS.__getitem__, ops), np.int8)
        if "after" in nulls and table.readable()[nulls["after"]].any():
            return None
        inside = {path.removeprefix("after."): nulls[path] for path in nulls if path.startswith("after.")}
        # A change that is skipped has no row, and must not make the others' fields sparse.
        table = with_null_records(table, {path: mask & table.readable() for path, mask in inside.items()})
        return self._declare_metadata(declare(table, _inside(logical, "after")))

    def _is_metadata(self, name: str) -> bool:
        return any(f"{name}.".startswith(f"{path}.") for path in self.metadata)

    def _declare_metadata(self, table: Table) -> Table:
        table.declared |= dict.fromkeys(filter(self._is_metadata, table.names), Declared.METADATA)
        return table

    def _opened(self, document: Any, logical: Logical | None) -> tuple[Kind, Any, Logical | None]:
        if not self.opens:
            return Kind.EVENT, document, logical
        if is_connect_envelope(document):
            document, logical = self._payload(document)
        elif type(document) is dict and _is_change(document.get("payload")):
            document, logical = document["payload"], _inside(logical, "payload")
        if not _is_change(document):
            return Kind.EVENT, document, logical
        kind = KINDS[document["op"]]
        row = {} if kind == Kind.SKIPPED else document.get("after") or {}
        for path in self.metadata if type(row) is dict and row else ():
            value = document
            for step in path.split("."):
                value = value.get(step) if type(value) is dict else None
            row.setdefault(path, value)
        return kind, row, _inside(logical, "after")

    def _payload(self, envelope: dict[str, Any]) -> tuple[Any, Logical | None]:
        try:
            logical = self._logical_of(envelope["schema"])
            return read(logical, envelope["payload"]), logical
        except RecursionError:
            return envelope["payload"], None

    def _logical_of(self, schema: Any) -> Logical | None:
        for known, logical in self._schemas:
            if known == schema:
                return logical
        self._schemas.appendleft((schema, connect.logical_of(schema)))
        return self._schemas[0][1]


def _inside(logical: Logical | None, name: str) -> Logical | None:
    return None if logical is None else next(at(logical, name), None)
