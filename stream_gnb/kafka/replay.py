"""Send a group's dead letters back to the partitions that they came from, each one once.

A transaction holds some letters' records and the new place in the dead-letter topic. That place is kept in
the state topic, where it cannot expire as a consumer group's offsets would. All runs share a transactional
id, so a new run ends whatever an earlier one left open, and fences it if it is still alive.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.clients.port import Headers, Outgoing, Partition, Topic
from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.kafka.state import read_state
from stream_gnb.kafka.state.entries import COMMON_PARTITION
from stream_gnb.kafka.topics import existing_topic, find_topic, partitions_of
from stream_gnb.kafka.transfer import records_in
from stream_gnb.kafka.waiting import Waiter

_PLACE_KEY = b"replayed"

_Places = dict[str, dict[int, int]]  # By a dead-letter topic's id and partition: the next letter's offset.
_Record = tuple[bytes | None, bytes, Headers]


class Replayed(NamedTuple):
    sent: Counter[str]  # By topic.
    skipped: Counter[str]  # By why.


class _Source(msgspec.Struct):
    topic: str
    partition: int


class _Letter(msgspec.Struct):
    source: _Source
    value: str | None = None
    value_base64: bytes | None = None
    headers_base64: dict[str, bytes] = {}
    truncated_from_bytes: int | None = None
    key_dropped: bool = False


class _Skip(Exception):
    """Why a letter cannot go back."""


def replay(settings: KafkaSettings) -> Replayed:
    """Only the letters that are there now, so a record that is rejected again waits for the next run."""
    manifest, waiter = read_state(settings).manifest, Waiter(settings)
    topic = settings.dead_letter_topic or manifest.dead_letter_topic or settings.dead_letter_topic_name
    common = Partition(settings.state_topic_name, COMMON_PARTITION)
    result = Replayed(Counter(), Counter())
    with Clients(replace(settings, group_id=manifest.group)) as clients:
        admin, find = clients.admin, cache(partial(find_topic, clients.admin, waiter=waiter))
        producer = clients.producer(transactional=True, name="replay")
        producer.begin()  # Only after this has fenced any earlier run is the stored place the last word.
        places = _stored_places(clients, common, waiter)
        topic_id, partitions = existing_topic(admin, topic, waiter).id, partitions_of(admin, topic, waiter)
        place = places.setdefault(topic_id, {})
        firsts, ends = (waiter.offsets(admin, partitions, bound) for bound in ("first", "stable"))
        positions = {
            p: max(firsts[p], place.get(p.number, 0), manifest.start(topic_id, p.number) or 0)
            for p in partitions
        }
        consumer = clients.consumer(in_group=False)
        consumer.read_from(positions)
        for fetched in waiter.read_until(consumer, positions, ends):
            if count := bisect_left(fetched.offsets, ends[fetched.partition]):
                letters = zip(fetched.keys[:count], fetched.values, strict=False)
                producer.deliver(_records_of(letters, find, result))
                place[fetched.partition.number] = fetched.offsets[count - 1] + 1
                producer.deliver([Outgoing(*common, [_PLACE_KEY], [msgspec.json.encode(places)])])
                producer.commit()
                producer.begin()
    return result


def _stored_places(clients: Clients, common: Partition, waiter: Waiter) -> _Places:
    stored = b"{}"
    for key, value in records_in(clients, [common], waiter):
        if key == _PLACE_KEY and value:
            stored = value
    return msgspec.json.decode(stored, type=_Places)


def _records_of(
    letters: Iterator[tuple[bytes | None, bytes | None]],
    find: Callable[[str], Topic | None],
    result: Replayed,
) -> list[Outgoing]:
    """They are counted in `result`."""
    by_source: dict[Partition, list[_Record]] = defaultdict(list)
    for key, data in letters:
        try:
            source, record = _open(key, data, find)
        except _Skip as why:
            result.skipped[str(why)] += 1
        else:
            by_source[source].append(record)
            result.sent[source.topic] += 1
    return [Outgoing(*source, *zip(*records, strict=True)) for source, records in by_source.items()]


def _open(
    key: bytes | None, data: bytes | None, find: Callable[[str], Topic | None]
) -> tuple[Partition, _Record]:
    try:
        letter = msgspec.json.decode(data or b"", type=_Letter)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise _Skip("it is not a dead letter") from None
    if letter.truncated_from_bytes or letter.key_dropped:
        raise _Skip("the record was too large to keep whole")
    value = letter.value_base64 if letter.value is None else letter.value.encode()
    if value is None:
        raise _Skip("it holds no record")
    source = Partition(letter.source.topic, letter.source.partition)
    topic = find(source.topic)
    if topic is None or not 0 <= source.number < topic.partitions:
        raise _Skip("the partition that it came from is gone")
    return source, (key, value, list(letter.headers_base64.items()))
