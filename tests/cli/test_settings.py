import re
from pathlib import Path

import pytest

from stream_gnb import InvalidSetting
from stream_gnb.cli import serve
from stream_gnb.cli.settings import SETTINGS, load_settings
from stream_gnb.formats.registry_settings import RegistrySettings

SECRET = "hunter2-swordfish"
LOGIN = '[kafka]\nsecurity_protocol = "SASL_SSL"\nsasl_mechanism = "PLAIN"\nsasl_plain_username = "gnb"\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(toml="", variables=None, **flags):
        (tmp_path / "gnb.toml").write_text(toml)
        for name, value in (variables or {}).items():
            monkeypatch.setenv(f"STREAM_GNB_{name}", value)
        return load_settings({"config": tmp_path / "gnb.toml", **flags})

    return load


def test_flag_over_variable_over_toml_over_default(load):
    toml = '[kafka]\ninput_topic = "toml-in"\noutput_topic = "toml-out"\ngroup_id = "toml"'
    settings = load(
        toml, {"INPUT_TOPIC": "variable-in", "OUTPUT_TOPIC": "variable-out"}, input_topic="flag-in"
    )
    kafka = settings.kafka
    assert (kafka.input_topic, kafka.output_topic, kafka.group_id) == ("flag-in", "variable-out", "toml")
    assert kafka.client == "kafka-python"
    assert settings.given == {"input_topic", "output_topic", "group_id"}


def test_absent_flags_override_nothing_but_false_and_zero_do(load):
    toml = '[model]\nadaptive = true\nsmoothing = 2\ncategorical = ["country"]\nreasons = 3'
    model = load(toml, adaptive=False, smoothing=0.0, categorical=(), reasons=None).model
    assert (model.adaptive, model.smoothing, model.categorical, model.reasons) == (False, 0, ("country",), 3)


def test_variables_hold_numbers_booleans_lists_and_tables(load):
    variables = {
        "LABEL_WAIT_SECONDS": "60",
        "ADAPTIVE": "true",
        "IGNORE": "a, b.c",
        "PRIORS": "ok=0.9,fraud=0.1",
        "OPTIONS": '{"linger_ms": 5}',
        "GROUP_ID": "007",
    }
    settings = load(variables=variables)
    assert settings.labels.wait_seconds == 60
    assert settings.model.adaptive is True
    assert settings.events.ignore == ("a", "b.c")
    assert settings.model.priors == {"ok": 0.9, "fraud": 0.1}
    assert (settings.kafka.options, settings.kafka.group_id) == ({"linger_ms": 5}, "007")


def test_classes_in_priors_are_read_like_labels(load):
    assert load(priors="0=0.5,1.0=0.25,007=0.25").model.build().priors == {0: 0.5, 1: 0.25, "007": 0.25}


def test_a_password_variable_overrides_the_tomls_password_file(load):
    kafka = load(f'{LOGIN}sasl_plain_password_file = "absent"', {"SASL_PLAIN_PASSWORD": SECRET}).kafka
    assert kafka.client_options("admin")["sasl_plain_password"] == SECRET


def test_the_registrys_settings_take_a_prefix(load):
    toml = '[registry]\nurl = "http://toml"\nusername = "gnb"\npassword_file = "absent"'
    settings = load(toml, {"SCHEMA_REGISTRY_PASSWORD": SECRET}, schema_registry_url="http://flag")
    assert settings.registry == RegistrySettings(url="http://flag", username="gnb", password=SECRET)
    assert SECRET not in repr(settings)


def test_variables_that_kubernetes_sets_for_a_service_are_passed_over(load):
    links = {"SERVICE_HOST": "10.0.0.1", "PORT": "tcp://10.0.0.1:80", "PORT_80_TCP_PORT": "80"}
    assert load(variables=links | {"METRICS_PORT": "tcp://10.0.0.2:9464"}).given == set()


@pytest.mark.parametrize(
    ("toml", "variables", "message"),
    [
        (f'[kafka]\nsasl_plain_pasword = "{SECRET}"', {}, r"Did you mean sasl_plain_password in \[kafka\]"),
        (f'[kafka]\nlinger_ms = "{SECRET}"', {}, r"go in \[kafka.options\]"),
        ("[kafka]\nsmoothing = 2", {}, r"smoothing in \[model\]"),
        (f'sasl_plain_password = "{SECRET}"', {}, "outside any table"),
        ("[kafak]\na = 1", {}, 'no table "kafak"'),
        (f"[kafka]\nsasl_plain_password = {SECRET}", {}, "not valid TOML.*line 2"),
        (f'[kafka]\nsecurity_protocol = "{SECRET}"', {}, "must be one of PLAINTEXT"),
        (f'[model]\nsmoothing = "{SECRET}"', {}, r"smoothing in \[model\]: Expected `float`"),
        ("[model]\nhalf_life = 5\nhalf_life_seconds = 5", {}, "Keep one"),
        ("", {"SASL_PLAIN_PASWORD": SECRET}, "Did you mean STREAM_GNB_SASL_PLAIN_PASSWORD"),
        ("", {"WORKERS": SECRET}, "STREAM_GNB_WORKERS: Expected `int`"),
        ("", {"WORKERS": "0"}, ">= 1"),
        ("", {"OPTIONS": SECRET}, "not a JSON object"),
        ("", {"PRIORS": SECRET}, "must look like"),
    ],
)
def test_a_mistake_is_named_and_its_value_is_not_shown(load, toml, variables, message):
    with pytest.raises(InvalidSetting, match=message) as caught:
        load(toml, variables)
    assert SECRET not in str(caught.value)


def test_every_flag_of_serve_is_a_setting():
    assert {parameter.name for parameter in serve.command.params} - SETTINGS.keys() == {"config", "dry_run"}


def test_the_manual_lists_exactly_the_settings_there_are():
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    sections = re.findall(r"(?ms)^## `\[(\w+)\]`$(.*?)(?=^## |\Z)", page)
    listed = {
        (table, key)
        for table, text in sections
        for keys in re.findall(r"(?m)^\| (`.*?) \|", text)
        for key in re.findall(r"`(\w+)`", keys)
    }
    assert listed == {(setting.table, setting.key) for setting in SETTINGS.values()}


def test_a_threshold_is_a_class_and_a_probability(load):
    assert load(threshold="a=b=0.25").model.parsed_threshold() == ("a=b", 0.25)
    assert load('[model]\nthreshold = "1=0.5"').model.parsed_threshold() == (1, 0.5)
    for wrong in ("0.5", "fraud", "fraud=20", "fraud=nan", "=0.5"):
        with pytest.raises(InvalidSetting, match=r"such as fraud=0\.2"):
            load(threshold=wrong)
