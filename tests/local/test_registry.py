import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_gnb.formats.registry import Registry
from stream_gnb.formats.registry_settings import RegistrySettings
from stream_gnb.local.registry import LocalRegistry, RegistryFailed


def test_a_port_that_is_taken_is_one_line(kafka_installed):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(RegistryFailed, match="Choose another port"),
    ):
        LocalRegistry(taken.getsockname()[1]).__enter__()


def test_several_clients_can_register_schemas_at_once(registry_url):
    def register(number):
        schema = {"type": "record", "name": f"AtOnce{number}", "fields": [{"name": "a", "type": "long"}]}
        return Registry(RegistrySettings(url=registry_url)).register(f"at-once-{number}", json.dumps(schema))

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(register, range(40)))) == 40
