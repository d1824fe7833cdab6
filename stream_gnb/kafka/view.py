"""The group's one model: the base, plus every partition's shard."""

from collections.abc import Iterable, Mapping

from stream_gnb.kafka.state import MANIFEST, Manifest, Snapshot, decode_model
from stream_gnb.model import StreamingGNB


class View:
    def __init__(self, manifest: Manifest) -> None:
        self._base = decode_model(MANIFEST, manifest.base)
        self._peers: dict[int, tuple[bytes, StreamingGNB]] = {}

    def update(self, snapshots: Mapping[int, Snapshot]) -> bool:
        """Take in other workers' snapshots. Returns whether any had learned something new."""
        changed = False
        for number, snapshot in snapshots.items():
            # A shard that never accepted a record is empty, and may date from other settings.
            if snapshot.accepted and (number not in self._peers or self._peers[number][0] != snapshot.shard):
                self._peers[number] = snapshot.shard, decode_model(f"snapshot/{number}", snapshot.shard)
                changed = True
        return changed

    def merged(self, own: Iterable[StreamingGNB] = ()) -> StreamingGNB:
        return self._base.merge(*own, *(shard for _, shard in self._peers.values()))
