"""What Ctrl-C does to a command."""

import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar

INTERRUPTED = 130  # The exit status, as a shell gives it.

T = TypeVar("T")


@contextmanager
def exiting_on_ctrl_c() -> Iterator[None]:
    """Exit with `INTERRUPTED`, whatever the code that was running makes of the KeyboardInterrupt.

    Within the import of a C extension it turns into an ImportError, and within a callback of numba's
    compiler Python drops it.
    """
    pressed = False

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    def press_again(dropped: Any) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, os.kill, [os.getpid(), signal.SIGINT]).start()
        else:
            hook(dropped)

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield  # Ctrl-C is somebody else's, or is ignored, as in a shell's background job.
        return
    hook, sys.unraisablehook = sys.unraisablehook, press_again
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except (KeyboardInterrupt, Exception):
        if pressed:
            sys.exit(INTERRUPTED)
        raise
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = hook


class Interruption:
    """Ends a loop on Ctrl-C or SIGTERM, but never in the middle of its body."""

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
