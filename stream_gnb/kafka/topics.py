"""Find, check and create a group's topics."""

import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial

from stream_gnb.kafka.clients.port import Admin, Partition, Topic
from stream_gnb.kafka.cluster_size import check_cluster_size
from stream_gnb.kafka.errors import ClientError, Refusal
from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.kafka.waiting import Waiter

log = logging.getLogger(__name__)

COMPACTED = {"cleanup.policy": "compact"}
# These keep the state topic short. Hosted clusters refuse some, so each key gets the first value allowed.
STATE_TOPIC_TUNING = {
    "segment.bytes": (16 * 2**20, 50 * 2**20),
    "segment.ms": (300_000, 600_000, 14_400_000),
    "min.cleanable.dirty.ratio": (0.1,),
    # An entry should not vanish under a reader that stops short of its successor.
    "min.compaction.lag.ms": (60_000,),
}

# Kafka's default. A replica that is away for longer may never see the marker that ends a transaction,
# and once it leads again, that transaction blocks every restore.
_MARKER_RETENTION_MS = 86_400_000
_MARKER_RETENTION_OF_FIRST_RELEASE_MS = 60_000


def prepare_topics(admin: Admin, settings: KafkaSettings, waiter: Waiter) -> dict[str, Topic]:
    """All of the group's topics by name. Those that it writes are created if they are missing."""
    if not waiter.seen_topics:
        check_cluster_size(admin)
    topics = {name: existing_topic(admin, name, waiter) for name in input_topics(settings)}
    partitions = topics[settings.input_topic].partitions
    if settings.label_topic and topics[settings.label_topic].partitions != partitions:
        raise Refusal(
            f'"{settings.input_topic}" has {partitions} partitions but "{settings.label_topic}" has '
            f"{topics[settings.label_topic].partitions}, so labels would miss their events. "
            "Give both the same number, and key both by id."
        )
    for name in (settings.output_topic, settings.dead_letter_topic_name):
        topics[name] = ensure_topic(admin, name, partitions, waiter)
    state = settings.state_topic_name
    topics[state] = ensure_topic(admin, state, partitions + 1, waiter, compacted=True)
    _check_state_topic(admin, state, waiter)
    return topics


def input_topics(settings: KafkaSettings) -> list[str]:
    return [settings.input_topic, *filter(None, [settings.label_topic])]


def start_offsets(
    admin: Admin, settings: KafkaSettings, partitions: Collection[Partition], waiter: Waiter
) -> dict[Partition, int]:
    """Where `start_from` points now. A partition with nothing as late as its time starts at its end."""
    # The ends are asked for first, so that a record which comes between the two questions is not skipped.
    ends = waiter.offsets(admin, partitions, "first" if settings.start_from == "earliest" else "stable")
    time_ms = settings.start_time_ms()
    by_time = {} if time_ms is None else waiter.offsets(admin, partitions, time_ms)
    return ends | {partition: offset for partition, offset in by_time.items() if offset >= 0}


def find_topic(admin: Admin, name: str, waiter: Waiter) -> Topic | None:
    topic = waiter.retry(f'the metadata of "{name}"', lambda: admin.describe([name])).get(name)
    if topic:
        waiter.seen_topics.add(name)
    return topic


def existing_topic(admin: Admin, name: str, waiter: Waiter) -> Topic:
    topic = find_topic(admin, name, waiter)
    if topic:
        return topic
    if name in waiter.seen_topics:
        raise _gone(name)
    raise Refusal(f'The topic "{name}" does not exist. Check its name, or create it.')


def partitions_of(admin: Admin, name: str, waiter: Waiter) -> list[Partition]:
    return [Partition(name, number) for number in range(existing_topic(admin, name, waiter).partitions)]


def ensure_topic(
    admin: Admin, name: str, partitions: int | None, waiter: Waiter, *, compacted: bool = False
) -> Topic:
    what = f'the topic "{name}" to be created'

    def create(config: Mapping[str, str], dry_run: bool = False) -> None:
        waiter.retry(what, partial(admin.create, name, partitions, config, dry_run))

    attempts = waiter.attempts(what)
    while (topic := find_topic(admin, name, waiter)) is None:
        next(attempts)
        try:
            create(_allowed_state_config(partial(create, dry_run=True)) if compacted else {})
        except Refusal as refusal:
            if name in waiter.seen_topics:
                raise _gone(name) from refusal
            raise
    return topic


def _gone(name: str) -> ClientError:
    return ClientError(f'the topic "{name}" is gone: a broker is restarting, or it was deleted')


def _allowed_state_config(validate: Callable[[Mapping[str, str]], None]) -> dict[str, str]:
    config = dict(COMPACTED)
    for key, values in STATE_TOPIC_TUNING.items():
        for value in map(str, values):
            with suppress(Refusal):
                validate(config | {key: value})
                config[key] = value
                break
    return config


def _check_state_topic(admin: Admin, name: str, waiter: Waiter) -> None:
    config = waiter.retry(f'the configuration of "{name}"', lambda: admin.config("topic", name))
    if config["cleanup.policy"] != "compact":
        raise Refusal(
            f'The state topic "{name}" has cleanup.policy={config["cleanup.policy"]}, so retention would '
            "delete the model. Set cleanup.policy=compact on it, or name another `state_topic`."
        )
    key = "delete.retention.ms"
    retention_ms = int(config.get(key, _MARKER_RETENTION_MS))
    if retention_ms == _MARKER_RETENTION_OF_FIRST_RELEASE_MS:  # Any other value is somebody's choice.
        with suppress(Refusal, ClientError):
            admin.set_config(name, key, str(_MARKER_RETENTION_MS))
            log.info('Raised %s on "%s" to a day, which is Kafka\'s default.', key, name)
            return
    if retention_ms < _MARKER_RETENTION_MS:
        log.warning(
            '"%s" has %s=%d. A broker that is away for longer can block every restore. Set it to %d.',
            *(name, key, retention_ms, _MARKER_RETENTION_MS),
        )
