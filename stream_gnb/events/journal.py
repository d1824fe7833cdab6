"""Which chunks of a join's journal a restore needs, kept within a multiple of what still waits.

Trimming below the oldest waiting row is not enough: one event whose label never comes would keep every
chunk for the whole wait. So when most of the journal is dead, its oldest live rows are written again.
"""

from array import array
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Generic, Protocol, TypeVar

CHUNK_BYTES = 500_000
CHUNK_COST = 2_000  # Reading one more Kafka record takes about as long as this many bytes of rows.
SLACK_BYTES = 4_000_000


class Stored(Protocol):
    number: int
    chunk: int
    size: int


Row = TypeVar("Row", bound=Stored)


class Journal(Generic[Row]):
    def __init__(self, first_live_chunk: int = 0) -> None:
        self.first_live_chunk = first_live_chunk
        self._chunks: deque[tuple[Sequence[int], int]] = deque()  # Each one's row numbers, and its cost.
        self._cost = 0

    @property
    def next_chunk(self) -> int:
        return self.first_live_chunk + len(self._chunks)

    def append(self, rows: Sequence[Row]) -> None:
        """Note that the next chunk holds these rows."""
        cost, chunk = CHUNK_COST, self.next_chunk
        for row in rows:
            row.chunk = chunk
            cost += row.size
        self._chunks.append((array("q", [row.number for row in rows]), cost))
        self._cost += cost

    def trim(self, live: Mapping[int, Row], live_bytes: int, new_bytes: int) -> list[Row]:
        """Drop chunks from the start, faster than new ones come. Gives the live rows that were in them."""
        is_wasteful = self._cost > 2 * live_bytes + SLACK_BYTES
        budget, moved = SLACK_BYTES + 2 * new_bytes, list[Row]()
        while self._chunks and budget > 0:
            numbers, cost = self._chunks[0]
            if is_wasteful:
                moved += (live[number] for number in numbers if number in live)
            elif any(map(live.__contains__, reversed(numbers))):
                break
            self._chunks.popleft()
            self.first_live_chunk += 1
            self._cost -= cost
            budget -= cost
        return moved


def in_chunks(rows: Sequence[Row]) -> list[list[Row]]:
    """At least one."""
    chunks, size = [list[Row]()], 0
    for row in rows:
        if size > CHUNK_BYTES:
            chunks.append([])
            size = 0
        chunks[-1].append(row)
        size += row.size
    return chunks
