"""Any of a group's topics as lines of JSON: events in any format, predictions, dead letters and state."""

import json
import logging
from collections.abc import Callable, Generator, Iterator
from typing import Any

import msgspec

from stream_gnb.errors import Fault, quoted
from stream_gnb.formats.reader import RecordReader
from stream_gnb.formats.records import Records
from stream_gnb.formats.registry_settings import RegistrySettings
from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.clients.port import Fetched
from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.kafka.state.summaries import Summaries
from stream_gnb.kafka.topics import partitions_of
from stream_gnb.kafka.waiting import Waiter

log = logging.getLogger(__name__)


def tail(
    settings: KafkaSettings,
    topic: str,
    registry: RegistrySettings | None = None,
    *,
    from_start: bool = False,
    follow: bool = True,
    with_keys: bool = False,
    reword: Callable[[str], str] = str,
) -> Generator[str, None, None]:
    """A line for each committed record. It joins no group."""
    reader, state = RecordReader(registry), Summaries()
    for fetched in _read(settings, topic, reader.headers, from_start, follow):
        records = Records(fetched.values, fetched.offsets, fetched.keys, headers=fetched.headers)
        read = zip(reader.documents(records), reader.keys(records), strict=True)
        for index, (document, key) in enumerate(read):
            raw_key, raw = fetched.keys[index], fetched.values[index]
            if state.owns(raw_key, raw):
                if (document := state.add(raw_key, raw)) is None:
                    continue
            elif isinstance(document, Fault):
                document = {"unreadable": reword(document.reason)} | _as_text("value", raw)
            if with_keys:
                place = {"partition": fetched.partition.number, "offset": fetched.offsets[index]}
                document = place | _as_text("key", key) | {"value": document}
            yield _line(document)


def _read(
    settings: KafkaSettings, topic: str, headers: tuple[str, ...], from_start: bool, follow: bool
) -> Iterator[Fetched]:
    waiter = Waiter(settings)
    with Clients(settings) as clients:
        partitions = partitions_of(clients.admin, topic, waiter)
        ends = waiter.offsets(clients.admin, partitions, "stable")
        positions = waiter.offsets(clients.admin, partitions, "first") if from_start else dict(ends)
        consumer = clients.consumer(in_group=False, headers=headers)
        consumer.read_from(positions)
        yield from waiter.read_until(consumer, positions, ends)
        if follow:
            log.info("Waiting for new records in %s. Ctrl-C stops.", quoted(topic))
        while follow:
            yield from consumer.poll(1_000, 0.2)


def _as_text(name: str, value: Any) -> dict[str, Any]:
    try:
        return {name: value.decode() if isinstance(value, bytes) else value}
    except UnicodeDecodeError:
        return {f"{name}_base64": value}


def _line(document: Any) -> str:
    """JSON lets through some characters that a terminal obeys, so those are escaped too."""
    line = msgspec.json.format(msgspec.json.encode(document), indent=0).decode()
    return (
        line if line.isprintable() else "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in line)
    )
