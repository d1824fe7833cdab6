"""Send logs to stderr, as plain lines or as one JSON object a line."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from stream_gnb.service.settings import MonitoringSettings


class _Formatter(logging.Formatter):
    def __init__(self, log_format: str | None, worker: int | None, reword: Callable[[str], str]) -> None:
        super().__init__()
        self._log_format = log_format
        self._worker = worker
        self._reword = reword

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = self._reword(super().format(record))
        if self._log_format is None:
            return message if record.levelno < logging.WARNING else f"{record.levelname.title()}: {message}"
        if self._log_format == "plain":
            return f"{time} {record.levelname} {f'worker {self._worker}: ' if self._worker else ''}{message}"
        entry = {"time": time, "level": record.levelname.lower(), "logger": record.name, "message": message}
        worker = {"worker": self._worker} if self._worker else {}
        return json.dumps(entry | worker | getattr(record, "figures", {}))


@contextmanager
def logging_to_stderr(
    settings: MonitoringSettings | None = None, worker: int | None = None, reword: Callable[[str], str] = str
) -> Iterator[None]:
    """Log inside the block. `worker` tells the processes of one command apart.

    Without `settings` the reader is a person at a terminal, and lines have no time.
    Every message passes through `reword`, with which a command turns the names of settings into its flags.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.log_format if settings else None, worker, reword))
    settings = settings or MonitoringSettings()
    # kafka-python logs every retry as an error, and the worker reports what matters in one line.
    # Its own debug level stays off, because that prints requests, SASL's included.
    client_level = "INFO" if settings.log_level == "debug" else "CRITICAL"
    levels = {"stream_gnb": settings.log_level.upper(), "kafka": client_level}
    before = {name: logging.getLogger(name).level for name in levels}
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        for name, old_level in before.items():
            logging.getLogger(name).setLevel(old_level)
