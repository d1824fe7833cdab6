"""Find Java, fetch a server's jars, and run them in a JVM that cannot outlive this process."""

import logging
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from stream_gnb.errors import StreamGNBError

# From 4.3.0 to 4.4.0, a transaction that ends while a partition has no leader stays open there for good
# (KAFKA-20734). On one node, any crash or long pause can bring that about.
KAFKA_VERSION = "4.2.2"
OLDEST_JAVA = 17

COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_DOWNLOAD_SECONDS = 900
_JVM_OPTIONS = (
    "-Xms64m",
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)
# The shell becomes the JVM, and leaves behind a reader of our pipe. However we end, the pipe closes,
# and the reader kills their process group.
_TIED_TO_STDIN = 'exec 3<&0; (read _ <&3; kill -9 0) & exec "$@"'

log = logging.getLogger(__name__)


class MissingTool(StreamGNBError):
    """Java or Maven is not installed."""


def start_java(*arguments: str, log_file: Path) -> subprocess.Popen[bytes]:
    """Closing the result's `stdin` kills it."""
    with log_file.open("wb") as output:
        return subprocess.Popen(
            ["/bin/sh", "-c", _TIED_TO_STDIN, "sh", _java(), *_JVM_OPTIONS, *arguments],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


def kafka_jars(version: str = KAFKA_VERSION) -> Path:
    pom = Path(__file__).with_name("pom.xml")
    return fetch(
        f"kafka-{version}", f"Apache Kafka {version}", COPY_JARS, f"-Dkafka.version={version}", pom=pom
    )


def fetch(name: str, what: str, *maven_arguments: str, pom: Path | None = None) -> Path:
    """The cache folder `name`, which on first use gets all that Maven puts in target/dependency.

    Raises MissingTool if that could not be fetched or run.
    """
    _java()
    folder = user_cache_path("stream-gnb") / name
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.is_dir():
                _download(folder, what, maven_arguments, pom)
    return folder


def _download(folder: Path, what: str, maven_arguments: Sequence[str], pom: Path | None) -> None:
    maven = shutil.which("mvn")
    if maven is None:
        raise MissingTool(f"{what} is fetched with Maven. Install it (apt or brew install maven).")
    log.info("Fetching %s with Maven into %s. This happens once.", what, folder)
    log_file = folder.with_name("maven.log")
    with tempfile.TemporaryDirectory(dir=folder.parent) as draft, log_file.open("wb") as output:
        if pom:
            shutil.copy(pom, Path(draft, "pom.xml"))
        command = [maven, "--batch-mode", *maven_arguments]
        try:
            subprocess.run(
                command, cwd=draft, stdout=output, stderr=output, timeout=_DOWNLOAD_SECONDS, check=True
            )
        except subprocess.SubprocessError:
            raise StreamGNBError(
                f"Maven could not fetch {what}. Check the network, and see {log_file}."
            ) from None
        # The folder appears whole or not at all, so an interrupted download is never trusted.
        Path(draft, "target", "dependency").rename(folder)


def _java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = (home and shutil.which(Path(home, "bin", "java"))) or shutil.which("java")
    version = _major_version(java) if java else None
    if not java or version is None or version < OLDEST_JAVA:
        found = "none was found" if version is None else f"{java} is Java {version}"
        raise MissingTool(
            f"A local server needs Java {OLDEST_JAVA} or newer, and {found}. "
            "Install it (apt install default-jre-headless, or brew install openjdk) or set JAVA_HOME."
        )
    return java


@cache
def _major_version(java: str) -> int | None:
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    match = re.search(r'version "(?:1\.)?(\d+)', banner)
    return int(match[1]) if match else None
