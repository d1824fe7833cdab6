"""How often state is written and shared, so that its traffic cannot outgrow the predictions'.

A snapshot is paid for with the bytes of the predictions since the last one, plus a small allowance per
second that keeps a slow stream moving. Small models never wait for it.
"""

from collections.abc import Sequence

from stream_gnb.kafka.clients.port import Outgoing

WRITE_ALLOWANCE = 500_000  # Bytes a second that one worker may write beyond its predictions.
SHARE_ALLOWANCE = 100_000  # Bytes a second that one worker may be made to read beyond them.
SHARE_INTERVAL_SECONDS = 0.05

# These keep a transaction well inside its time-out.
BATCH_BYTES = 8_000_000
MOST_HELD_RECORDS = 50_000
LONGEST_TRANSACTION_MS = 900_000  # The most that a broker allows by default.


def transaction_ms(outgoing: Sequence[Outgoing]) -> int:
    """Ample time to send these: 10,000 records or 10 MB a second."""
    records = sum(len(part.values) for part in outgoing)
    size = sum(sum(map(len, filter(None, part.values))) for part in outgoing)
    return min(records // 10 + size // 10_000, LONGEST_TRANSACTION_MS)


class Pace:
    def __init__(self, bytes_per_second: float, least_seconds: float = 0.0) -> None:
        self._bytes_per_second = bytes_per_second
        self._least_seconds = least_seconds
        self._earned = 0
        self._spent_at = float("-inf")

    def earn(self, size: int) -> None:
        self._earned += size

    def due_at(self, cost: int) -> float:
        return self._spent_at + max(self._least_seconds, (cost - self._earned) / self._bytes_per_second)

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
