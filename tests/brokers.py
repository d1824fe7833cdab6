"""One real broker for the whole test run, however many pytest-xdist workers there are."""

import os
import threading
from contextlib import ExitStack
from multiprocessing.connection import Client, Listener

import pytest

from stream_gnb.errors import StreamGNBError
from stream_gnb.local.broker import LocalBroker
from stream_gnb.local.jvm import MissingTool, kafka_jars


def require_kafka() -> None:
    """Skip the test if no broker can run here. On CI that is a failure."""
    try:
        kafka_jars()
    except MissingTool as error:
        give_up = pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip
        give_up(f"NOT TESTED ON KAFKA. {error}")


class SharedBroker:
    """Lives in pytest's main process, and starts the broker when a test first asks for it."""

    def __init__(self) -> None:
        self._listener = Listener()
        self._running = ExitStack()
        self.contact = self._listener.address
        threading.Thread(target=self._answer, daemon=True).start()

    def close(self) -> None:
        self._running.close()

    def _answer(self) -> None:
        answer = None
        while True:
            with self._listener.accept() as asker:
                try:
                    answer = answer or self._running.enter_context(LocalBroker()).bootstrap_servers
                except (StreamGNBError, OSError) as error:
                    answer = error
                asker.send(answer)


def shared_servers(contact: str) -> str:
    with Client(contact) as connection:
        answer = connection.recv()
    if isinstance(answer, Exception):
        raise answer
    return answer
