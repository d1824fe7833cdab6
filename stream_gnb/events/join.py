"""One partition's events that wait for their labels, and labels that came before their events.

Record time drives expiry. What changed since the last commit is handed out as chunks of a journal,
from which `restore` rebuilds the rest.
"""

import math
from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from stream_gnb.errors import StreamGNBError
from stream_gnb.events.journal import Journal, in_chunks
from stream_gnb.events.mapping import LateLabels
from stream_gnb.model import Label


class Waiting(msgspec.Struct, array_like=True, gc=False):
    """An event, or an early label. This is a stored format: add fields only at the end, with defaults."""

    id: str
    position: int
    time: float
    data: bytes  # An event's numbers as little-endian doubles, or a label's whole record.
    names: bytes = b""  # Of those numbers, as a MessagePack array.
    categories: tuple[Label | None, ...] = ()  # By the sorted names of the categorical features.
    weight: float = 1.0
    label: Label | None = None  # None in an event.
    prediction: Label | None = None
    key: bytes | None = None
    from_label_topic: bool = False
    since: float = 0.0  # The join's clock on arrival.
    number: int = 0  # In order of arrival.
    chunk: int = -1
    size: int = 0  # Roughly, in bytes.


class _Chunk(msgspec.Struct, array_like=True):
    added: list[Waiting]
    removed: list[int]


class LabelJoin:
    def __init__(self, settings: LateLabels) -> None:
        self.settings = settings
        self.clock = -math.inf
        self.earliest_deadline = -math.inf  # `expire` has nothing to do until the clock passes this.
        self._journal = Journal[Waiting]()
        self._most_bytes = settings.max_waiting_megabytes * 2**20
        self._rows: OrderedDict[int, Waiting] = OrderedDict()
        # All rows of one id are events or all are labels. Most ids have one row, and a deque is large.
        self._by_id: dict[str, Waiting | deque[Waiting]] = {}
        self._bytes = self._next_number = 0
        self._added: list[Waiting] = []
        self._removed: list[int] = []

    @classmethod
    def restore(
        cls, settings: LateLabels, first_live_chunk: int, chunks: Sequence[bytes], clock: float
    ) -> "LabelJoin":
        join = cls(settings)
        join.clock, join._journal = clock, Journal(first_live_chunk)
        live: dict[int, Waiting] = {}
        for data in chunks:
            try:
                chunk = msgspec.msgpack.decode(data, type=_Chunk)
            except (ValueError, RecursionError) as error:
                raise StreamGNBError(f"The stored rows that wait for labels are damaged: {error}.") from None
            join._journal.append(chunk.added)
            live.update((row.number, row) for row in chunk.added)
            for number in chunk.removed:
                live.pop(number, None)
            join._next_number = max([join._next_number, *(row.number + 1 for row in chunk.added)])
        shared: dict[bytes, bytes] = {}
        for row in map(live.__getitem__, sorted(live)):
            row.names = shared.setdefault(row.names, row.names)
            join._insert(row)
        return join

    @property
    def waiting(self) -> int:
        return len(self._rows)

    @property
    def first_live_chunk(self) -> int:
        return self._journal.first_live_chunk

    @property
    def next_chunk(self) -> int:
        return self._journal.next_chunk

    def expire(self) -> Iterator[Waiting]:
        """Remove the rows whose wait is over by the clock."""
        wait = self.settings.wait_seconds or 0.0
        while self._rows and (oldest := next(iter(self._rows.values()))).since + wait < self.clock:
            yield self._remove(oldest.id)
        self.earliest_deadline = (oldest.since if self._rows else self.clock) + wait

    def match(self, id: str, with_label: bool) -> Waiting | None:
        """Remove and return this id's oldest label, or its oldest event."""
        rows: Any = self._by_id.get(id)
        if rows is None or ((rows if type(rows) is Waiting else rows[0]).label is not None) != with_label:
            return None
        return self._remove(id)

    def add(self, row: Waiting) -> list[Waiting]:
        """Let a row wait. Remove and return the rows that it pushes past a cap."""
        row.since, row.number = self.clock, self._next_number
        row.size = len(row.data) + len(row.names) + len(row.id) + len(row.key or b"") + 80
        if row.categories:
            row.size += len(msgspec.msgpack.encode(row.categories))
        self._next_number += 1
        self._insert(row)
        self._added.append(row)
        evicted = []
        while len(self._rows) > self.settings.max_waiting or self._bytes > self._most_bytes:
            evicted.append(self._remove(next(iter(self._rows.values())).id))
        return evicted

    def take_changes(self) -> list[bytes]:
        """The journal's new chunks, which are numbered on from `next_chunk`."""
        added = [row for row in self._added if row.number in self._rows]
        removed, self._added, self._removed = self._removed, [], []
        added += self._journal.trim(self._rows, self._bytes, sum(row.size for row in added))
        if not added and (not removed or self.first_live_chunk == self.next_chunk):
            return []
        chunks = [_Chunk(rows, []) for rows in in_chunks(added)]
        chunks[0].removed = removed
        for chunk in chunks:
            self._journal.append(chunk.added)
        return list(map(msgspec.msgpack.encode, chunks))

    def _insert(self, row: Waiting) -> None:
        self._rows[row.number] = row
        self._bytes += row.size
        others = self._by_id.setdefault(row.id, row)
        if others is row:
            return
        if isinstance(others, deque):
            others.append(row)
        else:
            self._by_id[row.id] = deque([others, row])

    def _remove(self, id: str) -> Waiting:
        row = self._by_id.pop(id)
        if isinstance(row, deque):
            rows, row = row, row.popleft()
            if rows:
                self._by_id[id] = rows
        del self._rows[row.number]
        self._bytes -= row.size
        if row.chunk >= 0:
            self._removed.append(row.number)
        return row
