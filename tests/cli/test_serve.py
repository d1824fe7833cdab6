import json
import os
import signal
import socket

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from stream_gnb import StreamingGNB
from stream_gnb.cli import main
from stream_gnb.kafka import KafkaSettings, export_model, publish, read_topic
from tests.processes import STREAM_GNB, eventually, http_get, is_running, metric
from tests.samples import CONFIG, keyed, labelled_events


def flags(settings):
    names = ("bootstrap_servers", "group_id", "input_topic", "output_topic")
    return [f"--{name.replace('_', '-')}={getattr(settings, name)}" for name in names]


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def serve_to_the_end(settings, *arguments):
    result = invoke("serve", *flags(settings), "--idle-timeout", 0, *arguments)
    assert result.exit_code == 0, result.output
    return [json.loads(value) for _, value in read_topic(settings, settings.output_topic)]


def learned(serve):
    return metric(serve.metrics_url, "stream_gnb_labels_learned_total")


def test_the_local_example_serves_and_exports(kafka_settings, tmp_path):
    publish(kafka_settings, kafka_settings.input_topic, [labelled_events(100)])
    config = ("--config", CONFIG / "local.toml")
    predictions = serve_to_the_end(kafka_settings, *config)
    assert [prediction["prediction"] for prediction in predictions[-4:]] == ["fraud", "ok", "ok", "ok"]
    assert "amount" in str(predictions[-1]["reasons"])

    result = invoke("export", *config, *flags(kafka_settings), "--output", tmp_path / "model.gnb")
    assert "2 classes, 2 features, a total weight of 100" in result.stderr
    assert StreamingGNB.load(tmp_path / "model.gnb").class_counts == {"fraud": 25, "ok": 75}


def test_the_late_labels_example_joins_its_own_sample_records(kafka_settings):
    example = CONFIG / "late-labels.toml"
    payment, chargeback = (
        json.loads(line[1:]) for line in example.read_text().splitlines() if "#   {" in line
    )
    settings = replace(kafka_settings, label_topic=f"{kafka_settings.group_id}-labels")
    publish(settings, settings.input_topic, [[keyed("p1", payment)]], partitions=2)
    publish(settings, settings.label_topic, [[keyed("p1", chargeback)]], partitions=2)

    predictions = serve_to_the_end(settings, "--config", example, "--label-topic", settings.label_topic)
    assert [prediction["id"] for prediction in predictions] == ["p1"]
    model = export_model(settings)
    assert model.class_counts == {"fraud": 1}
    assert model.mean("fraud", "payment.card.age_days") == 412
    assert model.category_counts("fraud", "payment.card.country") == {"FR": 1}
    assert "payment.card.holder" not in model.features


def test_a_warm_start_brings_its_own_settings(kafka_settings, tmp_path):
    start = StreamingGNB(smoothing=3, categorical=["country"])
    start.learn_one({"amount": 20.0, "country": "FR"}, "ok")
    start.save(tmp_path / "start.gnb")
    publish(kafka_settings, kafka_settings.input_topic, [labelled_events(8)])
    warm_start = ("--warm-start", tmp_path / "start.gnb")

    contradicted = invoke("serve", *flags(kafka_settings), *warm_start, "--smoothing", 2, "--idle-timeout", 0)
    assert (contradicted.exit_code, "smoothing" in contradicted.stderr) == (1, True)
    serve_to_the_end(kafka_settings, *warm_start)
    model = export_model(kafka_settings)
    assert (model.smoothing, model.class_counts) == (3, {"fraud": 2, "ok": 7})


def test_a_half_life_in_rows_is_refused():
    result = invoke("serve", "--half-life", 100, "--bootstrap-servers", "127.0.0.1:0")
    assert (result.exit_code, "Use --half-life-seconds" in result.stderr) == (1, True)


def test_with_json_logs_the_last_error_is_json_too():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        arguments = ["serve", "--bootstrap-servers", address, "--log-format", "json"]
        result = CliRunner().invoke(main, arguments, env={"STREAM_GNB_CONNECT_TIMEOUT_SECONDS": "0.5"})
    last = [json.loads(line) for line in result.stderr.splitlines()][-1]
    assert (result.exit_code, last["level"], address in last["message"]) == (1, "error", True)


def test_exporting_an_unknown_group_writes_nothing(kafka_settings, tmp_path):
    result = invoke("export", *flags(kafka_settings), "--output", tmp_path / "model.gnb")
    assert (result.exit_code, kafka_settings.group_id in result.stderr) == (1, True)
    assert not (tmp_path / "model.gnb").exists()


def test_one_worker_reports_its_figures_and_exits_0_on_ctrl_c(kafka_settings, launch):
    publish(kafka_settings, kafka_settings.input_topic, [[*labelled_events(400), (None, b"{")]])
    serve = launch(*STREAM_GNB, "serve", *flags(kafka_settings), "--metrics-port", 0)
    url = serve.metrics_url
    eventually(
        lambda: metric(url, "stream_gnb_rejects_total") == [1] and metric(url, "stream_gnb_lag") == [0]
    )
    assert learned(serve) == [400]
    assert metric(url, "stream_gnb_rolling_accuracy")[0] > 0.95
    assert http_get(f"{url}/health") == (200, "ok\n")
    serve.press_ctrl_c()
    assert serve.wait(60) == 0
    assert "predicted=400 learned=400 rejected=1" in serve.log


def test_health_fails_during_an_outage_and_recovers_after_it(start_broker, launch):
    broker = start_broker()
    settings = KafkaSettings(bootstrap_servers=broker.bootstrap_servers)
    publish(settings, settings.input_topic, [labelled_events(10)])
    impatient = {"STREAM_GNB_STUCK_AFTER_SECONDS": "2"}
    serve = launch(*STREAM_GNB, "serve", *flags(settings), "--metrics-port", 0, env=impatient)
    health = f"{serve.metrics_url}/health"
    eventually(lambda: learned(serve) == [10] and http_get(health)[0] == 200)
    broker.kill()
    eventually(lambda: http_get(health)[0] == 503)
    broker.start()
    eventually(lambda: http_get(health)[0] == 200)


def test_a_killed_worker_is_replaced_and_nothing_is_learned_twice(kafka_settings, launch):
    publish(kafka_settings, kafka_settings.input_topic, [labelled_events(200)], partitions=2)
    serve = launch(*STREAM_GNB, "serve", *flags(kafka_settings), "--workers", 2, "--metrics-port", 0)
    eventually(lambda: sum(learned(serve)) == 200)

    os.kill(serve.worker_pids()[0], signal.SIGKILL)
    publish(kafka_settings, kafka_settings.input_topic, [labelled_events(200, first=200)])
    serve.logged("Worker 1 was killed by signal 9. Restarting it")
    eventually(lambda: metric(serve.metrics_url, "stream_gnb_lag", worker="1") == [0])
    eventually(lambda: metric(serve.metrics_url, "stream_gnb_lag") == [0, 0])
    serve.terminate()
    assert serve.wait(60) == 0
    assert not any(map(is_running, serve.worker_pids()))
    assert len(list(read_topic(kafka_settings, kafka_settings.output_topic))) == 400
    assert export_model(kafka_settings).class_counts == {"fraud": 100, "ok": 300}


@pytest.mark.parametrize("workers", [1, 2])
def test_a_missing_input_topic_is_one_error_and_no_retry(kafka_settings, workers):
    result = invoke("serve", *flags(kafka_settings), "--workers", workers, "--log-level", "warning")
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    assert f'"{kafka_settings.input_topic}" does not exist' in line
