"""The examples and tables of docs/operating.md. Its ACLs are in test_security.py."""

import re
import time
from pathlib import Path

import pytest

from stream_gnb.cli.settings import load_settings
from stream_gnb.kafka import MonitoringSettings, metrics_endpoint, publish
from stream_gnb.service.metrics import Status
from tests.processes import http_get
from tests.samples import labelled_events

PAGE = (Path(__file__).parents[2] / "docs" / "operating.md").read_text()


def blocks(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", PAGE)


def test_the_page_names_exactly_the_metrics_there_are():
    with metrics_endpoint(MonitoringSettings(metrics_port=0), lambda: [Status(time.monotonic())]) as url:
        served = re.findall(r"# TYPE (\w+)", http_get(f"{url}/metrics")[1])
    assert set(re.findall(r"stream_gnb_\w+", PAGE)) == set(served)


@pytest.mark.parametrize("toml", blocks("toml"), ids=["SASL", "certificate"])
def test_the_security_examples_are_valid_settings(toml, tmp_path):
    (tmp_path / "example.toml").write_text(toml)
    assert load_settings({"config": tmp_path / "example.toml"}).kafka.security_protocol.endswith("SSL")


def test_the_python_example_counts_what_its_worker_learns(kafka_settings):
    publish(kafka_settings, kafka_settings.input_topic, [labelled_events(10)])
    (code,) = blocks("python")
    names = ("bootstrap_servers", "group_id", "input_topic", "output_topic")
    here = {name: getattr(kafka_settings, name) for name in names} | {"idle_timeout_seconds": 0}
    code, replaced = re.subn(r'bootstrap_servers=".*?"', "**here", code.replace("9464", "0"))
    assert replaced == 1
    exec(code, scope := {"here": here})
    assert scope["monitor"].status.counts.learned == 10
