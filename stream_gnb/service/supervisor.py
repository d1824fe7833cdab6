"""Run one worker in this process, or several in child processes. Kafka's group does all the coordinating.

A child that is killed or crashes is restarted. One that raises our own error has already retried whatever
was worth retrying, so it takes the command down. A child stops when the parent says so, or when their
pipe closes because the parent was killed.
"""

import gc
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from stream_gnb.errors import StreamGNBError
from stream_gnb.service.endpoint import metrics_endpoint
from stream_gnb.service.logs import logging_to_stderr
from stream_gnb.service.metrics import Monitor, Status
from stream_gnb.service.settings import MonitoringSettings
from stream_gnb.service.stopping import STOP_SIGNALS, StopRequest

STOP_SECONDS = 25.0  # under the 30 s that Kubernetes allows
MOST_DEATHS = 5
DEATH_MEMORY_SECONDS = 300.0
_TURN_SECONDS = 0.1

log = logging.getLogger(__name__)


class Stoppable(Protocol):
    def run(self) -> object: ...
    def stop(self) -> None: ...


# Called with `monitor=`. It must pickle, as `functools.partial(Worker, ...)` does.
MakeWorker = Callable[..., Stoppable]
Reword = Callable[[str], str]


class WorkerFailed(StreamGNBError):
    """A child process refused to go on, or kept dying."""


class _Ending(NamedTuple):
    idle: bool = False
    error: str | None = None


def run_workers(
    make_worker: MakeWorker,
    count: int,
    monitoring: MonitoringSettings,
    stop: StopRequest,
    reword: Reword = str,
) -> None:
    """Return when every worker has stopped on request or gone idle. Children log through `reword`."""
    if count == 1:
        monitor = Monitor(monitoring)
        with metrics_endpoint(monitoring, lambda: [monitor.status]):
            _work(make_worker, monitor, lambda: stop.made)
        return
    children = [_Child(number, make_worker, monitoring, reword) for number in range(1, count + 1)]
    with metrics_endpoint(monitoring, lambda: [child.status for child in children]):
        try:
            while not stop.made and not all(child.finished for child in children):
                for child in children:
                    child.keep_running()
                time.sleep(_TURN_SECONDS)
        finally:
            failures = _stop_all(children)
    if failures:
        raise WorkerFailed(failures[0])


def _work(make_worker: MakeWorker, monitor: Monitor, must_stop: Callable[[], bool]) -> None:
    """Run a worker on this thread, while another thread asks `must_stop` and enforces the deadline."""
    worker = make_worker(monitor=monitor)
    ended = threading.Event()

    def watch() -> None:
        while not must_stop():
            if ended.wait(_TURN_SECONDS):
                return
        worker.stop()
        log.info("Stopping after this batch.")
        if not ended.wait(STOP_SECONDS):
            log.error("The batch did not finish within %.0f s. The next start will redo it.", STOP_SECONDS)
            os._exit(1)

    watcher = threading.Thread(target=watch, name="stop-watcher", daemon=True)
    watcher.start()
    tune_garbage_collector()
    try:
        worker.run()
    finally:
        ended.set()
        watcher.join()


def _child_main(
    number: int, make_worker: MakeWorker, monitoring: MonitoringSettings, reword: Reword, parent: Connection
) -> None:
    """Send the parent each Status, and last of all why the work ended."""
    monitor = Monitor(monitoring)

    def tell(message: Status | _Ending) -> None:
        with suppress(OSError):
            parent.send(message)

    def must_stop() -> bool:
        tell(monitor.status)
        if parent.poll():  # either the word to stop, or the end of the pipe
            stop.make()
        return stop.made

    with StopRequest() as stop, logging_to_stderr(monitoring, number, reword):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        try:
            _work(make_worker, monitor, must_stop)
        except StreamGNBError as error:
            tell(_Ending(error=str(error)))
        except Exception:
            log.exception("Crashed.")
            raise SystemExit(1) from None
        else:
            tell(monitor.status)
            tell(_Ending(idle=not stop.made))


class _Child:
    """One of the N places for a worker, through all its restarts."""

    def __init__(
        self, number: int, make_worker: MakeWorker, monitoring: MonitoringSettings, reword: Reword
    ) -> None:
        self._number = number
        self._arguments = (number, make_worker, monitoring, reword)
        self._process: multiprocessing.process.BaseProcess | None = None
        self._start_at = 0.0
        self._deaths: list[float] = []
        self._ending: _Ending | None = None
        self.status = Status(progressed_at=time.monotonic())
        self.finished = False

    def keep_running(self) -> None:
        now = time.monotonic()
        if self._process is not None:
            exit_code = self._process.exitcode
            self._read_messages()
            if self._ending and self._ending.error:
                raise WorkerFailed(self._ending.error)
            if exit_code is not None:
                self._ended(exit_code, now)
        elif self.finished:
            self.status = replace(self.status, progressed_at=now, ready=True, lag={}, waiting=0)
        elif now >= self._start_at:
            self._start()

    def ask_to_stop(self) -> None:
        if self._process is not None:
            with suppress(OSError):
                self._pipe.send("stop")

    def wait(self, deadline: float) -> str | None:
        """Wait for the end, and say what went wrong, if anything did."""
        if self._process is None:
            return None
        while self._process.exitcode is None and time.monotonic() < deadline:
            self._read_messages()
            self._process.join(_TURN_SECONDS)
        self._process.kill()
        self._process.join()
        self._read_messages()
        self._pipe.close()
        if self._ending is None:
            return f"Worker {self._number} did not stop in good order. The next start will redo its batch."
        return self._ending.error

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, childs_end = context.Pipe()
        process = context.Process(target=_child_main, args=(*self._arguments, childs_end))
        # The child inherits this mask, so a signal during its imports waits for its handlers.
        # The tracker goes first because starting it clears the mask.
        resource_tracker.ensure_running()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            childs_end.close()
        self._process = process
        log.info("Started worker %d as process %d.", self._number, process.pid)

    def _read_messages(self) -> None:
        with suppress(EOFError, OSError):
            while self._pipe.poll():
                message = self._pipe.recv()
                if isinstance(message, Status):
                    self.status = message
                else:
                    self._ending = message

    def _ended(self, exit_code: int, now: float) -> None:
        self._pipe.close()
        self.finished = self._ending is not None and self._ending.idle
        self._process = self._ending = None
        if self.finished:
            log.info("Worker %d went idle and has ended.", self._number)
            return
        how = f"was killed by signal {-exit_code}" if exit_code < 0 else f"ended with status {exit_code}"
        self._deaths = [*(death for death in self._deaths if now - death < DEATH_MEMORY_SECONDS), now]
        if len(self._deaths) >= MOST_DEATHS:
            raise WorkerFailed(
                f"Worker {self._number} {how}, and has died {MOST_DEATHS} times in "
                f"{DEATH_MEMORY_SECONDS:.0f} s. See the log above, and check the machine's memory."
            )
        log.warning("Worker %d %s. Restarting it.", self._number, how)
        self.status = replace(self.status, ready=False, lag={}, waiting=0)
        self._start_at = now + 1


def _stop_all(children: list[_Child]) -> list[str]:
    for child in children:
        child.ask_to_stop()
    deadline = time.monotonic() + STOP_SECONDS + 2
    return [failure for child in children if (failure := child.wait(deadline))]


def tune_garbage_collector() -> None:
    """For a process that is only a worker."""
    gc.freeze()  # Full collections over numba's many objects would show in the latency.
    gc.set_threshold(50_000, 2, 2)  # A batch makes and frees that many objects; the default is 700.
