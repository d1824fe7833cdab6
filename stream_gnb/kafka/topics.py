"""Find, check and create a group's topics."""

from collections.abc import Collection, Mapping

from stream_gnb.kafka.clients.port import Admin, Bound, Partition, Topic
from stream_gnb.kafka.errors import Refusal
from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.kafka.waiting import Waiter

# A restore reads all that compaction has not yet removed, so keep that short.
STATE_TOPIC_CONFIG = {
    "cleanup.policy": "compact",
    "segment.bytes": str(16 * 2**20),
    "segment.ms": "300000",
    "min.cleanable.dirty.ratio": "0.1",
    # Commit markers stay for this long too. The default of a day would keep millions.
    "delete.retention.ms": "60000",
    # An entry must not vanish under a reader that stops short of its successor.
    "min.compaction.lag.ms": "60000",
}


def prepare_topics(admin: Admin, settings: KafkaSettings, waiter: Waiter) -> dict[str, Topic]:
    """All of the group's topics by name. Those that it writes are created if they are missing."""
    topics = {name: existing_topic(admin, name, waiter) for name in input_topics(settings)}
    partitions = topics[settings.input_topic].partitions
    if settings.label_topic and topics[settings.label_topic].partitions != partitions:
        raise Refusal(
            f'"{settings.input_topic}" has {partitions} partitions but "{settings.label_topic}" has '
            f"{topics[settings.label_topic].partitions}, so labels would miss their events. "
            "Give both the same number, and key both by id."
        )
    for name in (settings.output_topic, settings.dead_letter_topic_name):
        topics[name] = ensure_topic(admin, name, partitions, {}, waiter)
    state = settings.state_topic_name
    topics[state] = ensure_topic(admin, state, partitions + 1, STATE_TOPIC_CONFIG, waiter)
    policy = waiter.retry(f'the configuration of "{state}"', lambda: admin.cleanup_policy(state))
    if policy != "compact":
        raise Refusal(
            f'The state topic "{state}" has cleanup.policy={policy}, so retention would delete the model. '
            "Set cleanup.policy=compact on it, or name another state_topic."
        )
    return topics


def input_topics(settings: KafkaSettings) -> list[str]:
    return [settings.input_topic, *filter(None, [settings.label_topic])]


def start_offsets(
    admin: Admin, settings: KafkaSettings, partitions: Collection[Partition], waiter: Waiter
) -> dict[Partition, int]:
    """Where `start_from` points now. A partition with nothing as late as its time starts at its end."""

    def offsets(bound: Bound | int) -> dict[Partition, int]:
        return waiter.retry("the input's offsets", lambda: admin.offsets(partitions, bound))

    # The ends are asked for first, so that a record which comes between the two questions is not skipped.
    ends = offsets("first" if settings.start_from == "earliest" else "stable")
    time_ms = settings.start_time_ms()
    by_time = {} if time_ms is None else offsets(time_ms)
    return ends | {partition: offset for partition, offset in by_time.items() if offset >= 0}


def existing_topic(admin: Admin, name: str, waiter: Waiter) -> Topic:
    topic = find_topic(admin, name, waiter)
    if topic is None:
        raise Refusal(f'The topic "{name}" does not exist. Check its name, or create it.')
    return topic


def ensure_topic(
    admin: Admin, name: str, partitions: int | None, config: Mapping[str, str], waiter: Waiter
) -> Topic:
    what = f'the topic "{name}" to be created'
    attempts = waiter.attempts(what)
    while (topic := find_topic(admin, name, waiter)) is None:
        next(attempts)
        waiter.retry(what, lambda: admin.create(name, partitions, config))
    return topic


def find_topic(admin: Admin, name: str, waiter: Waiter) -> Topic | None:
    return waiter.retry(f'the metadata of "{name}"', lambda: admin.describe([name])).get(name)
