"""End a loop on Ctrl-C or SIGTERM, but never in the middle of its body."""

import signal
from collections.abc import Iterable, Iterator
from typing import Self, TypeVar

T = TypeVar("T")


class Interruption:
    def __init__(self) -> None:
        self.happened = False
        self._waiting = False

    def __enter__(self) -> Self:
        self._handlers = {
            number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)
        }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def between(self, items: Iterable[T]) -> Iterator[T]:
        """The items, until a signal comes. Waiting for one, as on a quiet pipe, ends at once."""
        iterator = iter(items)
        while not self.happened:
            try:
                self._waiting = True
                item = next(iterator)
            except (StopIteration, _Interrupted):
                return
            finally:
                self._waiting = False
            yield item

    def _handle(self, *_: object) -> None:
        repeated, self.happened = self.happened, True
        if self._waiting:
            raise _Interrupted
        if repeated:  # The body is stuck, perhaps on an output that nobody reads.
            raise KeyboardInterrupt


class _Interrupted(BaseException):
    pass
