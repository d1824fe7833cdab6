import json
import logging
import socket
import time

import pytest

from stream_gnb import InvalidSetting
from stream_gnb.events import Counts, Reject
from stream_gnb.service.endpoint import metrics_endpoint
from stream_gnb.service.logs import logging_to_stderr
from stream_gnb.service.metrics import Monitor, Status
from stream_gnb.service.settings import MonitoringSettings
from tests.processes import http_get, metric

ANY_PORT = MonitoringSettings(metrics_port=0)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def test_metrics_add_up_what_was_committed():
    monitor = Monitor()
    bad = Reject(7, "json", "a user's text, which must not become a label")
    monitor.committed(Counts(accepted=10, predicted=10, scored=8, correct=6), [bad], 0.02)
    monitor.committed(Counts(accepted=5, orphans=3), [bad], 0.3)
    monitor.backlog({("payments", 1): 42}, waiting=9)
    with metrics_endpoint(ANY_PORT, lambda: [monitor.status]) as url:
        assert url.startswith("http://127.0.0.1:")
        assert metric(url, "stream_gnb_events_total") == [15]
        assert metric(url, "stream_gnb_rejects_total", reason="json") == [2]
        assert metric(url, "stream_gnb_labels_orphaned_total") == [3]
        assert metric(url, "stream_gnb_lag", topic="payments", partition="1") == [42]
        assert metric(url, "stream_gnb_waiting_rows") == [9]
        assert metric(url, "stream_gnb_rolling_accuracy") == [0.75]
        assert metric(url, "stream_gnb_commit_seconds_bucket", le="0.025") == [1]
        assert metric(url, "stream_gnb_commit_seconds_count") == [2]
        assert metric(url, "stream_gnb_commit_seconds_sum") == [pytest.approx(0.32)]
        assert "user's text" not in http_get(f"{url}/metrics")[1]


def test_only_the_first_reject_of_each_kind_is_logged(caplog):
    monitor = Monitor()
    monitor.committed(Counts(), [Reject(1, "json", "One."), Reject(2, "json", "Two.")], 0.01)
    monitor.committed(Counts(), [Reject(3, "json", "Three."), Reject(4, "id", "Four.")], 0.01)
    assert [message.split(": ")[1] for message in caplog.messages] == ["One.", "Four."]


def test_rolling_accuracy_forgets_old_commits():
    monitor = Monitor()
    assert monitor.status.accuracy is None
    for correct in [0] * 20 + [100] * 9:
        monitor.committed(Counts(scored=100, correct=correct), [], 0.01)
    assert monitor.status.accuracy == 0.9


def test_health_fails_when_any_worker_is_stuck():
    statuses = [Status(progressed_at=time.monotonic())]
    with metrics_endpoint(ANY_PORT, lambda: statuses) as url:
        assert http_get(f"{url}/health") == (200, "ok\n")
        statuses.append(Status(progressed_at=time.monotonic() - 61))
        status, body = http_get(f"{url}/health")
        assert (status, body[:29]) == (503, "worker 2 has made no progress")
        assert http_get(f"{url}/other")[0] == 404


def test_turning_without_committing_after_a_failure_is_not_progress():
    clock = Clock()
    monitor = Monitor(clock=clock)
    monitor.backlog({("payments", 0): 5})
    monitor.failed()
    clock.now = 100
    monitor.turned()
    assert monitor.status.progressed_at == 0
    monitor.committed(Counts(), [], 0.01)
    clock.now = 200
    monitor.turned()
    assert monitor.status.progressed_at == 200


def test_nothing_listens_by_default():
    with metrics_endpoint(MonitoringSettings(), list) as url:
        assert url is None


def test_a_port_in_use_names_the_setting():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = MonitoringSettings(metrics_port=taken.getsockname()[1])
        with (
            pytest.raises(InvalidSetting, match=r"in use\. Change metrics_port"),
            metrics_endpoint(settings, list),
        ):
            pass


def test_one_json_summary_line_per_interval(capsys):
    clock = Clock()
    settings = MonitoringSettings(log_format="json", summary_interval_seconds=10)
    monitor = Monitor(settings, clock)
    with logging_to_stderr(settings, worker=2):
        for clock.now in range(1, 26):
            monitor.committed(Counts(accepted=100, predicted=100), [], 0.01)
            monitor.turned()
    lines = [json.loads(line) for line in capsys.readouterr().err.splitlines()]
    assert [(line["predicted"], line["records_per_second"], line["worker"]) for line in lines] == [
        (1000, 100, 2),
        (2000, 100, 2),
    ]


def test_the_clients_debug_output_stays_off_even_at_our_debug_level(capsys):
    with logging_to_stderr(MonitoringSettings(log_level="debug")):
        logging.getLogger("kafka.net").debug("a request's bytes")
        logging.getLogger("stream_gnb.kafka").debug("ours")
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(" DEBUG ours")
