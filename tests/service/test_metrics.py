import json
import logging
import socket
import time

import numpy as np
import pytest

from stream_gnb import InvalidSetting
from stream_gnb.formats.records import Reject
from stream_gnb.model import Coded, Predictions
from stream_gnb.service.endpoint import metrics_endpoint
from stream_gnb.service.logs import logging_to_stderr
from stream_gnb.service.metrics import Monitor, Status
from stream_gnb.service.settings import MonitoringSettings
from stream_gnb.stream.outcome import Counts, Outcome
from stream_gnb.stream.scorecard import Scored
from tests.processes import http_get, metric

ANY_PORT = MonitoringSettings(metrics_port=0)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def outcome(rejects=(), classes=(), probabilities=(), labels=None, unused=None, **counts):
    table = np.array(probabilities, float).reshape(len(probabilities), len(classes))
    best = table.argmax(axis=1) if len(table) else np.zeros(0, int)
    predictions = Predictions(list(classes), best, table, np.zeros(len(classes), int))
    scored = [Scored(classes, table, best, Coded.of(labels))] if labels else []
    parts = (predictions, None, np.arange(len(table)), [], list(rejects), Counts(**counts))
    return Outcome(*parts, scored=scored, unused=unused or {})


def test_each_worker_reports_its_alerts_confusion_and_scores(caplog):
    fraud = np.array([0.9, 0.8, 0.7, 0.6, 0.1, 0.02, 0.02, 0.02, 0.02, 0.02])
    labels = [True, False, False, False, True, False, False, False, False, None]
    one, other = Monitor(), Monitor()
    other.alert_on(False)
    for monitor in (one, other):
        monitor.committed([outcome([], [False, True], np.column_stack([1 - fraud, fraud]), labels)], 0.01)
    with metrics_endpoint(ANY_PORT, lambda: [one.status, other.status]) as url:
        assert metric(url, "stream_gnb_alert_rate") == [0.4, 0.6]
        assert metric(url, "stream_gnb_class_predictions_total", **{"class": "true"}) == [4, 4]
        assert metric(url, "stream_gnb_confusion_total", actual="false", predicted="true") == [3, 3]
        assert metric(url, "stream_gnb_score_bucket", le="0.1", **{"class": "true"}) == [6, 6]
        assert metric(url, "stream_gnb_score_count", **{"class": "true"}) == [10, 10]
        assert metric(url, "stream_gnb_score_sum", **{"class": "true"}) == [pytest.approx(fraud.sum())] * 2
    with caplog.at_level(logging.INFO):
        one.summarise()
    assert caplog.messages[-1].endswith("alert_rate=0.4 precision=0.25 recall=0.5")


def test_users_names_make_a_bounded_number_of_series_and_stay_text(caplog):
    names = [f'{n}"}} 1\n# \x1b[2J' + "x" * 200 for n in range(300)]
    monitor = Monitor()
    monitor.committed([outcome([], names, np.eye(300), names[::-1], dict.fromkeys(names, 1))], 0.01)
    monitor.watched(dict.fromkeys(names, "has vanished."))
    with metrics_endpoint(ANY_PORT, lambda: [monitor.status]) as url:
        for name, series in (("class_predictions", 21), ("confusion", 41), ("unused_fields", 51)):
            found = metric(url, f"stream_gnb_{name}_total")
            assert (len(found), sum(found)) == (series, 300)
        assert len(metric(url, "stream_gnb_feature_warning")) == 51
        assert "\x1b" not in http_get(f"{url}/metrics")[1] + "".join(caplog.messages)
    assert len(caplog.messages) == 102


def test_a_changed_feature_and_an_unused_field_are_logged_once(caplog):
    monitor = Monitor()
    for _ in range(3):
        monitor.committed([outcome(unused={"device": 2})], 0.01)
        monitor.watched({"amount": '"amount" has vanished.'})
    assert caplog.messages == [
        'The field "device" is not in the group\'s plan, and is not used.',
        'The feature "amount" has vanished.',
    ]
    with metrics_endpoint(ANY_PORT, lambda: [monitor.status]) as url:
        assert metric(url, "stream_gnb_unused_fields_total", field="device") == [6]
        assert metric(url, "stream_gnb_feature_warning", feature="amount") == [1]
        monitor.watched({})
        assert metric(url, "stream_gnb_feature_warning", feature="amount") == [0]


def test_it_is_ready_only_while_every_worker_is():
    one, other = Monitor(), Monitor()
    with metrics_endpoint(ANY_PORT, lambda: [one.status, other.status]) as url:
        one.ready(True)
        assert http_get(f"{url}/ready") == (503, "worker 2 is starting or restoring\n")
        other.ready(True)
        assert http_get(f"{url}/ready") == (200, "ok\n")
        one.failed()
        assert (http_get(f"{url}/ready")[0], http_get(f"{url}/health")[0]) == (503, 200)


def test_metrics_add_up_what_was_committed():
    monitor = Monitor()
    bad = Reject(7, "json", "a user's text, which must not become a label")
    monitor.committed([outcome([bad], accepted=10, predicted=10, scored=8, correct=6)], 0.02)
    monitor.committed([outcome([bad], accepted=5, orphans=3), outcome(skipped=4, left_out=7)], 0.3)
    monitor.backlog({("payments", 1): 42}, waiting=9)
    with metrics_endpoint(ANY_PORT, lambda: [monitor.status]) as url:
        assert url.startswith("http://127.0.0.1:")
        assert metric(url, "stream_gnb_events_total") == [15]
        assert metric(url, "stream_gnb_rejects_total", reason="json") == [2]
        assert metric(url, "stream_gnb_labels_orphaned_total") == [3]
        assert metric(url, "stream_gnb_skipped_total") == [4]
        assert metric(url, "stream_gnb_values_left_out_total") == [7]
        assert metric(url, "stream_gnb_lag", topic="payments", partition="1") == [42]
        assert metric(url, "stream_gnb_waiting_rows") == [9]
        assert metric(url, "stream_gnb_rolling_accuracy") == [0.75]
        assert metric(url, "stream_gnb_commit_seconds_bucket", le="0.025") == [1]
        assert metric(url, "stream_gnb_commit_seconds_count") == [2]
        assert metric(url, "stream_gnb_commit_seconds_sum") == [pytest.approx(0.32)]
        assert "user's text" not in http_get(f"{url}/metrics")[1]


def test_only_the_first_reject_of_each_kind_is_logged(caplog):
    monitor = Monitor()
    monitor.committed([outcome([Reject(1, "json", "One."), Reject(2, "json", "Two.")])], 0.01)
    monitor.committed([outcome([Reject(3, "json", "Three."), Reject(4, "id", "Four.")])], 0.01)
    assert [message.split(": ")[1] for message in caplog.messages] == ["One.", "Four."]


def test_rolling_accuracy_forgets_old_commits():
    monitor = Monitor()
    assert monitor.status.accuracy is None
    for correct in [0] * 20 + [100] * 9:
        monitor.committed([outcome(scored=100, correct=correct)], 0.01)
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
    monitor.committed([outcome()], 0.01)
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
            monitor.committed([outcome(accepted=100, predicted=100)], 0.01)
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
