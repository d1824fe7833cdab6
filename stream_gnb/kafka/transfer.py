"""Plain records into and out of a topic, for feeding a worker and reading its results."""

from collections.abc import Collection, Iterable, Iterator

from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.clients.port import Outgoing, Partition
from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.kafka.topics import ensure_topic, partitions_of
from stream_gnb.kafka.waiting import Waiter

Record = tuple[bytes | None, bytes | None]


def publish(
    settings: KafkaSettings, topic: str, batches: Iterable[Iterable[Record]], *, partitions: int | None = None
) -> int:
    """Send batches of (key, value), and return how many records the broker acknowledged.

    A missing topic is created with `partitions`, or the cluster's default. Keys are hashed as Java does.
    """
    sent = 0
    with Clients(settings) as clients:
        ensure_topic(clients.admin, topic, partitions, Waiter(settings))
        producer = clients.producer(transactional=False)
        for batch in batches:
            if records := list(batch):
                keys, values = zip(*records, strict=True)
                producer.deliver([Outgoing(topic, None, keys, values)])
                sent += len(records)
    return sent


def read_topic(settings: KafkaSettings, topic: str) -> Iterator[Record]:
    """The committed (key, value) records, from the first to at least the last that is there now."""
    waiter = Waiter(settings)
    with Clients(settings) as clients:
        yield from records_in(clients, partitions_of(clients.admin, topic, waiter), waiter)


def records_in(clients: Clients, partitions: Collection[Partition], waiter: Waiter) -> Iterator[Record]:
    positions = waiter.offsets(clients.admin, partitions, "first")
    ends = waiter.offsets(clients.admin, partitions, "written")
    consumer = clients.consumer(in_group=False)
    consumer.read_from(positions)
    for fetched in waiter.read_until(consumer, positions, ends):
        yield from zip(fetched.keys, fetched.values, strict=True)
