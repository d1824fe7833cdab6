"""Turn SIGTERM and Ctrl-C into a request to finish the batch. Light to import, so that it can go first."""

import signal
from collections.abc import Iterable, Iterator
from typing import Literal, Self, TypeVar

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

T = TypeVar("T")


class StopRequest:
    """Inside the block, a stop signal only sets `made`: a handler that took a lock could deadlock."""

    def __init__(self) -> None:
        self.made = False
        self._loop: Literal["waiting", "working"] | None = None

    def __enter__(self) -> Self:
        self._before = {number: signal.signal(number, self.make) for number in STOP_SIGNALS}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def make(self, *signal_arguments: object) -> None:
        repeated, self.made = self.made, True
        if self._loop == "waiting":
            raise _StopWaiting
        if self._loop == "working" and repeated:  # Stuck, perhaps on an output that nobody reads.
            raise KeyboardInterrupt

    def until_made(self, items: Iterable[T]) -> Iterator[T]:
        """A loop over these is never stopped inside its body. A wait for an item, as on a quiet pipe, is."""
        iterator = iter(items)
        while not self.made:
            try:
                self._loop = "waiting"
                item = next(iterator)
            except (StopIteration, _StopWaiting):
                return
            finally:
                self._loop = "working"
            yield item


class _StopWaiting(BaseException):
    pass
