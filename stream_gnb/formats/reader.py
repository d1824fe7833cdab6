"""The one way from records to a `Table`, for topics and JSON Lines.

    records --framing--> bodies by schema --decoder--> documents or columns --envelopes--> Table

A batch may mix any formats and schemas. A record reads the same whichever others come with it.
"""

from codecs import BOM_UTF8
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from stream_gnb.errors import Fault
from stream_gnb.formats.decoder import BinaryDecoder, Json
from stream_gnb.formats.envelopes import Opener
from stream_gnb.formats.flattened_changes import mark_flattened_changes
from stream_gnb.formats.foreign import explained
from stream_gnb.formats.framing import SCHEMA_HEADERS, VALUE_HEADER, head_of, with_heads
from stream_gnb.formats.json_changes import cut_rows
from stream_gnb.formats.json_records import json_table
from stream_gnb.formats.keys import decoded_keys
from stream_gnb.formats.logical import declare
from stream_gnb.formats.records import Records
from stream_gnb.formats.registry import Registry
from stream_gnb.formats.registry_settings import RegistrySettings
from stream_gnb.formats.schemas import Part, Schemas
from stream_gnb.formats.table import Indices, Table, interleave

_PEEK_EVERY = 256


class RecordReader:
    """Keep one for as long as possible, since it holds the schemas.

    `paths` are the settings' paths, which may name a field of a change event outside its row.
    A call, or the first use of a table's keys, may raise RegistryUnavailable. It can then be made again.
    """

    def __init__(
        self,
        registry: RegistrySettings | None = None,
        *,
        paths: Collection[str] = (),
        open_envelopes: bool = True,
    ) -> None:
        client = Registry(registry) if registry and registry.url else None
        self.headers = SCHEMA_HEADERS if client else ()  # Those that `Records` should bring.
        self._schemas = Schemas(client)
        self._opener = Opener(paths, open_envelopes)

    def read(self, records: Records) -> Table:
        values, positions = _values(records), np.asarray(records.positions, np.int64)
        table = None
        # Bare JSON pays nothing for the framing: a framed record among it shows itself as a fault.
        if not any(map(head_of, values[::_PEEK_EVERY])):
            table = self._table(Part(range(len(values)), values, Json()), positions)
        if table is None or any(head_of(values[index]) for index in table.faults):
            tables = [(np.asarray(part.indices), part) for part in self._schemas.parts(values)]
            table = interleave([(indices, self._table(part, positions[indices])) for indices, part in tables])
        for index, fault in table.faults.items():
            table.faults[index] = explained(fault, values[index] or b"", has_registry=bool(self.headers))
        table.records, table.keys = records, self._keys(records)
        return mark_flattened_changes(table) if self._opener.opens else table

    def documents(self, records: Records) -> list[Any]:
        """Each record to show, envelopes and all: a document, a Fault, or None for a tombstone."""
        documents: list[Any] = [None] * len(records.values)
        for part in self._schemas.parts(_values(records)):
            values, faults = part.documents()
            for place, index in enumerate(part.indices):
                documents[index] = faults.get(place, values[place])
        return documents

    def keys(self, records: Records) -> list[Any]:
        """Each key's value if it is framed or in an envelope, and else its bytes."""
        return list(self._keys(records) or records.keys or [None] * len(records.values))

    def _keys(self, records: Records) -> Sequence[Any] | None:
        return decoded_keys(records, self._schemas, self._opener.opens)

    def _table(self, part: Part, positions: Indices) -> Table:
        """Each format has a quicker way than by documents, which gives None where it does not apply."""
        decoder, table = part.decoder, None
        if isinstance(decoder, Fault):
            return Table(positions, faults=part.documents().faults)
        if isinstance(decoder, BinaryDecoder):
            if columns := decoder.try_columns(part.bodies):
                table = self._opener.table_of_columns(columns, decoder.logical, positions)
        elif not decoder.converts:
            has_envelope = any(map(self._opener.is_envelope, decoder.documents(part.bodies[:1]).values))
            short_cut = self._json_changes if has_envelope else self._plain_json
            table = short_cut(part.bodies, decoder, positions)
        if table is None:
            table = self._opener.table_of_documents(part.documents(), decoder.logical, positions)
        return table

    def _plain_json(self, bodies: Sequence[Any], decoder: Json, positions: Indices) -> Table | None:
        table = json_table(bodies, positions)
        has_bom = any(bodies[index].startswith(BOM_UTF8) for index in table.faults)
        if has_bom or self._opener.may_be_envelopes(table.names):
            return None
        return declare(table, decoder.logical)

    def _json_changes(self, bodies: Sequence[Any], decoder: Json, positions: Indices) -> Table | None:
        if decoder.logical is not None or self._opener.metadata or not (cut := cut_rows(bodies, positions)):
            return None
        rest = np.delete(np.arange(len(bodies)), cut.indices)
        documents = decoder.documents([bodies[index] for index in rest.tolist()])
        return interleave([cut, (rest, self._opener.table_of_documents(documents, None, positions[rest]))])


def _values(records: Records) -> Sequence[bytes | None]:
    return with_heads(records.values, (records.headers or {}).get(VALUE_HEADER))
