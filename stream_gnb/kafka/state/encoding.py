"""A state entry as Kafka records: a header and a MessagePack body.

An entry that is too large for a message goes out in pieces, keyed NAME, NAME#1, NAME#2 and so on.
Every later release must still read formats 1 and 2.
"""

import struct
import zlib
from collections.abc import Callable
from typing import TypeVar, cast

import msgspec

from stream_gnb.kafka.clients.port import Outgoing, Partition
from stream_gnb.kafka.errors import Refusal
from stream_gnb.kafka.state import format_1
from stream_gnb.kafka.state.entries import Manifest, Progress, Snapshot
from stream_gnb.model import StreamingGNB
from stream_gnb.stream.feature_watch import FeatureWatch
from stream_gnb.stream.scorecard import LiveScorecard

FORMAT = 2
PIECE_BYTES = 500_000

_MAGIC = b"GNBK"
_HEADER = struct.Struct(">4sHQI")  # Magic, format, and the body's length and CRC-32.

T = TypeVar("T")


class StateConflict(Refusal):
    """The state is not whole, or does not fit the topics. A worker that froze may only think so."""


def encode(entry: Manifest | Snapshot | Progress | bytes) -> bytes:
    body = msgspec.msgpack.encode(entry)
    return _HEADER.pack(_MAGIC, FORMAT, len(body), zlib.crc32(body)) + body


def is_entry(data: bytes) -> bool:
    return len(data) >= _HEADER.size and data.startswith(_MAGIC)


def decode(name: str, data: bytes, kind: type[T]) -> T:
    if not is_entry(data):
        raise corrupt(name, "was not written by stream-gnb")
    _, version, length, checksum = _HEADER.unpack_from(data)
    if version > FORMAT:
        raise Refusal(
            f'The state entry "{name}" has format {version}, from a newer release. Upgrade stream-gnb.'
        )
    body = memoryview(data)[_HEADER.size :]
    if len(body) != length or zlib.crc32(body) != checksum:
        raise corrupt(name, "fails its checksum")
    try:
        if version == 1 and kind is Snapshot:
            return cast(T, msgspec.msgpack.decode(body, type=format_1.Snapshot).upgraded())
        return msgspec.msgpack.decode(body, type=kind)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise corrupt(name, "has the wrong shape") from error


def decode_model(name: str, data: bytes) -> StreamingGNB:
    return _decode_part(name, "a model", StreamingGNB.from_bytes, data)


def decode_scorecard(number: int, data: bytes) -> LiveScorecard:
    return _decode_part(f"snapshot/{number}", "a scorecard", LiveScorecard.from_bytes, data)


def decode_watch(number: int, data: bytes) -> FeatureWatch:
    return _decode_part(f"progress/{number}", "a feature watch", FeatureWatch.from_bytes, data)


def _decode_part(name: str, what: str, from_bytes: Callable[[bytes], T], data: bytes) -> T:
    try:
        return from_bytes(data)
    except ValueError as error:
        raise corrupt(name, f"holds {what} that cannot be read ({error})") from error


def corrupt(name: str, fault: str) -> StateConflict:
    return StateConflict(
        f'The state is corrupt: its entry "{name}" {fault}. '
        "Start a new group, with `warm_start` if you have an exported model."
    )


def piece_keys(name: str, size: int) -> list[bytes]:
    return [name.encode(), *(f"{name}#{index}".encode() for index in range(1, -(-size // PIECE_BYTES)))]


def pieces(name: str, data: bytes) -> dict[bytes, bytes | None]:
    """An encoded entry as records."""
    keys = piece_keys(name, len(data))
    return {key: data[index * PIECE_BYTES : (index + 1) * PIECE_BYTES] for index, key in enumerate(keys)}


def outgoing(partition: Partition, records: dict[bytes, bytes | None]) -> Outgoing:
    return Outgoing(*partition, list(records), list(records.values()))


class WholeEntries(dict[str, bytes]):
    """The last whole entry under each name, still encoded."""

    def __init__(self) -> None:
        super().__init__()
        self._partial: dict[str, list[bytes]] = {}

    def add(self, key: str, value: bytes | None) -> None:
        name, _, index = key.partition("#")
        if value is None:
            self.pop(name, None)
            return
        if not index:
            self._partial[name] = []
        elif name not in self._partial or index != str(len(self._partial[name])):
            return  # The rest of an older entry, whose first piece compaction has removed.
        found = self._partial[name]
        found.append(value)
        if sum(map(len, found)) >= _declared_size(found[0]):
            self[name] = b"".join(self._partial.pop(name))


def _declared_size(first_piece: bytes) -> int:
    if len(first_piece) != PIECE_BYTES or not first_piece.startswith(_MAGIC):
        return 0  # There is no more to come. If that is wrong, `decode` says so.
    return _HEADER.size + _HEADER.unpack_from(first_piece)[2]
