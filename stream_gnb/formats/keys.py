"""Keys that are framed, or in Connect's envelope. One that cannot be decoded stays the bytes that it is."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import msgspec

from stream_gnb.formats import connect
from stream_gnb.formats.decoder import Json
from stream_gnb.formats.envelopes import is_connect_envelope
from stream_gnb.formats.framing import KEY_HEADER, head_of, with_heads
from stream_gnb.formats.json_records import MOST_RECORD_BYTES
from stream_gnb.formats.logical import read
from stream_gnb.formats.records import Records
from stream_gnb.formats.schemas import Part, Schemas


def decoded_keys(records: Records, schemas: Schemas, open_envelopes: bool) -> Sequence[Any] | None:
    """None if no key needs decoding."""
    keys = records.keys or ()
    framed = with_heads(keys, (records.headers or {}).get(KEY_HEADER)) if keys else ()
    may_be_json = open_envelopes and max(filter(None, keys), default=b"") >= b"{"
    if min(filter(None, framed), default=b"\2") < b"\2" or (may_be_json and any(map(_has_payload, keys))):
        return _DecodedKeys(keys, framed, schemas)
    return None


def _has_payload(key: bytes | None) -> bool:
    return key is not None and b'"payload"' in key


class _DecodedKeys(Sequence[Any]):
    """Most streams never look at their keys, so even their schemas are only fetched on first use."""

    def __init__(
        self, keys: Sequence[bytes | None], framed: Sequence[bytes | None], schemas: Schemas
    ) -> None:
        self._keys, self._framed, self._schemas = keys, framed, schemas

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: Any) -> Any:
        return self._values[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    @cached_property
    def _values(self) -> list[Any]:
        values: list[Any] = list(self._keys)
        for part in self._schemas.parts(self._framed):
            for index, value in zip(part.indices, self._decoded(part), strict=True):
                if value is not None:
                    values[index] = value
        return values

    def _decoded(self, part: Part) -> list[Any]:
        if not isinstance(part.decoder, Json):
            return part.documents().values
        is_framed = bool(head_of(self._framed[part.indices[0]]))
        return [_of_json(body) if is_framed or _has_payload(body) else None for body in part.bodies]


def _of_json(body: bytes) -> Any:
    """Unlike a value, a key need not be an object."""
    try:
        key = msgspec.json.decode(body) if len(body) <= MOST_RECORD_BYTES else None
        return (
            read(connect.logical_of(key["schema"]), key["payload"])
            if key and is_connect_envelope(key)
            else key
        )
    except (ValueError, RecursionError):
        return None
