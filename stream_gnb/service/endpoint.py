"""Serve workers' figures over HTTP: /metrics for Prometheus, /health and /ready."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector

from stream_gnb.errors import InvalidSetting, quoted
from stream_gnb.service.metrics import Status
from stream_gnb.service.prometheus import metric_families
from stream_gnb.service.settings import MonitoringSettings

log = logging.getLogger(__name__)


@contextmanager
def metrics_endpoint(
    settings: MonitoringSettings, statuses: Callable[[], Sequence[Status]]
) -> Iterator[str | None]:
    """Serve `statuses()`, one per worker, inside the block. Gives the URL, or None without a metrics_port."""
    if settings.metrics_port is None:
        yield None
        return
    try:
        server = _Server(settings, statuses)
    except OSError as error:
        raise InvalidSetting(
            f"Cannot serve metrics on {quoted(settings.metrics_host)}, port {settings.metrics_port}: "
            f"{error.strerror}. Change metrics_port or metrics_host."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), name="metrics", daemon=True).start()
        log.info("Metrics are at %s/metrics, and health at %s/health", server.url, server.url)
        try:
            yield server.url
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer, Collector):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, settings: MonitoringSettings, statuses: Callable[[], Sequence[Status]]) -> None:
        host = settings.metrics_host
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, settings.metrics_port or 0), _Request)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}"
        self._statuses = statuses
        self._stuck_after = settings.stuck_after_seconds
        self.registry = CollectorRegistry()
        self.registry.register(self)

    def stuck(self) -> list[str]:
        silences = (time.monotonic() - status.progressed_at for status in self._statuses())
        return [
            f"worker {worker} has made no progress for {seconds:.0f} s"
            for worker, seconds in enumerate(silences, 1)
            if seconds > self._stuck_after
        ]

    def unready(self) -> list[str]:
        statuses = enumerate(self._statuses(), 1)
        return [
            f"worker {worker} is starting or restoring" for worker, status in statuses if not status.ready
        ]

    def collect(self) -> Iterator[Metric]:
        return metric_families(self._statuses())


class _Request(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):  # A probe may hang up at any point.
            super().handle()

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        checks = {"/health": self.server.stuck, "/ready": self.server.unready}
        if path == "/metrics":
            self._reply(HTTPStatus.OK, generate_latest(self.server.registry), CONTENT_TYPE_LATEST)
        elif path not in checks:
            self._reply(HTTPStatus.NOT_FOUND, b"Try /metrics, /health or /ready.\n")
        elif complaints := checks[path]():
            self._reply(HTTPStatus.SERVICE_UNAVAILABLE, "".join(f"{line}\n" for line in complaints).encode())
        else:
            self._reply(HTTPStatus.OK, b"ok\n")

    def log_message(self, format: str, *args: object) -> None:
        """A line per scrape would drown the worker's log."""

    def _reply(self, status: HTTPStatus, body: bytes, content_type: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
