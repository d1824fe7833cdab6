"""Decode Avro: a record with fastavro, or a batch with pyruhvro, which is over ten times as quick."""

import io
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from stream_gnb.formats.avro_schema import DEEPEST_RECORD, NotColumnar, plain_schema
from stream_gnb.formats.decoder import MOST_VALUES, BinaryDecoder, Columns, TooLarge
from stream_gnb.formats.extras import needing_extra
from stream_gnb.formats.logical import Fields
from stream_gnb.formats.registry import Schema

with needing_extra("avro"):
    import fastavro
    import pyruhvro

    from stream_gnb.formats.arrow import columns_of

# pyruhvro does not say where it stopped. So each body gets this as one more field, which is only read back
# if the fields before it took exactly the body.
_END = -1.2345678901234567e-123
_END_BYTES = struct.pack("<d", _END)


class AvroDecoder(BinaryDecoder):
    damage = f"is not Avro of its schema, or has records nested over {DEEPEST_RECORD} deep"

    def __init__(self, schema: Schema) -> None:
        plain, self.logical = plain_schema(schema, columnar=False)
        self._schema = fastavro.parse_schema(plain)
        self._columnar_schema = None
        with suppress(NotColumnar):
            plain, _ = plain_schema(schema, columnar=True)
            if isinstance(plain, dict) and isinstance(self.logical, Fields):
                plain["fields"].append({"name": "stream_gnb_end", "type": "double"})
                self._columnar_schema = msgspec.json.encode(plain).decode()

    def stored_values(self, body: bytes) -> Any:
        source = io.BytesIO(body) if len(body) <= MOST_VALUES else _Metered(body)
        values = fastavro.schemaless_reader(source, self._schema)
        if source.tell() != len(body):
            raise ValueError("bytes are left over")
        return values

    def columns(self, bodies: Sequence[bytes]) -> Columns | None:
        if self._columnar_schema is None:
            return None
        batch = pyruhvro.deserialize_array([body + _END_BYTES for body in bodies], self._columnar_schema)
        *arrays, ends = batch.columns
        return columns_of(arrays, self.logical) if (ends.to_numpy() == _END).all() else None


class _Metered(io.BytesIO):
    """A byte can become a dict, so a long record could fill the memory."""

    _reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self._reads += 1
        if self._reads > MOST_VALUES:
            raise TooLarge
        return super().read(size)
