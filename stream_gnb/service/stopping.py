"""Turn SIGTERM and Ctrl-C into a request to finish the batch. Light to import, so that it can go first."""

import signal
from typing import Self

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopRequest:
    """Inside the block, a stop signal only sets `made`: a handler that took a lock could deadlock."""

    def __init__(self) -> None:
        self.made = False

    def __enter__(self) -> Self:
        self._before = {number: signal.signal(number, self.make) for number in STOP_SIGNALS}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def make(self, *signal_arguments: object) -> None:
        self.made = True
