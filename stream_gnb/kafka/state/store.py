"""Read the state topic: to its end for a restore, and then bit by bit to follow the other workers."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from msgspec.structs import replace

from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.clients.port import Fetched, Outgoing, Partition
from stream_gnb.kafka.errors import Refusal
from stream_gnb.kafka.state.encoding import WholeEntries, decode, encode, outgoing, pieces
from stream_gnb.kafka.state.entries import COMMON_PARTITION, MANIFEST, Manifest, Progress, Snapshot, home
from stream_gnb.kafka.waiting import Waiter

_KEY = re.compile(
    rb"(?:manifest|replayed|(?:shared|snapshot|progress)/\d{1,9}|journal/(?P<owner>\d{1,9})/\d{1,18})(?:#\d{1,9})?"
)


class Store:
    def __init__(self, clients: Clients, topic: str, partitions: int, waiter: Waiter) -> None:
        self.topic = topic
        self.partitions = partitions
        self._admin = clients.admin
        self._consumer = clients.consumer(in_group=False)
        self._waiter = waiter
        self._common = Partition(topic, COMMON_PARTITION)
        self._forget(owned=())

    def load(self, owned: Collection[int], meanwhile: Callable[[], None]) -> None:
        """Read afresh the manifest, the shared snapshots, and all that belongs to the `owned` partitions."""
        self._forget(owned)
        self._read_to_end([COMMON_PARTITION], meanwhile)
        if manifest := self.manifest():
            self._read_to_end({home(number, manifest.state_partitions) for number in owned}, meanwhile)
        elif self._has_foreign_records:
            raise Refusal(f'"{self.topic}" holds records that are not our state. Name another `state_topic`.')

    def load_manifest(self) -> Manifest | None:
        self._read_to_end([COMMON_PARTITION])
        return self.manifest()

    def load_all_snapshots(self) -> None:
        """Add every partition's last snapshot, of which the shared copy may be behind."""
        self._read_to_end(range(self.partitions))

    def follow(self) -> None:
        """Take in what other workers have shared, without waiting."""
        for fetched in self._consumer.poll(10_000, 0):
            self._positions[fetched.partition] = fetched.position
            self._add(fetched)

    def manifest(self) -> Manifest | None:
        return self._decoded(MANIFEST, Manifest)

    def manifest_records(self, wanted: Manifest) -> list[Outgoing]:
        """What must be written for this to be the manifest."""
        if wanted == self.manifest():
            return []
        return [outgoing(self._common, pieces(MANIFEST, encode(wanted)))]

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
        self._positions: dict[Partition, int] = {}
        self._has_foreign_records = False

    def _read_to_end(self, numbers: Iterable[int], meanwhile: Callable[[], None] = lambda: None) -> None:
        partitions = {Partition(self.topic, number) for number in numbers} | {self._common}
        what = f'the offsets of "{self.topic}"'
        # Not the stable end: a zombie's open transaction can hold that below a newer, committed snapshot.
        ends = self._waiter.retry(what, lambda: self._admin.offsets(partitions, "written"))
        self._positions = (
            self._waiter.retry(what, lambda: self._admin.offsets(partitions, "first")) | self._positions
        )
        self._consumer.read_from({partition: self._positions[partition] for partition in partitions})
        for fetched in self._waiter.read_until(self._consumer, self._positions, ends):
            self._add(fetched)
            meanwhile()
        if len(partitions) > 1:
            self._consumer.read_from({self._common: self._positions[self._common]})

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
        if name not in self._cache or self._cache[name][0] is not data:
            self._cache[name] = data, decode(name, data, kind)
        return self._cache[name][1]
