"""A join's waiting rows as numbered chunks of bytes, each with the rows that began and ceased to wait.

A restore reads the chunks from `first_live_chunk` on. Dropping only those before the oldest waiting row is
not enough: one event whose label never comes would keep every chunk for the whole wait. So when much of the
journal is dead, its oldest live rows are written again.
"""

from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import lz4.frame
import msgspec

from stream_gnb.errors import StreamGNBError
from stream_gnb.model import Feature, Label
from stream_gnb.stream.waiting import EarlyLabel, Row, WaitingEvent, WaitingRows, bytes_of

# These count bytes as rows take them in memory, which is more than they take in a chunk.
CHUNK_BYTES = 500_000
CHUNK_COST = 4_000  # Reading one more Kafka record takes about as long as this many bytes of rows.
SLACK_BYTES = 8_000_000
MOST_WASTE = 1.5  # The journal is kept within this many times what waits, plus the slack.

_LZ4_MAGIC = b"\x04\x22\x4d\x18"


class _Chunk(msgspec.Struct):
    """It is stored as MessagePack in an LZ4 frame, which takes out the names that all rows repeat."""

    added: list[Row]
    removed: list[int]  # The rows' numbers.


class Journal:
    def __init__(self, first_live_chunk: int = 0) -> None:
        self.first_live_chunk = first_live_chunk
        self.next_number = 0  # For the next row that waits.
        self._first_unwritten_number = 0
        self._chunks: deque[tuple[Sequence[int], int]] = deque()  # Each one's row numbers, and its cost.
        self._cost = 0

    @property
    def next_chunk(self) -> int:
        return self.first_live_chunk + len(self._chunks)

    def read(self, chunks: Iterable[bytes], format_1_categories: Sequence[Feature]) -> WaitingRows:
        """The rows that wait after these chunks. Only one chunk is held at a time."""
        live: dict[int, Row] = {}
        for data in chunks:
            chunk = _decode(data, format_1_categories)
            for number in chunk.removed:
                live.pop(number, None)
            live.update((row.number, row) for row in chunk.added)
            self._note(chunk.added)
            self.next_number = max([self.next_number, *(row.number + 1 for row in chunk.added)])
        self._first_unwritten_number = self.next_number
        rows = list(live.values())
        live.clear()
        return WaitingRows.of(rows)

    def take_changes(self, waiting: WaitingRows) -> list[bytes]:
        """The new chunks, which are numbered on from what `next_chunk` was."""
        first_new, self._first_unwritten_number = self._first_unwritten_number, self.next_number
        added = list(filter(None, map(waiting.by_number.get, range(first_new, self.next_number))))
        removed, waiting.removed = [number for number in waiting.removed if number < first_new], []
        added += self._trim(waiting, sum(map(bytes_of, added)))
        if not added and not (removed and self._chunks):
            return []
        chunks = [_Chunk(rows, []) for rows in _in_chunks(added)]
        chunks[0].removed = removed
        for chunk in chunks:
            self._note(chunk.added)
        return [lz4.frame.compress(msgspec.msgpack.encode(chunk)) for chunk in chunks]

    def _note(self, rows: Sequence[Row]) -> None:
        cost = CHUNK_COST + sum(map(bytes_of, rows))
        self._chunks.append((array("q", [row.number for row in rows]), cost))
        self._cost += cost

    def _trim(self, waiting: WaitingRows, new_bytes: int) -> list[Row]:
        """Drop chunks from the start, faster than new ones come. Gives the live rows that were in them."""
        live, is_wasteful = waiting.by_number, self._cost > MOST_WASTE * waiting.bytes + SLACK_BYTES
        budget, moved = SLACK_BYTES + 3 * new_bytes, list[Row]()
        while self._chunks and budget > 0:
            numbers, cost = self._chunks[0]
            if any(map(live.__contains__, reversed(numbers))):
                if not is_wasteful:
                    break
                moved += filter(None, map(live.get, numbers))
                budget -= cost
            else:
                budget -= CHUNK_COST
            self._chunks.popleft()
            self.first_live_chunk += 1
            self._cost -= cost
        return moved


def _in_chunks(rows: Sequence[Row]) -> Iterator[list[Row]]:
    """At least one."""
    chunk, size = list[Row](), 0
    for row in rows:
        if size > CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
        chunk.append(row)
        size += bytes_of(row)
    yield chunk


def _decode(data: bytes, format_1_categories: Sequence[Feature]) -> _Chunk:
    try:
        if data.startswith(_LZ4_MAGIC):
            chunk = msgspec.msgpack.decode(lz4.frame.decompress(data), type=_Chunk)
        else:
            added, removed = msgspec.msgpack.decode(data, type=tuple[list[_Format1Row], list[int]])
            chunk = _Chunk([row.converted(format_1_categories) for row in added], removed)
    except (ValueError, RuntimeError) as error:
        raise StreamGNBError(f"The stored rows that wait for labels are damaged: {error}.") from None
    share = {b"": b""}.setdefault
    for row in chunk.added:
        if type(row) is WaitingEvent:
            row.names, row.classes = share(row.names, row.names), share(row.classes, row.classes)
            row.category_names = share(row.category_names, row.category_names)
    return chunk


class _Format1Row(msgspec.Struct, array_like=True, gc=False):
    id: str
    position: int
    time: float
    data: bytes  # An event's numbers, or a label's whole record.
    names: bytes
    categories: tuple[Label | None, ...]  # By the sorted names of the model's categorical features.
    weight: float
    label: Label | None  # None in an event.
    prediction: Label | None
    key: bytes | None
    from_label_topic: bool
    since: float
    number: int

    def converted(self, category_names: Sequence[Feature]) -> Row:
        head = self.id, self.since, len(self.data), self.number
        if self.label is not None:
            return EarlyLabel(*head, self.label, self.position, self.key, self.data, self.from_label_topic)
        event = WaitingEvent(*head, self.names, self.data, prediction=self.prediction)
        event.weight = None if self.weight == 1 else self.weight
        event.time = None if self.time == self.since else self.time
        if self.categories:
            event.category_names = msgspec.msgpack.encode(category_names)
            event.categories = msgspec.msgpack.encode(self.categories)
            event.size += len(event.categories)
        return event
