from contextlib import ExitStack, closing

import pytest


@pytest.fixture
def new_group(request, kafka_installed, tmp_path):
    """Make groups on the shared broker, or on `servers`. Their workers end with the test."""
    from tests.kafka.group import Group

    with ExitStack() as groups:

        def make(servers=None, **arguments):
            servers = servers or request.getfixturevalue("bootstrap_servers")
            return groups.enter_context(closing(Group(servers, tmp_path, **arguments)))

        yield make
