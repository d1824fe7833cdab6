"""What the parts share."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from stream_gnb.kafka import KafkaSettings, LocalBroker
from tests.kafka.group import Group, WorkerProcess

DEFAULT_TIMEOUTS = {
    name: getattr(KafkaSettings(), name)
    for name in ("session_timeout_ms", "transaction_timeout_ms", "connect_timeout_seconds")
}
EXACTLY_ONCE = "0 lost, 0 repeated; counts, means and variances equal an offline fit"


class Options(NamedTuple):
    kills: int
    events: int
    long_run: int
    marker_hours: float
    clients: tuple[str, ...]
    seed: int


@contextmanager
def new_group(broker: LocalBroker, **arguments: object) -> Iterator[Group]:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Group(broker.bootstrap_servers, folder, **arguments)) as group,
    ):
        yield group


def restore_seconds(worker: WorkerProcess) -> float:
    return float(re.findall(r"Restored .* in (\S+) s", worker.wait_for("Restored").log)[0])
