"""Keys that are framed, or in Connect's envelope. One that cannot be decoded stays the bytes that it is."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from stream_gnb.formats import connect
from stream_gnb.formats.decoder import BinaryDecoder, Json
from stream_gnb.formats.envelopes import is_connect_envelope
from stream_gnb.formats.json_records import MOST_RECORD_BYTES
from stream_gnb.formats.logical import read
from stream_gnb.formats.schemas import Part, Schemas


def decoded_keys(
    keys: Sequence[bytes | None], framed: Sequence[bytes | None], schemas: Schemas, open_envelopes: bool
) -> Sequence[Any] | None:
    """None if none needs decoding. `framed` are the keys with the heads from their headers."""
    has_heads = min(filter(None, framed), default=b"\2") < b"\2"
    has_envelopes = (
        open_envelopes and max(filter(None, keys), default=b"") >= b"{" and any(map(_may_be_envelope, keys))
    )
    return _DecodedKeys(keys, list(schemas.parts(framed))) if has_heads or has_envelopes else None


def _may_be_envelope(key: bytes | None) -> bool:
    return key is not None and b'"payload"' in key


class _DecodedKeys(Sequence[Any]):
    """Most streams never look at their keys, so decoding waits for first use. It needs no registry."""

    def __init__(self, keys: Sequence[bytes | None], parts: list[Part]) -> None:
        self._keys, self._parts = keys, parts

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: Any) -> Any:
        return self._values[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    @cached_property
    def _values(self) -> list[Any]:
        values: list[Any] = list(self._keys)
        for indices, bodies, decoder in self._parts:
            if isinstance(decoder, BinaryDecoder):
                found = decoder.documents(bodies).values
            elif isinstance(decoder, Json):
                found = [
                    _of_json(body) if body is not self._keys[index] or _may_be_envelope(body) else None
                    for index, body in zip(indices, bodies, strict=True)
                ]
            else:
                continue
            for index, value in zip(indices, found, strict=True):
                if value is not None:
                    values[index] = value
        return values


def _of_json(body: bytes) -> Any:
    with suppress(ValueError, RecursionError):
        if len(body) <= MOST_RECORD_BYTES:
            key = msgspec.json.decode(body)
            return (
                read(connect.logical_of(key["schema"]), key["payload"]) if is_connect_envelope(key) else key
            )
    return None
