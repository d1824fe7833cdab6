"""Bound a poll by its bytes. The clients count only records, or bytes while they are still compressed."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

POLL_BYTES = 16 * 2**20
# What one fetch may bring, unless a single batch is larger. zstd can shrink events a thousand times, and
# librdkafka unpacks a whole fetch at once.
FETCH_BYTES = 2**18

FIRST_SLICE = 64
_LARGEST_SLICE = 2_000  # So that records which suddenly grow overshoot by little.


def take_up_to(
    most_records: int, take: Callable[[int], list[T]], size_of: Callable[[list[T]], int]
) -> list[T]:
    """Call `take(count)` until it runs short, or there are `most_records`, or about POLL_BYTES."""
    records: list[T] = []
    size, count = 0, min(FIRST_SLICE, most_records)
    while count > 0:
        taken = take(count)
        records += taken
        if len(taken) < count:
            break
        size += size_of(taken)
        fitting = (POLL_BYTES - size) * len(records) // max(1, size)
        count = min(fitting, most_records - len(records), _LARGEST_SLICE)
    return records
