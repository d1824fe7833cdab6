"""A real schema registry on 127.0.0.1, for trying things out and for tests. Its schemas are in memory."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from stream_gnb.errors import StreamGNBError
from stream_gnb.formats.registry import Registry, RegistryUnavailable, UnusableSchema
from stream_gnb.formats.registry_settings import RegistrySettings
from stream_gnb.local.broker import HOST
from stream_gnb.local.jvm import fetch, start_java

# Apicurio Registry speaks Confluent's API. Maven Central has no runnable server of a later version.
_VERSION = "2.3.1.Final"
_UNPACK = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:unpack"
_START_SECONDS = 120
# Its database in memory deadlocks when two clients register schemas at once, so they take turns.
_ONE_THREAD = "-Dquarkus.thread-pool.max-threads=1"


class RegistryFailed(StreamGNBError):
    """The local schema registry did not start, or ended by itself."""


def registry_jar() -> Path:
    """It is fetched on first use. Raises MissingTool if it could not be run."""
    artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{_VERSION}:tar.gz:all"
    folder = fetch(
        f"apicurio-{_VERSION}",
        f"Apicurio Registry {_VERSION}",
        _UNPACK,
        artifact,
        "-DoutputDirectory=target/dependency",
    )
    return folder / f"apicurio-registry-app-{_VERSION}-runner.jar"


class LocalRegistry:
    """It runs inside a `with` block, at `url`. The default port is a free one."""

    def __init__(self, port: int = 0) -> None:
        self._port = port

    def __enter__(self) -> Self:
        jar = registry_jar()
        try:
            with socket.create_server((HOST, self._port)) as listener:
                port = listener.getsockname()[1]
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise RegistryFailed(
                f"Cannot listen on {HOST}:{self._port}: {reason}. Choose another port."
            ) from None
        self.url = f"http://{HOST}:{port}/apis/ccompat/v6"
        with ExitStack() as cleanup:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stream-gnb-registry-"))
            self._log_file = Path(folder, "registry.log")
            options = (f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={port}", _ONE_THREAD)
            process = start_java(*options, "-jar", str(jar), log_file=self._log_file)
            self._process: subprocess.Popen[bytes] = cleanup.enter_context(process)
            cleanup.callback(process.kill)
            self._wait_until_ready()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def check(self) -> None:
        """Raise RegistryFailed if it has ended by itself."""
        if self._process.poll() is not None:
            raise self._failure("stopped")

    def _wait_until_ready(self) -> None:
        """It listens a moment before its storage works, and only then can it say that a schema is unknown."""
        client, deadline = Registry(RegistrySettings(url=self.url)), time.monotonic() + _START_SECONDS
        while True:
            try:
                client.schema(1)
                return
            except UnusableSchema:
                return
            except RegistryUnavailable:
                self.check()
            if time.monotonic() > deadline:
                raise self._failure(f"did not start within {_START_SECONDS} s")
            time.sleep(0.2)

    def _failure(self, what: str) -> RegistryFailed:
        lines = self._log_file.read_text(errors="replace").splitlines() or ["it logged nothing"]
        causes = [line for line in lines if "ERROR" in line or "Exception" in line] or lines
        return RegistryFailed(f"The local schema registry {what}: {causes[-1]}")
