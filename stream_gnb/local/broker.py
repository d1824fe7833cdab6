"""A real Apache Kafka on 127.0.0.1, for trying things out and for tests."""

import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from stream_gnb.errors import StreamGNBError
from stream_gnb.local.jvm import KAFKA_VERSION, kafka_jars, start_java

HOST = "127.0.0.1"

_CLUSTER_ID = "c3RyZWFtLWduYi1sb2NhbA"
_UNRECORDED_VERSION = "4.4.0"  # Of a folder from stream-gnb 0.1, which left no note of it.
_START_SECONDS = 120
_STOP_SECONDS = 20
_PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": (
        "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL,SASL_PLAINTEXT:SASL_PLAINTEXT"
    ),
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "group.initial.rebalance.delay.ms": 0,
    # A killed node cannot register again until its old session has run out.
    "broker.session.timeout.ms": 5000,
    "broker.heartbeat.interval.ms": 500,
    "log.cleaner.dedupe.buffer.size": 16 * 2**20,
}


class BrokerFailed(StreamGNBError):
    """The local broker did not start, or ended by itself."""


@dataclass
class _Node:
    folder: Path
    ports: dict[str, int]  # by listener name
    process: subprocess.Popen[bytes] | None = None

    @property
    def config_file(self) -> Path:
        return self.folder / "server.properties"

    @property
    def log_file(self) -> Path:
        return self.folder / "server.log"

    def run(self, class_path: str, main_class: str, *arguments: str) -> None:
        self.process = start_java("-cp", class_path, main_class, *arguments, log_file=self.log_file)

    def failure(self, what: str) -> BrokerFailed:
        """Quotes the log, which may be in a temporary folder that is about to go."""
        log = self.log_file.read_text(errors="replace")
        causes = re.findall(r"\w(?:Exception|Error): (.+)", log) or log.splitlines() or ["it logged nothing"]
        return BrokerFailed(f"The local broker {what}: {causes[-1]}")

    def kill(self) -> None:
        if self.process and self.process.stdin:
            self.process.stdin.close()
            self.process.kill()
            self.process.wait()
        self.process = None


class LocalBroker:
    """One KRaft node, or a cluster of `nodes`. It runs inside a `with` block.

    Without `data_dir` the topics are deleted at the end. `port` is the first node's; the default is a
    free one. `protocols` adds listeners (SSL, SASL_SSL, SASL_PLAINTEXT), and `properties` go over ours.
    `plugins` is a folder of Java classes that they name. Nodes are numbered from 1, as in the metadata.
    `version` is the Kafka for a new folder.
    """

    def __init__(
        self,
        data_dir: str | os.PathLike[str] | None = None,
        *,
        port: int | None = None,
        nodes: int = 1,
        protocols: tuple[str, ...] = (),
        properties: Mapping[str, object] | None = None,
        version: str = KAFKA_VERSION,
        plugins: Path | None = None,
    ) -> None:
        self._version = version
        self._plugins = plugins
        self._data_dir = data_dir
        self._port = port
        self._node_count = nodes
        self._protocols = ("PLAINTEXT", *protocols)
        self._properties = dict(properties or {})
        self._nodes: dict[int, _Node] = {}

    @property
    def bootstrap_servers(self) -> str:
        return self.servers("PLAINTEXT")

    def servers(self, protocol: str) -> str:
        """The addresses of the listeners that speak `protocol`."""
        return ",".join(f"{HOST}:{node.ports[protocol]}" for node in self._nodes.values())

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            folder = self._claim_folder(cleanup)
            jars = self._jars_for(folder)
            self._class_path = os.pathsep.join(map(str, filter(None, [jars / "*", self._plugins])))
            listeners = (*self._protocols, "CONTROLLER")
            for number in range(1, self._node_count + 1):
                self._nodes[number] = _Node(folder / f"node-{number}", {})
            self._choose_ports(listeners)
            cleanup.callback(self.kill)
            self._format()
            self.start()
            if self._data_dir:
                cleanup.callback(self.stop)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def start(self) -> None:
        """Start every node that is down, on its old data and ports, and wait until it serves."""
        down = [node for node in self._nodes.values() if node.process is None]
        for node in down:
            node.run(self._class_path, "kafka.Kafka", str(node.config_file))
        deadline = time.monotonic() + _START_SECONDS
        while starting := [
            node for node in down if b"Kafka Server started" not in node.log_file.read_bytes()
        ]:
            self.check()
            if time.monotonic() > deadline:
                raise starting[0].failure(f"did not start within {_START_SECONDS} s")
            time.sleep(0.05)

    def check(self) -> None:
        """Raise BrokerFailed if a node has ended by itself."""
        for node in self._nodes.values():
            if node.process and node.process.poll() is not None:
                raise node.failure("stopped")

    def stop(self) -> None:
        """Shut every node down in good order."""
        for node in self._nodes.values():
            if node.process:
                node.process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    node.process.wait(_STOP_SECONDS)
                node.kill()

    def kill(self, node: int | None = None) -> None:
        """`kill -9` one node, or all of them."""
        for number in self._nodes if node is None else [node]:
            self._nodes[number].kill()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Every node stands still while the block runs, as in a long pause for garbage collection."""
        processes = [node.process for node in self._nodes.values() if node.process]
        with ExitStack() as thaw:
            for process in processes:
                process.send_signal(signal.SIGSTOP)
                thaw.callback(process.send_signal, signal.SIGCONT)
            yield

    def _claim_folder(self, cleanup: ExitStack) -> Path:
        if not self._data_dir:
            return Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stream-gnb-broker-")))
        folder = Path(self._data_dir).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        try:
            cleanup.enter_context(FileLock(folder / "broker.lock", timeout=0, thread_local=False))
        except Timeout:
            raise BrokerFailed(
                f"Another broker is using {folder}. Stop it, or choose another folder."
            ) from None
        return folder

    def _jars_for(self, folder: Path) -> Path:
        """A folder stays with the Kafka that formatted it, since an older one cannot read its metadata."""
        note = folder / "kafka-version"
        if not (folder / "node-1" / "data").exists():
            note.write_text(self._version)
        return kafka_jars(note.read_text().strip() if note.exists() else _UNRECORDED_VERSION)

    def _choose_ports(self, listeners: tuple[str, ...]) -> None:
        wanted = self._port or 0
        # Each port is held until all are chosen, so that none is handed out twice.
        with ExitStack() as held:
            for node in self._nodes.values():
                for name in listeners:
                    try:
                        listener = held.enter_context(socket.create_server((HOST, wanted)))
                    except OSError as error:
                        raise BrokerFailed(
                            f"Cannot listen on {HOST}:{wanted}: {os.strerror(error.errno or 0)}. "
                            "Choose another port."
                        ) from None
                    node.ports[name], wanted = listener.getsockname()[1], 0

    def _format(self) -> None:
        for number, node in self._nodes.items():
            node.folder.mkdir(exist_ok=True)
            lines = (f"{name}={value}\n" for name, value in self._properties_of(number).items())
            node.config_file.write_text("".join(lines))
        new = [
            node for node in self._nodes.values() if not (node.folder / "data" / "meta.properties").exists()
        ]
        for node in new:
            arguments = ("format", "--cluster-id", _CLUSTER_ID, "--config", str(node.config_file))
            node.run(self._class_path, "kafka.tools.StorageTool", *arguments)
        for node in new:
            if node.process and node.process.wait(_START_SECONDS):
                raise node.failure("could not format its storage")
            node.kill()

    def _properties_of(self, number: int) -> dict[str, object]:
        node = self._nodes[number]
        listeners = ",".join(f"{name}://{HOST}:{port}" for name, port in node.ports.items())
        voters = (f"{n}@{HOST}:{voter.ports['CONTROLLER']}" for n, voter in self._nodes.items())
        replicas = min(self._node_count, 3)
        in_sync = replicas // 2 + 1
        return {
            **_PROPERTIES,
            "node.id": number,
            "log.dirs": _escaped(str(node.folder / "data")),
            "listeners": listeners,
            "advertised.listeners": listeners,
            "controller.quorum.voters": ",".join(voters),
            "default.replication.factor": replicas,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "min.insync.replicas": in_sync,
            "transaction.state.log.min.isr": in_sync,
            **self._properties,
        }


def _escaped(text: str) -> str:
    """Java reads a properties file as Latin-1, with JSON's escapes."""
    return json.dumps(text)[1:-1]
