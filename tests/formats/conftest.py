import pytest

from tests.formats.registries import StandIn


@pytest.fixture
def registry():
    with StandIn() as server:
        yield server
