"""Serve workers' figures over HTTP: /metrics for Prometheus, and /health."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from itertools import accumulate
from socketserver import ThreadingTCPServer

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from stream_gnb.errors import InvalidSetting, quoted
from stream_gnb.service.metrics import COMMIT_BUCKETS, Status
from stream_gnb.service.settings import MonitoringSettings

_COUNTERS: dict[str, tuple[str, Callable[[Status], float]]] = {
    "events": ("Records accepted.", lambda status: status.counts.accepted),
    "predictions": ("Predictions published.", lambda status: status.counts.predicted),
    "tombstones": ("Records with no value, skipped.", lambda status: status.counts.tombstones),
    "labels_learned": ("Labels learned.", lambda status: status.counts.learned),
    "labels_scored": ("Labels compared with a published prediction.", lambda status: status.counts.scored),
    "labels_correct": ("Scored labels that were predicted.", lambda status: status.counts.correct),
    "labels_defaulted": ("Events learned as the default class.", lambda status: status.counts.defaulted),
    "labels_orphaned": ("Labels that found no event.", lambda status: status.counts.orphans),
    "events_expired": ("Events whose label did not come in time.", lambda status: status.counts.expired),
    "events_evicted": ("Waiting rows dropped at max_waiting.", lambda status: status.counts.evicted),
    "failures": ("Errors after which the worker restored from Kafka.", lambda status: status.failures),
}
_GAUGES: dict[str, tuple[str, Callable[[Status], float | None]]] = {
    "waiting_rows": ("Rows that wait in the label join.", lambda status: status.waiting),
    "rolling_accuracy": ("Accuracy of the latest published predictions.", lambda status: status.accuracy),
    "seconds_since_progress": (
        "What /health judges.",
        lambda status: time.monotonic() - status.progressed_at,
    ),
}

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

    def complaints(self) -> list[str]:
        silences = (time.monotonic() - status.progressed_at for status in self._statuses())
        return [
            f"worker {worker} has made no progress for {seconds:.0f} s"
            for worker, seconds in enumerate(silences, 1)
            if seconds > self._stuck_after
        ]

    def collect(self) -> Iterator[Metric]:
        workers = {str(number): status for number, status in enumerate(self._statuses(), 1)}
        for family, figures in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for name, (description, read) in figures.items():
                metric = family(f"stream_gnb_{name}", description, labels=["worker"])
                for worker, status in workers.items():
                    if (value := read(status)) is not None:
                        metric.add_metric([worker], value)
                yield metric

        rejects = CounterMetricFamily("stream_gnb_rejects", "Dead letters.", labels=["worker", "reason"])
        lag = GaugeMetricFamily(
            "stream_gnb_lag", "Offsets not yet read.", labels=["worker", "topic", "partition"]
        )
        commits = HistogramMetricFamily(
            "stream_gnb_commit_seconds", "Time per transaction.", labels=["worker"]
        )
        for worker, status in workers.items():
            for kind, count in status.rejects.items():
                rejects.add_metric([worker, kind], count)
            for (topic, partition), offsets in status.lag.items():
                lag.add_metric([worker, topic, str(partition)], offsets)
            buckets = zip(map(floatToGoString, COMMIT_BUCKETS), accumulate(status.commits), strict=True)
            commits.add_metric([worker], list(buckets), status.commit_seconds)
        yield from (rejects, lag, commits)


class _Request(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):  # A probe may hang up at any point.
            super().handle()

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self._reply(HTTPStatus.OK, generate_latest(self.server.registry), CONTENT_TYPE_LATEST)
        elif path != "/health":
            self._reply(HTTPStatus.NOT_FOUND, b"Try /metrics or /health.\n")
        elif complaints := self.server.complaints():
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
