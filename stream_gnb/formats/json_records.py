"""Bare JSON records to a `Table`."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from stream_gnb.errors import Fault, quoted
from stream_gnb.formats.flatten import table_of_documents
from stream_gnb.formats.json_uniform import uniform_table
from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.table import Table

MOST_RECORD_BYTES = 4 * 2**20

_parse = msgspec.json.Decoder().decode


def json_table(values: Sequence[bytes | None], positions: Any) -> Table:
    """A value of None is a tombstone."""
    small = max(map(len, filter(None, values)), default=0) <= MOST_RECORD_BYTES
    if small and (table := uniform_table(values, positions)):
        return table
    documents, faults = parse_json(values)
    table = table_of_documents(documents, positions)
    table.faults = faults
    if None in values:
        table.kinds[[value is None for value in values]] = Kind.TOMBSTONE
    return table


def parse_json(values: Sequence[Any]) -> tuple[list[dict[str, Any]], dict[int, Fault]]:
    """Each record's object, which is empty for a bad record or a tombstone, and the faults by index."""
    documents: list[dict[str, Any]] = []
    faults = {}
    for value in values:
        try:
            if len(value) <= MOST_RECORD_BYTES and type(document := _parse(value)) is dict:
                documents.append(document)
                continue
        except (TypeError, ValueError, RecursionError):
            pass
        document = {} if value is None else _unusual_document(value)
        if isinstance(document, Fault):
            faults[len(documents)], document = document, {}
        documents.append(document)
    return documents, faults


def _unusual_document(value: bytes) -> dict[str, Any] | Fault:
    if len(value) > MOST_RECORD_BYTES:
        return Fault(
            "limit", f"The record is over the limit of {MOST_RECORD_BYTES:,} bytes. Send less in each."
        )
    try:
        # Python's own json writes bare NaN and Infinity, and only it reads them.
        if b"NaN" in value or b"Infinity" in value:
            document = json.loads(value.decode())
            msgspec.json.encode(document)  # Unlike msgspec, json lets broken Unicode through.
        else:
            document = _parse(value)
    except RecursionError:
        return Fault("limit", "The record is nested too deeply to read. Flatten it.")
    except ValueError as error:
        return Fault(
            "json", f"The record is not valid JSON ({quoted(str(error))[1:-1]}). Send one UTF-8 JSON object."
        )
    return document if type(document) is dict else Fault("json", _not_an_object(document))


def _not_an_object(document: Any) -> str:
    if type(document) is list and document and type(document[0]) is dict:
        return "The record is a JSON array of rows. Send each row as a record of its own."
    if type(document) is str and document.lstrip().startswith("{"):
        return "The record is JSON that was encoded twice: an object inside a string. Encode it only once."
    return f"The record is {quoted(document)}. Send a JSON object."
