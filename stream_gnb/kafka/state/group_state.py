"""A whole group's state, for the commands that stand outside the group."""

from typing import NamedTuple

from msgspec.structs import replace

from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.clients.port import Outgoing, Partition
from stream_gnb.kafka.errors import Refusal
from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.kafka.state.encoding import (
    corrupt,
    decode_model,
    decode_scorecard,
    decode_watch,
    encode,
    outgoing,
    pieces,
)
from stream_gnb.kafka.state.entries import COMMON_PARTITION, MANIFEST, Manifest, Snapshot
from stream_gnb.kafka.state.store import Store
from stream_gnb.kafka.topics import find_topic
from stream_gnb.kafka.waiting import Waiter
from stream_gnb.model import StreamingGNB
from stream_gnb.plan import Plan
from stream_gnb.stream.feature_watch import FeatureWatch
from stream_gnb.stream.scorecard import LiveScorecard
from stream_gnb.stream.shards import group_model


class NoState(Refusal):
    """No worker of this group has run."""


class GroupState(NamedTuple):
    topic: str
    manifest: Manifest
    snapshots: dict[int, Snapshot]  # By input partition.

    @property
    def has_accepted(self) -> bool:
        return any(snapshot.progress.counts.accepted for snapshot in self.snapshots.values())

    def model(self) -> StreamingGNB:
        shards = (
            decode_model(f"snapshot/{number}", snapshot.shard)
            for number, snapshot in sorted(self.snapshots.items())
            if snapshot.shard
        )
        model = group_model(decode_model(MANIFEST, self.manifest.base), shards)
        if self.manifest.plan:
            model.metadata.pop("plan", None)  # A warm start's, which the group's has grown from.
            self.manifest.plan.store_in(model)
        return model

    def scorecards(self) -> list[LiveScorecard]:
        return [
            decode_scorecard(n, found.scorecard) for n, found in self.snapshots.items() if found.scorecard
        ]

    def watches(self) -> list[FeatureWatch]:
        return [
            decode_watch(n, found.progress.watch)
            for n, found in self.snapshots.items()
            if found.progress.watch
        ]

    def reset_records(self, base: StreamingGNB, plan: Plan | None) -> Outgoing:
        """What makes `base` the group's whole model. Offsets, counts and waiting rows stay as they are.

        It is one entry, so it takes effect whole or not at all.
        """
        manifest = replace(self.manifest, base=base.to_bytes(), plan=plan, resets=self.manifest.resets + 1)
        return outgoing(Partition(self.topic, COMMON_PARTITION), pieces(MANIFEST, encode(manifest)))


def read_state(settings: KafkaSettings) -> GroupState:
    """All that a running or stopped group had committed when this was called."""
    name = settings.state_topic_name
    waiter = Waiter(settings)
    no_state = NoState(
        f'There is no model in "{name}". Check `group_id` and `state_topic`, and that a worker has run.'
    )
    with Clients(settings) as clients:
        topic = find_topic(clients.admin, name, waiter)
        if topic is None:
            raise no_state
        store = Store(clients, name, topic.partitions, waiter)
        store.load_all_snapshots()
    manifest = store.manifest()
    if manifest is None:
        raise corrupt(MANIFEST, "is missing") if store.snapshots() else no_state
    return GroupState(name, manifest, store.snapshots())
