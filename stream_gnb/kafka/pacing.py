"""How often state is written and shared, so that its traffic cannot outgrow the predictions'.

An entry is paid for with the bytes of the predictions since the last one, plus a small allowance per
second that keeps a slow stream moving. Small models never wait for it.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate

from stream_gnb.kafka.clients.port import Outgoing

WRITE_ALLOWANCE = 1_000_000  # Bytes a second beyond the predictions, which a worker's partitions share.
LONGEST_WAIT_SECONDS = 0.2  # Rather than wait longer for its share, a partition gets a whole allowance.
SHARE_ALLOWANCE = 500_000  # Bytes a second that one worker may be made to read beyond the predictions.
SHARE_INTERVAL_SECONDS = 0.05

# These keep a transaction well inside its time-out.
BATCH_BYTES = 8_000_000
MOST_HELD_RECORDS = 50_000
LONGEST_TRANSACTION_MS = 900_000  # The most that a broker allows by default.

# In a backlog, a partition gathers a batch of up to this size. All of them together hold a few polls.
GATHERED_BYTES = 1_500_000
GATHERED_POLLS = 8


def left_to_gather(held: Mapping[int, int], polled: int) -> set[int]:
    """Of the partitions that could gather more than they hold, those that do so after `polled` records came.

    A poll brings a little of many partitions, and each batch has a fixed cost of about 500 records.
    """
    emptiest_first = sorted(held, key=held.__getitem__)
    totals = accumulate(held[number] for number in emptiest_first)
    return {n for n, total in zip(emptiest_first, totals, strict=True) if total < GATHERED_POLLS * polled}


def transaction_ms(outgoing: Sequence[Outgoing]) -> int:
    """Ample time to send these: 10,000 records or 10 MB a second."""
    records = sum(len(part.values) for part in outgoing)
    size = sum(sum(map(len, filter(None, part.values))) for part in outgoing)
    return min(records // 10 + size // 10_000, LONGEST_TRANSACTION_MS)


def write_seconds(size: int, siblings: int) -> float:
    """How long a partition waits for `size` unpaid bytes, on a worker that has `siblings` of them."""
    longest = max(LONGEST_WAIT_SECONDS, size / WRITE_ALLOWANCE)
    return min(size * siblings / WRITE_ALLOWANCE, longest)


def share_seconds(size: int) -> float:
    return max(SHARE_INTERVAL_SECONDS, size / SHARE_ALLOWANCE)


class Pace:
    def __init__(self, seconds_for: Callable[[int], float]) -> None:
        self.cost = 0  # In bytes. The next entry is taken to be as large as the last.
        self._seconds_for = seconds_for
        self._earned = 0
        self._spent_at = float("-inf")

    def earn(self, size: int) -> None:
        self._earned += size

    @property
    def due_at(self) -> float:
        return self._spent_at + self._seconds_for(max(0, self.cost - self._earned))

    def spend(self, now: float) -> None:
        self._earned, self._spent_at = 0, now


class PollSize:
    """Records per poll. It starts small, so a batch that was too large to commit is not simply repeated."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.records = min(500, most)

    def observe(self, records: int, output_bytes: int) -> None:
        fitting = BATCH_BYTES * records // max(1, output_bytes)
        self.records = max(1, min(self._most, fitting, max(self.records, 2 * records)))
