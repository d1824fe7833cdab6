"""The state records of one partition's commits, and how soon each may be written."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import takewhile

from stream_gnb.kafka import pacing
from stream_gnb.kafka.clients.port import Outgoing, Partition
from stream_gnb.kafka.state.encoding import encode, outgoing, piece_keys, pieces
from stream_gnb.kafka.state.entries import COMMON_PARTITION, Progress, Snapshot


class StateWriter:
    def __init__(
        self, home: Partition, number: int, chunks: Mapping[int, bytes], siblings: int, partitions: int
    ) -> None:
        """`chunks` is the journal as it stands. The worker owns `siblings` of the input's `partitions`."""
        self._home, self._number, self._partitions = home, number, partitions
        self._chunk_sizes = {chunk: len(data) for chunk, data in sorted(chunks.items())}
        self._unshared: bytes | None = None
        self.snapshots = pacing.Pace(partial(pacing.write_seconds, siblings=siblings))
        self.progress = pacing.Pace(partial(pacing.write_seconds, siblings=siblings))
        self.sharing = pacing.Pace(pacing.share_seconds)

    def earn(self, output_size: int) -> None:
        for pace in (self.snapshots, self.progress, self.sharing):
            pace.earn(output_size)

    @property
    def share_due_at(self) -> float:
        return math.inf if self._unshared is None else self.sharing.due_at

    def records(
        self, entry: Snapshot | Progress, new_chunks: Iterable[tuple[int, bytes]], now: float
    ) -> list[Outgoing]:
        """In an order that leaves whole state after any prefix, in case the commit lands early."""
        records: dict[bytes, bytes | None] = {}
        for chunk, content in new_chunks:
            data = encode(content)
            records |= pieces(f"journal/{self._number}/{chunk}", data)
            self._chunk_sizes[chunk] = len(data)
        data = encode(entry)
        if isinstance(entry, Snapshot):
            name, join, pace, self._unshared = "snapshot", entry.progress.join, self.snapshots, data
            # Every worker reads a shared copy, and there are at most as many at work as partitions.
            self.sharing.cost = len(data) * self._partitions
        else:
            name, join, pace = "progress", entry.join, self.progress
        pace.cost = len(data)
        pace.spend(now)
        records |= pieces(f"{name}/{self._number}", data)
        records |= self._tombstones(join.first_live_chunk if join else math.inf)
        return [outgoing(self._home, records), *self._shared_copy(now)]

    def _tombstones(self, first_live_chunk: float) -> dict[bytes, None]:
        dead = list(takewhile(lambda chunk: chunk < first_live_chunk, self._chunk_sizes))
        sizes = {f"journal/{self._number}/{chunk}": self._chunk_sizes.pop(chunk) for chunk in dead}
        return {key: None for name, size in sizes.items() for key in piece_keys(name, size)}

    def _shared_copy(self, now: float) -> list[Outgoing]:
        if self._unshared is None or now < self.share_due_at:
            return []
        records, self._unshared = pieces(f"shared/{self._number}", self._unshared), None
        self.sharing.spend(now)
        return [outgoing(Partition(self._home.topic, COMMON_PARTITION), records)]
