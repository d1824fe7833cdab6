"""Confluent's framing: a head that names a schema, and then the body.

The head is a 0 and a 4-byte id, or a 1 and a 16-byte GUID. For Protobuf the indexes of a message follow it.
A serializer puts both before the body, or else in a header of the record.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from uuid import UUID

VALUE_HEADER = "__value_schema_id"
KEY_HEADER = "__key_schema_id"
SCHEMA_HEADERS = (VALUE_HEADER, KEY_HEADER)

_HEAD_BYTES = {b"\0": 5, b"\1": 17}
_VARINT = re.compile(rb"[\x80-\xff]{0,4}[\0-\x7f]")


def head_for(id: int) -> bytes:
    return b"\0" + id.to_bytes(4)


def head_of(value: bytes | None) -> bytes:
    """It is empty if the record is not framed."""
    if not value or len(value) < (size := _HEAD_BYTES.get(value[:1], 0)):
        return b""
    return value[:size]


def schema_id(head: bytes) -> int | UUID:
    return UUID(bytes=head[1:]) if head[0] else int.from_bytes(head[1:])


def message_head_of(body: bytes) -> bytes:
    """A count and that many indexes, all as zigzag varints. It is empty if they are damaged."""
    if not body or body[0] >= 0x80 or body[0] % 2:
        return b""
    end = 1
    for _ in range(body[0] // 2):
        if not (varint := _VARINT.match(body, end)):
            return b""
        end = varint.end()
    return body[:end]


def message_indexes(head: bytes) -> list[int]:
    """A count of 0 stands for the first message. A damaged head gives an index that no message has."""
    numbers = [
        sum((byte & 0x7F) << 7 * place for place, byte in enumerate(varint))
        for varint in _VARINT.findall(head)
    ]
    return ([(number >> 1) ^ -(number & 1) for number in numbers[1:]] or [0]) if head else [-1]


def with_heads(
    values: Sequence[bytes | None], headers: Sequence[bytes | None] | None
) -> Sequence[bytes | None]:
    """Move each head that is in a header to the front of its record."""
    if headers is None or not any(headers):
        return values
    pairs = zip(headers, values, strict=True)
    return [head + value if head and value is not None else value for head, value in pairs]


def split_heads(
    values: Sequence[Any], find_head: Callable[[Any], bytes]
) -> Iterator[tuple[bytes, Sequence[int], Sequence[Any]]]:
    """Each head, the indices of the records that have it, and the rest of each of them."""
    if values and (head := find_head(values[0])) and _all_start_with(values, head):
        size = len(head)
        yield head, range(len(values)), [value[size:] for value in values]
        return
    groups = defaultdict[bytes, list[int]](list)
    for index, head in enumerate(map(find_head, values)):
        groups[head].append(index)
    for head, indices in groups.items():
        size = len(head)
        yield head, indices, [values[index][size:] if size else values[index] for index in indices]


def _all_start_with(values: Sequence[Any], start: bytes) -> bool:
    """What sorts between two values with the same start has that start too, and comparing is quick."""
    try:
        return min(values).startswith(start) and max(values).startswith(start)
    except TypeError:  # A tombstone.
        return False
