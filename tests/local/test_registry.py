import socket

import pytest

from stream_gnb.local.registry import LocalRegistry, RegistryFailed


def test_a_port_that_is_taken_is_one_line(kafka_installed):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(RegistryFailed, match="Choose another port"),
    ):
        LocalRegistry(taken.getsockname()[1]).__enter__()
