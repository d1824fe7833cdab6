"""All that the worker asks of a Kafka client.

Rules for an implementation:
- Every call returns or raises within seconds.
- It raises `Refusal` when permission or a setting is at fault, and `ClientError` for anything else.
- A consumer reads committed records only, never commits, and never moves its own position.
- Records travel as columns, so that the worker runs no Python per record.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

CALL_TIMEOUT_SECONDS = 5.0
ABORT_TIMEOUT_SECONDS = 2.0
SEND_TIMEOUT_SECONDS = 30.0  # Outside a transaction, which has a time-out of its own.
MESSAGE_LIMIT = 1024 * 1024  # A broker's default; larger records are refused there.

# The first offset still kept, the end of what is committed, and the end of what is written.
Bound = Literal["first", "stable", "written"]
Resource = Literal["topic", "broker"]
Headers = list[tuple[str, bytes]]


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f'"{self.topic}" partition {self.number}'


class Topic(NamedTuple):
    id: str
    partitions: int


class Fetched(NamedTuple):
    """Consecutive records of one partition. There are none when only the position moved."""

    partition: Partition
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    offsets: Sequence[int]
    timestamps_ms: Sequence[int]
    position: int  # Past any transaction markers that follow the last record.
    # A column for each header that the consumer was made to read. Of a repeated header the last counts.
    headers: Mapping[str, Sequence[bytes | None]] = {}


class Outgoing(NamedTuple):
    topic: str
    partition: int | None  # None: by Java's hash of the key.
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: Sequence[Headers] | None = None  # One list for each record.


@dataclass(frozen=True, eq=False)
class Assignment:
    """One generation's partitions, and the membership with which the broker fences a stale owner."""

    partitions: frozenset[Partition]
    membership: object


def header_columns(
    names: Collection[str], records: Iterable[Headers | None]
) -> dict[str, list[bytes | None]]:
    """For `Fetched.headers`. `records` is not read unless a header is wanted."""
    by_name = [dict(headers or ()) for headers in records] if names else []
    return {name: [headers.get(name) for headers in by_name] for name in names}


class Admin(Protocol):
    def describe(self, names: Collection[str]) -> dict[str, Topic]:
        """The topics that exist."""

    def create(self, name: str, partitions: int | None, config: Mapping[str, str], dry_run: bool) -> None:
        """Create a topic with the cluster's replication, unless somebody else just did."""

    def config(self, resource: Resource, name: str) -> dict[str, str]:
        """Every setting of a topic, or of the broker with that id."""

    def set_config(self, topic: str, key: str, value: str) -> None: ...

    def broker_ids(self) -> list[str]: ...

    def offsets(self, partitions: Collection[Partition], bound: Bound | int) -> dict[Partition, int]:
        """A number is a time in milliseconds. It gives the first record stamped then or later, or -1."""

    def members(self, group_id: str) -> int:
        """How many consumers are in the group. A killed one counts until its session has timed out."""

    def close(self) -> None: ...


class Consumer(Protocol):
    # None while the group rebalances. It changes only inside `poll`.
    assignment: Assignment | None

    def subscribe(self, topics: Sequence[str]) -> None:
        """Join the group. An assigned partition yields nothing until `read_from` names it."""

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """The group's offsets, where it has any. Fails while a transaction has one pending."""

    def read_from(self, offsets: Mapping[Partition, int]) -> None: ...

    def poll(self, max_records: int, timeout_seconds: float) -> list[Fetched]:
        """Return as soon as there is any record."""

    def pause(self, partition: Partition) -> None: ...

    def resume(self, partition: Partition) -> None: ...

    def close(self) -> None: ...


class Producer(Protocol):
    """After any error, only `close` may be called."""

    def begin(self) -> None: ...

    def deliver(self, outgoing: Sequence[Outgoing]) -> None:
        """Return once the broker has acknowledged every record."""

    def advance(self, offsets: Mapping[Partition, int], assignment: Assignment) -> None:
        """Add the group's offsets to the transaction. Fails if `assignment` is stale."""

    def commit(self) -> None: ...

    def close(self) -> None:
        """Try to abort an open transaction, so that readers need not wait for its time-out."""
