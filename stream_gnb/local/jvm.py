"""Find Java, fetch Apache Kafka's jars, and run its classes in a JVM that cannot outlive this process."""

import logging
import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from stream_gnb.errors import StreamGNBError

KAFKA_VERSION = "4.4.0"
OLDEST_JAVA = 17

_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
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


def start_jvm(main_class: str, *arguments: str, log_file: Path) -> subprocess.Popen[bytes]:
    """Run one of Kafka's classes. Closing the result's `stdin` kills it."""
    command = [_java(), *_JVM_OPTIONS, "-cp", str(kafka_jars() / "*"), main_class, *arguments]
    with log_file.open("wb") as output:
        return subprocess.Popen(
            ["/bin/sh", "-c", _TIED_TO_STDIN, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


def kafka_jars() -> Path:
    """The folder of Kafka's jars, fetched on first use. Raises MissingTool if they could not be run."""
    _java()
    jars = user_cache_path("stream-gnb") / f"kafka-{KAFKA_VERSION}"
    if not jars.is_dir():
        jars.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{jars}.lock"):
            if not jars.is_dir():
                _download(jars)
    return jars


def _download(jars: Path) -> None:
    maven = shutil.which("mvn")
    if maven is None:
        raise MissingTool("The local broker is fetched with Maven. Install it (apt or brew install maven).")
    log.info("Fetching Apache Kafka %s with Maven into %s. This happens once.", KAFKA_VERSION, jars)
    log_file = jars.with_name("maven.log")
    with tempfile.TemporaryDirectory(dir=jars.parent) as draft, log_file.open("wb") as output:
        shutil.copy(Path(__file__).with_name("pom.xml"), draft)
        command = [maven, "--batch-mode", _COPY_JARS, f"-Dkafka.version={KAFKA_VERSION}"]
        try:
            subprocess.run(
                command, cwd=draft, stdout=output, stderr=output, timeout=_DOWNLOAD_SECONDS, check=True
            )
        except subprocess.SubprocessError:
            raise StreamGNBError(
                f"Maven could not fetch Apache Kafka {KAFKA_VERSION}. Check the network, and see {log_file}."
            ) from None
        # The folder appears whole or not at all, so an interrupted download is never trusted.
        Path(draft, "target", "dependency").rename(jars)


def _java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = (home and shutil.which(Path(home, "bin", "java"))) or shutil.which("java")
    version = _major_version(java) if java else None
    if not java or version is None or version < OLDEST_JAVA:
        found = "none was found" if version is None else f"{java} is Java {version}"
        raise MissingTool(
            f"The local broker needs Java {OLDEST_JAVA} or newer, and {found}. "
            "Install it (apt install default-jre-headless, or brew install openjdk) or set JAVA_HOME."
        )
    return java


@cache
def _major_version(java: str) -> int | None:
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    match = re.search(r'version "(?:1\.)?(\d+)', banner)
    return int(match[1]) if match else None
