"""One real broker and one real schema registry for the whole test run, shared by pytest-xdist's workers."""

import os
import threading
from contextlib import ExitStack
from multiprocessing.connection import Client, Listener

import pytest

from stream_gnb.errors import StreamGNBError
from stream_gnb.local.broker import LocalBroker
from stream_gnb.local.jvm import MissingTool, kafka_jars
from stream_gnb.local.registry import LocalRegistry

NEWEST_KAFKA = "4.4.0"
_SHARED_PROPERTIES = {
    # It is never killed. A busy machine must not make it look dead, and its partitions leaderless.
    "broker.session.timeout.ms": 600_000,
    # Tests send records that are stamped over a week ago, which a sweep would delete under them.
    "log.retention.ms": -1,
}


def require_kafka() -> None:
    """Skip the test if no broker can run here. On CI that is a failure."""
    try:
        kafka_jars()
    except MissingTool as error:
        give_up = pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip
        give_up(f"NOT TESTED ON KAFKA. {error}")


class SharedServers:
    """Lives in pytest's main process, and starts each server when a test first asks for it."""

    def __init__(self, kafka_version: str) -> None:
        self._kafka_version = kafka_version
        self._listener = Listener()
        self._running = ExitStack()
        self.contact = self._listener.address
        threading.Thread(target=self._answer, daemon=True).start()

    def close(self) -> None:
        self._running.close()

    def _answer(self) -> None:
        answers = {}
        while True:
            with self._listener.accept() as asker:
                name = asker.recv()
                try:
                    answers[name] = answers.get(name) or self._start(name)
                except (StreamGNBError, OSError) as error:
                    answers[name] = error
                asker.send(answers[name])

    def _start(self, name: str) -> str:
        if name == "registry":
            return self._running.enter_context(LocalRegistry()).url
        broker = LocalBroker(version=self._kafka_version, properties=_SHARED_PROPERTIES)
        return self._running.enter_context(broker).bootstrap_servers


def shared_address(contact: str, name: str) -> str:
    with Client(contact) as connection:
        connection.send(name)
        answer = connection.recv()
    if isinstance(answer, Exception):
        raise answer
    return answer
