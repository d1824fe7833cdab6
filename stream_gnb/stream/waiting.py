"""The rows that wait in a label join, by id and in the order in which their waits end."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable
from operator import attrgetter

import msgspec

from stream_gnb.model import Label

# What a row takes in memory beside its id and its `size`: its objects, and its entries in the indexes.
ROW_OVERHEAD_BYTES = 420


class _Row(msgspec.Struct, gc=False, omit_defaults=True):
    """These are a stored format: a new field needs a default."""

    id: str
    since: float  # When its wait began.
    size: int  # The bytes that it does not share with other rows.
    number: int  # In order of arrival.


class WaitingEvent(_Row, tag="event"):
    """`packing` makes and reads the bytes: lists are MessagePack, and numbers are little-endian doubles."""

    names: bytes
    values: bytes
    category_names: bytes = b""
    categories: bytes = b""
    weight: float | None = None  # If it is not 1.
    time: float | None = None  # For a half-life, if it is not `since`.
    is_insert: bool = False  # Of a row in a table.
    prediction: Label | None = None  # As it was published,
    classes: bytes = b""  # and so are these
    probabilities: bytes = b""  # and theirs.


class EarlyLabel(_Row, tag="label"):
    """A label that came before its event, with all that its dead letter would need."""

    label: Label
    position: int
    key: bytes | None = None
    value: bytes | None = None
    from_label_topic: bool = False
    headers: dict[str, bytes] | None = None


class Finished(_Row, tag="finished"):
    """A table's row that has had its label. It is remembered, as change events are often sent again."""


Row = WaitingEvent | EarlyLabel | Finished


class WaitingRows:
    """An id has at most one row."""

    def __init__(self) -> None:
        self.by_id: dict[str, Row] = {}
        self.by_number: dict[int, Row] = {}
        self.count = 0  # Of events and labels.
        self.bytes = 0
        self.removed: list[int] = []  # The numbers of the rows removed, until the journal takes them.
        # The queue, sorted by `since`, from `_head` on. A removed row's entry stays until it is passed.
        self._sinces, self._numbers, self._head = array("d"), array("q"), 0

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "WaitingRows":
        """Of rows in any order. Format 1 could hold an id more than once, and then the first stays."""
        waiting, ordered = cls(), sorted(rows, key=attrgetter("number"))
        ordered.sort(key=attrgetter("since"))
        for row in ordered:
            if row.id in waiting.by_id:
                waiting.removed.append(row.number)
            else:
                waiting.add(row)
        return waiting

    def add(self, row: Row) -> None:
        self.by_id[row.id] = self.by_number[row.number] = row
        self.count += type(row) is not Finished
        self.bytes += bytes_of(row)
        sinces = self._sinces
        if sinces and row.since < sinces[-1]:
            place = bisect_right(sinces, row.since, self._head)
            sinces.insert(place, row.since)
            self._numbers.insert(place, row.number)
        else:
            sinces.append(row.since)
            self._numbers.append(row.number)

    def remove(self, row: Row) -> None:
        del self.by_id[row.id], self.by_number[row.number]
        self.count -= type(row) is not Finished
        self.bytes -= bytes_of(row)
        self.removed.append(row.number)

    def oldest(self) -> Row | None:
        while self._head < len(self._numbers):
            if row := self.by_number.get(self._numbers[self._head]):
                return row
            self._head += 1
        return None

    def tidy(self) -> None:
        """Drop the queue's entries for removed rows, once they are most of it."""
        if len(self._numbers) > 2 * len(self.by_number) + 1000:
            rows = list(filter(None, map(self.by_number.get, self._numbers[self._head :])))
            self._sinces = array("d", map(attrgetter("since"), rows))
            self._numbers, self._head = array("q", map(attrgetter("number"), rows)), 0


def bytes_of(row: Row) -> int:
    return ROW_OVERHEAD_BYTES + len(row.id) + row.size
