"""PostgreSQL, and Kafka Connect with Debezium, both on 127.0.0.1."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from stream_gnb.local.broker import HOST
from stream_gnb.local.jvm import COPY_JARS, fetch, start_java


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def postgres(port: int) -> Iterator[Callable[[str], str]]:
    """A new database, as the function that runs SQL on it."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *map(str, debian)]))
    if initdb is None:
        raise SystemExit("This part needs PostgreSQL's server. Install it (apt or brew install postgresql).")
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="stream-gnb-postgres-") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program: str, *arguments: str, sql: str = "") -> str:
            command = [Path(initdb).resolve().with_name(program), *arguments]
            return subprocess.check_output(command, input=sql, text=True, user=user, cwd=folder)

        run("initdb", "-D", "data", "-U", "soak", "--auth=trust", "--no-sync", "--no-locale", "-E", "UTF8")
        options = f"-h {HOST} -p {port} -k '' -c wal_level=logical -c fsync=off"
        run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)
        try:
            login = ("-h", HOST, "-p", str(port), "-U", "soak", "postgres")
            yield lambda sql: run("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", *login, sql=sql)
        finally:
            run("pg_ctl", "stop", "-D", "data", "-m", "immediate")


@contextmanager
def connect(
    servers: str, database_port: int, connectors: Mapping[str, Mapping[str, str]], folder: Path
) -> Iterator[None]:
    """Each connector sends the database's changes to the topics that start with its name."""
    pom = Path(__file__).with_name("pom.xml")
    jars = fetch("debezium-3.7.1.Final", "Kafka Connect and Debezium", COPY_JARS, pom=pom)
    worker = {
        "bootstrap.servers": servers,
        "listeners": f"http://{HOST}:{free_port()}",
        "offset.storage.file.filename": folder / "offsets",
        "plugin.discovery": "service_load",
        "key.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
    }
    files = {"worker": worker} | {
        name: {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.hostname": HOST,
            "database.port": database_port,
            "database.user": "soak",
            "database.dbname": "postgres",
            **dict.fromkeys(["name", "topic.prefix", "slot.name", "publication.name"], name),
            **own,
        }
        for name, own in connectors.items()
    }
    for name, properties in files.items():
        (folder / name).write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    main = ("-cp", str(jars / "*"), "org.apache.kafka.connect.cli.ConnectStandalone")
    log_file = folder / "connect.log"
    with start_java(*main, *(str(folder / name) for name in files), log_file=log_file) as process:
        try:
            yield
        except AssertionError as failure:
            failure.add_note(f"Connect's log ends:\n{log_file.read_text()[-4000:]}")
            raise
        finally:
            process.kill()
