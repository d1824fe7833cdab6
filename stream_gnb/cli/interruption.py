"""What Ctrl-C does to a command that is not yet at work, or has no batch to finish."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

INTERRUPTED = 130  # The exit status, as a shell gives it.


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
