"""What Ctrl-C does to a command that is not yet at work, or has no batch to finish."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_stack
from types import FrameType

INTERRUPTED = 130  # The exit status, as a shell gives it.

# LLVM calls back into Python from here, and crashes if the callback is broken off.
_FRAGILE_MODULE = "llvmlite.binding.executionengine"


@contextmanager
def exiting_on_ctrl_c() -> Iterator[None]:
    """Exit with `INTERRUPTED`, whatever the code that was running makes of the KeyboardInterrupt.

    Within the import of a C extension it turns into an ImportError, and numba sometimes drops it.
    """
    pressed = has_ended = False

    class Pressed(KeyboardInterrupt):
        def __del__(self) -> None:
            if not has_ended:  # So it was dropped on its way out.
                press_soon()

    def press_soon() -> None:
        threading.Timer(0.01, press).start()

    def press() -> None:
        if not has_ended:
            os.kill(os.getpid(), signal.SIGINT)

    def interrupt(_: int, frame: FrameType | None) -> None:
        nonlocal pressed
        pressed = True
        sys.unraisablehook = lambda _: None  # Or each half-made object prints a traceback as it goes.
        if all(caller.f_globals.get("__name__") != _FRAGILE_MODULE for caller, _ in walk_stack(frame)):
            raise Pressed
        press_soon()

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield  # Ctrl-C is somebody else's, or is ignored, as in a shell's background job.
        return
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except (KeyboardInterrupt, Exception):
        if pressed:
            sys.exit(INTERRUPTED)
        raise
    finally:
        has_ended = True
        signal.signal(signal.SIGINT, signal.default_int_handler)
