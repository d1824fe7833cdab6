"""Read the state topic's partitions from only as far back as it takes.

Kafka keeps the marker of every commit for a day, which makes millions between the few live entries. But
workers write each entry again every few minutes, so a short tail nearly always has them all. Where it does
not, a longer one is read, up to the whole partition.
"""

from collections.abc import Callable, Collection, Mapping

from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.clients.port import Fetched, Partition
from stream_gnb.kafka.state.entries import COMMON_PARTITION
from stream_gnb.kafka.waiting import Waiter

FIRST_TAIL = 1_000  # offsets
_GROWTH = 4


class Tails:
    def __init__(self, clients: Clients, topic: str, waiter: Waiter, add: Callable[[Fetched], None]) -> None:
        """A record may be given to `add` again, but then so is all that came after it."""
        self._admin, self._consumer = clients.admin, clients.consumer(in_group=False)
        self._waiter, self._add = waiter, add
        self._common = Partition(topic, COMMON_PARTITION)
        self.forget()

    def forget(self) -> None:
        self._starts: dict[Partition, int] = {}
        self._positions: dict[Partition, int] = {}

    def read(
        self, numbers: Collection[int], lacking: Callable[[], Collection[int]], meanwhile: Callable[[], None]
    ) -> None:
        """Read these partitions to their ends, and from further back those that are `lacking` an entry."""
        partitions = {self._common._replace(number=number) for number in numbers} | {self._common}
        firsts = self._waiter.offsets(self._admin, partitions, "first")
        # Not the stable end: a zombie's open transaction can hold that below a newer, committed snapshot.
        ends = self._waiter.offsets(self._admin, partitions, "written")
        lengths = dict.fromkeys(partitions - self._starts.keys(), FIRST_TAIL)
        while True:
            for partition, length in lengths.items():
                self._starts[partition] = max(ends[partition] - length, firsts[partition])
                self._positions[partition] = self._starts[partition]
            self._read_to(ends, meanwhile)
            cut = [partition for partition in partitions if self._starts[partition] > firsts[partition]]
            too_short = lacking() if cut else ()
            lengths = {p: _GROWTH * (ends[p] - self._starts[p]) for p in cut if p.number in too_short}
            if not lengths:
                break
        if len(partitions) > 1:
            self._consumer.read_from({self._common: self._positions[self._common]})

    def follow(self) -> None:
        """Take in what has come to the common partition, without waiting."""
        for fetched in self._consumer.poll(10_000, 0):
            self._positions[fetched.partition] = fetched.position
            self._add(fetched)

    def _read_to(self, ends: Mapping[Partition, int], meanwhile: Callable[[], None]) -> None:
        self._consumer.read_from({partition: self._positions[partition] for partition in ends})
        for fetched in self._waiter.read_until(self._consumer, self._positions, ends):
            self._add(fetched)
            meanwhile()
