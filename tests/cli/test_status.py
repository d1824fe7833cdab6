import json
import random
import sys

import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from sklearn import metrics

from stream_gnb.cli import main
from stream_gnb.kafka import publish, read_topic
from tests.cli.test_compare import Page
from tests.processes import eventually, http_get, metric
from tests.samples import keyed

FRAUD = "<b>fraud\x1b[2J"


def payments(numbers):
    """Each as its id, features and label."""
    noise = random.Random(numbers.start)
    for number in numbers:
        is_fraud = noise.random() < 0.05
        features = {"amount": noise.lognormvariate(3 + 1.5 * is_fraud, 1), "km": noise.lognormvariate(2, 1)}
        yield f"e{number}", features, FRAUD if is_fraud else "ok"


def connection(settings):
    return ["--bootstrap-servers", settings.bootstrap_servers, "--group-id", settings.group_id]


def serving(settings, *more):
    topics = ["--input-topic", settings.input_topic, "--output-topic", settings.output_topic]
    return [sys.executable, "-m", "stream_gnb", "serve", *connection(settings), *topics, *more]


def status(settings, *more):
    return CliRunner().invoke(
        main, ["status", *connection(settings), *map(str, more)], catch_exceptions=False
    )


def summary(settings):
    return json.loads(status(settings, "--json").stdout)


def test_a_stopped_group_shows_the_quality_of_what_it_published_across_restarts(
    kafka_settings, launch, tmp_path
):
    settings = replace(kafka_settings, label_topic=f"{kafka_settings.group_id}-labels")
    flags = ["--label-topic", settings.label_topic, "--label-wait-seconds", "3600", "--idle-timeout", "0"]
    first, second = list(payments(range(600))), list(payments(range(600, 2_600)))
    truth = {id: label for id, _, label in first + second[:1_900]}
    at_once = [keyed(id, {"id": id, **features, "label": label}) for id, features, label in first]
    unlabelled = [keyed(id, {"id": id, **features}) for id, features, _ in second]
    labels = [keyed(id, {"id": id, "label": label}) for id, _, label in second[:1_900]]
    for events, late in ((at_once + unlabelled + [(b"k", b"{")], []), ([], labels)):
        publish(settings, settings.input_topic, [events], partitions=2)
        publish(settings, settings.label_topic, [late], partitions=2)
        assert launch(*serving(settings, *flags, "--threshold", f"{FRAUD}=0.2")).wait(120) == 0
    publish(settings, settings.input_topic, [unlabelled[:7]])

    found = summary(settings)

    counts = [found[name] for name in ("workers", "lag", "predicted", "learned", "rejected", "waiting")]
    assert counts == [0, 7, 2_600, 2_500, 1, 100]
    published = [json.loads(value) for _, value in read_topic(settings, settings.output_topic)]
    published = [p for p in published if p["id"] in truth and p["prediction"] is not None]
    is_fraud, alerts = (
        [truth[p["id"]] == FRAUD for p in published],
        [p["prediction"] == FRAUD for p in published],
    )
    scores = [p["probabilities"].get(FRAUD, 0) for p in published]
    assert (found["quality"]["rows"], found["quality"]["positive"]) == (len(published), FRAUD)
    for name, expected in {
        "precision": metrics.precision_score(is_fraud, alerts),
        "recall": metrics.recall_score(is_fraud, alerts),
        "roc_auc": metrics.roc_auc_score(is_fraud, scores),
        "average_precision": metrics.average_precision_score(is_fraud, scores),
        "log_loss": metrics.log_loss(is_fraud, scores),
    }.items():
        assert found["quality"][name] == pytest.approx(expected, abs=0.005), name
    features = {feature["name"]: (feature["role"], feature["warning"]) for feature in found["features"]}
    assert features["amount"] == features["km"] == ("number", None)

    printed = status(settings, "--report", tmp_path / "report.html").stdout
    assert "is stopped" in printed
    assert "Thresholds for" in printed
    assert "\x1b" not in printed
    page = Page(tmp_path / "report.html")
    assert ("b" in page.tags, len(page.links)) == (False, 2)


def test_a_running_group_warns_of_changed_fields_with_no_labels_at_all(kafka_settings, launch, tmp_path):
    def send(events):
        publish(
            kafka_settings, kafka_settings.input_topic, [[keyed(e["id"], e) for e in events]], partitions=2
        )

    send([{"id": id, **features} for id, features, _ in payments(range(2_000))])
    worker = launch(*serving(kafka_settings, "--metrics-port", "0"))
    eventually(lambda: metric(worker.metrics_url, "stream_gnb_predictions_total") == [2_000])
    assert http_get(f"{worker.metrics_url}/ready")[0] == 200
    steady = summary(kafka_settings)
    assert (steady["workers"], steady["lag"], steady["quality"]) == (1, 0, None)
    assert not any(feature["warning"] for feature in steady["features"])

    changed = payments(range(2_000, 3_000))
    send(
        [
            {"id": id, "amount": x["amount"] * 100, "distance": x["km"], "device": "ios"}
            for id, x, _ in changed
        ]
    )
    eventually(lambda: metric(worker.metrics_url, "stream_gnb_predictions_total") == [3_000])

    warnings = {f["name"]: f["warning"] for f in summary(kafka_settings)["features"] if f["warning"]}
    printed = status(kafka_settings, "--report", tmp_path / "report.html").stdout
    expected = {"amount": "its unit", "km": "vanished", "distance": "appeared", "device": "is not used"}
    assert warnings.keys() == expected.keys()
    for name, words in expected.items():
        assert words in warnings[name]
        assert f"Warning: {warnings[name]}" in printed
        assert f"Warning: {warnings[name]}" in Page(tmp_path / "report.html").texts
        worker.logged(f'The feature "{name}".*{words}')
        assert metric(worker.metrics_url, "stream_gnb_feature_warning", feature=name) == [1]


def test_a_group_that_never_ran_is_one_clear_error(kafka_settings):
    result = status(kafka_settings)

    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "--group-id" in result.stderr
