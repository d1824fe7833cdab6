"""Read the state topic: to its end for a restore, and then bit by bit to follow the other workers."""

import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from msgspec.structs import replace

from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.clients.port import Fetched, Outgoing, Partition
from stream_gnb.kafka.errors import Refusal
from stream_gnb.kafka.state.encoding import WholeEntries, decode, encode, outgoing, pieces
from stream_gnb.kafka.state.entries import COMMON_PARTITION, MANIFEST, Manifest, Progress, Snapshot, home
from stream_gnb.kafka.state.tails import Tails
from stream_gnb.kafka.waiting import Waiter

_KEY = re.compile(
    rb"(?:manifest|replayed|(?:shared|snapshot|progress)/\d{1,9}|journal/(?P<owner>\d{1,9})/\d{1,18})(?:#\d{1,9})?"
)


class Store:
    def __init__(self, clients: Clients, topic: str, partitions: int, waiter: Waiter) -> None:
        self.topic = topic
        self.partitions = partitions
        self._tails = Tails(clients, topic, waiter, self._add)
        self._forget(owned=())

    def load(self, owned: Collection[int], meanwhile: Callable[[], None]) -> None:
        """Read afresh the manifest, the shared snapshots, and all that belongs to the `owned` partitions."""
        self._forget(owned)
        if manifest := self.load_manifest(meanwhile):
            homes = {home(number, manifest.state_partitions) for number in owned}
            self._tails.read(homes, partial(self._lacking, manifest, owned), meanwhile)
        elif self._has_foreign_records:
            raise Refusal(f'"{self.topic}" holds records that are not our state. Name another `state_topic`.')

    def load_manifest(self, meanwhile: Callable[[], None] = lambda: None) -> Manifest | None:
        self._tails.read((), lambda: () if MANIFEST in self._entries else [COMMON_PARTITION], meanwhile)
        return self.manifest()

    def load_all_snapshots(self) -> None:
        """Add every partition's last snapshot, of which the shared copy may be behind."""
        manifest, everywhere = self.load_manifest(), range(self.partitions)
        if manifest and manifest.shards:
            self._tails.read(
                everywhere, partial(self._lacking, manifest, range(manifest.shards)), lambda: None
            )
        else:
            self._tails.read(everywhere, lambda: everywhere, lambda: None)

    def follow(self) -> None:
        """Take in what other workers have shared, without waiting."""
        self._tails.follow()

    def manifest(self) -> Manifest | None:
        return self._decoded(MANIFEST, Manifest)

    def manifest_records(self, wanted: Manifest) -> list[Outgoing]:
        return [outgoing(Partition(self.topic, COMMON_PARTITION), pieces(MANIFEST, encode(wanted)))]

    def snapshots(self) -> dict[int, Snapshot]:
        """The newest that has been read for each input partition, with the progress made since."""
        newest: dict[int, Snapshot] = {}
        for name in self._entries:
            if name.startswith(("shared/", "snapshot/")):
                number, snapshot = int(name.partition("/")[2]), self._decoded(name, Snapshot)
                if number not in newest or snapshot.progress.sequence > newest[number].progress.sequence:
                    newest[number] = snapshot
        return {number: self._brought_up_to_date(number, snapshot) for number, snapshot in newest.items()}

    def take_chunks(self, number: int) -> dict[int, bytes]:
        """An owned partition's journal, still encoded. The store keeps no copy."""
        journal = self._journals.pop(number)
        return {int(name.rpartition("/")[2]): data for name, data in journal.items()}

    def _brought_up_to_date(self, number: int, snapshot: Snapshot) -> Snapshot:
        progress, manifest = self._decoded(f"progress/{number}", Progress), self.manifest()
        if progress and progress.snapshot_sequence == snapshot.progress.sequence:
            snapshot = replace(snapshot, progress=progress)
        if manifest and snapshot.resets != manifest.resets:
            snapshot = Snapshot(
                progress=replace(snapshot.progress, watch=None), resets=manifest.resets, shard=None
            )
        return snapshot

    def _forget(self, owned: Collection[int]) -> None:
        self._entries = WholeEntries()
        self._journals = {number: WholeEntries() for number in owned}
        self._cache: dict[str, tuple[bytes, Any]] = {}
        self._tails.forget()
        self._has_foreign_records = False

    def _lacking(self, manifest: Manifest, numbers: Collection[int]) -> set[int]:
        """The state partitions that have yet to give all of `numbers`, or a shared copy of the others."""
        lacking = {home(n, manifest.state_partitions) for n in numbers if not self._has_all_of(n)}
        others = set(range(manifest.shards)) - set(numbers)
        if not manifest.shards or any(f"shared/{number}" not in self._entries for number in others):
            lacking.add(COMMON_PARTITION)
        return lacking

    def _has_all_of(self, number: int) -> bool:
        """Its snapshot and, if it is owned, its waiting rows."""
        snapshot, journal = self._decoded(f"snapshot/{number}", Snapshot), self._journals.get(number)
        if snapshot is None or journal is None:
            return snapshot is not None
        join = self._brought_up_to_date(number, snapshot).progress.join
        chunks = range(join.first_live_chunk, join.next_chunk) if join else ()
        return all(f"journal/{number}/{chunk}" in journal for chunk in chunks)

    def _add(self, fetched: Fetched) -> None:
        for key, value in zip(fetched.keys, fetched.values, strict=True):
            match = _KEY.fullmatch(key or b"")
            if match is None:
                self._has_foreign_records = True
            elif match["owner"] is None:
                self._entries.add(match[0].decode(), value)
            elif (journal := self._journals.get(int(match["owner"]))) is not None:
                journal.add(match[0].decode(), value)

    def _decoded(self, name: str, kind: type) -> Any:
        """The same object for as long as the entry does not change."""
        data = self._entries.get(name)
        if data is None:
            return None
        if name not in self._cache or self._cache[name][0] != data:
            self._cache[name] = data, decode(name, data, kind)
        return self._cache[name][1]
