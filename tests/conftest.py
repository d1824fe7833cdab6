import os
import uuid
from contextlib import ExitStack
from functools import partial
from itertools import count

import pytest

from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.local.broker import LocalBroker
from stream_gnb.local.jvm import KAFKA_VERSION
from tests.brokers import NEWEST_KAFKA, SharedServers, require_kafka, shared_address
from tests.processes import Command

BROKER_CONTACT = pytest.StashKey[str]()


def pytest_addoption(parser):
    parser.addoption("--kafka-version", help="Run every test on this Apache Kafka.")


def pytest_configure(config):
    config.addinivalue_line("markers", "kafka: runs on a real broker (added from the test's fixtures)")
    for name in [name for name in os.environ if name.startswith("STREAM_GNB_")]:
        del os.environ[name]  # A developer's own settings must not point the tests at their cluster.
    if hasattr(config, "workerinput"):
        config.stash[BROKER_CONTACT] = config.workerinput["broker_contact"]
    else:
        shared = SharedServers(config.option.kafka_version or NEWEST_KAFKA)
        config.add_cleanup(shared.close)
        config.stash[BROKER_CONTACT] = shared.contact


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["broker_contact"] = node.config.stash[BROKER_CONTACT]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "kafka_installed" in getattr(item, "fixturenames", ()):
            item.add_marker("kafka")


@pytest.fixture(scope="session")
def kafka_installed():
    require_kafka()


@pytest.fixture(scope="session")
def bootstrap_servers(kafka_installed, pytestconfig):
    """The address of the broker that all tests share. Use names of your own on it, and never stop it."""
    return shared_address(pytestconfig.stash[BROKER_CONTACT], "broker")


@pytest.fixture(scope="session")
def registry_url(kafka_installed, pytestconfig):
    """The schema registry that all tests share. Use subjects of your own on it."""
    return shared_address(pytestconfig.stash[BROKER_CONTACT], "registry")


@pytest.fixture
def kafka_settings(bootstrap_servers):
    """Settings for the shared broker, with a fresh group and topic names. No topic exists yet."""
    name = uuid.uuid4().hex[:10]
    return KafkaSettings(
        bootstrap_servers=bootstrap_servers,
        input_topic=f"{name}-events",
        output_topic=f"{name}-predictions",
        group_id=name,
    )


@pytest.fixture
def start_broker(kafka_installed, pytestconfig):
    """Start a broker for this test alone, with the arguments of LocalBroker."""
    broker = partial(LocalBroker, version=pytestconfig.option.kafka_version or KAFKA_VERSION)
    with ExitStack() as running:
        yield lambda *args, **kwargs: running.enter_context(broker(*args, **kwargs))


@pytest.fixture
def launch(tmp_path):
    """Start a Command. Whatever is left of it is killed after the test."""
    logs = (tmp_path / f"command-{number}.log" for number in count(1))
    with ExitStack() as running:
        yield lambda *arguments, **kwargs: running.enter_context(Command(arguments, next(logs), **kwargs))
