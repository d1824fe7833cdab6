"""How far a group is behind, seen from outside it."""

from functools import partial
from typing import NamedTuple

from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.clients.port import Partition
from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.kafka.state import GroupState
from stream_gnb.kafka.topics import existing_topic
from stream_gnb.kafka.waiting import Waiter


class Activity(NamedTuple):
    workers: int
    lag: dict[str, int]  # By topic: the offsets that are not yet processed.


def read_activity(settings: KafkaSettings, state: GroupState) -> Activity:
    manifest, waiter, lag = state.manifest, Waiter(settings), {}
    progress = {number: snapshot.progress for number, snapshot in state.snapshots.items()}
    # A group of format 1 has not stored the names of its topics.
    source = manifest if manifest.input_topic else settings
    cursors = {
        source.input_topic: {number: part.events for number, part in progress.items()},
        source.label_topic: {number: part.labels for number, part in progress.items() if part.labels},
    }
    with Clients(settings) as clients:
        admin = clients.admin
        for name in filter(None, cursors):
            topic = existing_topic(admin, name, waiter)
            partitions = [Partition(name, number) for number in range(topic.partitions)]
            firsts = waiter.retry("the broker", partial(admin.offsets, partitions, "first"))
            ends = waiter.retry("the broker", partial(admin.offsets, partitions, "stable"))
            lag[name] = 0
            for partition in partitions:
                cursor = cursors[name].get(partition.number)
                is_read = cursor and cursor.topic_id == topic.id
                done = cursor.next if cursor and is_read else manifest.start(topic.id, partition.number) or 0
                lag[name] += max(0, ends[partition] - max(done, firsts[partition]))
        return Activity(waiter.retry("the broker", lambda: admin.members(manifest.group)), lag)
