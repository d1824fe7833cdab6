"""The group's one model as a worker has it: the base, its own shards, and its peers' as last shared."""

from collections.abc import Collection, Mapping
from functools import cached_property

from stream_gnb.kafka.state.encoding import decode_model
from stream_gnb.kafka.state.entries import MANIFEST, Manifest, Snapshot
from stream_gnb.model import StreamingGNB
from stream_gnb.stream.feature_watch import FeatureWatch
from stream_gnb.stream.shards import group_model


class MergedModel:
    def __init__(self, manifest: Manifest, snapshots: Mapping[int, Snapshot], owned: Collection[int]) -> None:
        self.base = decode_model(MANIFEST, manifest.base)
        self.owned = owned
        self._stored: dict[int, bytes] = {}
        self._merged: StreamingGNB | None = None
        self._is_stale = False
        self.shards = {number: StreamingGNB.from_settings(self.base.settings) for number in owned}
        self._take_in(snapshots)

    @property
    def current(self) -> StreamingGNB:
        """A task teaches this and its own shard alike, so only a peer's news calls for a new merge."""
        if self._merged is None or self._is_stale:
            shards = (self.shards[number] for number in sorted(self.shards))
            self._merged, self._is_stale = group_model(self.base, shards, previous=self._merged), False
        return self._merged

    @cached_property
    def first_watch(self) -> bytes:
        """The feature watch of a partition that has none yet. Its past is what the group has learned."""
        return FeatureWatch(self.current).to_bytes()

    def follow(self, snapshots: Mapping[int, Snapshot]) -> None:
        self._take_in({number: found for number, found in snapshots.items() if number not in self.owned})

    def _take_in(self, snapshots: Mapping[int, Snapshot]) -> None:
        for number, snapshot in snapshots.items():
            if snapshot.shard and snapshot.shard != self._stored.get(number):
                self.shards[number] = decode_model(f"snapshot/{number}", snapshot.shard)
                self._stored[number], self._is_stale = snapshot.shard, True
