import base64
import json
import logging
import uuid

import pytest
from click.testing import CliRunner
from kafka import KafkaAdminClient
from msgspec.structs import replace

from stream_gnb import StreamingGNB
from stream_gnb.cli import main
from stream_gnb.kafka import KafkaSettings, Worker, publish, read_topic
from tests.kafka.secured import KEY_PASSWORD, PASSWORD, USER, secured_broker
from tests.processes import STREAM_GNB, eventually, http_get, metric
from tests.samples import CONFIG, labelled_events

pytestmark = pytest.mark.xdist_group("secured")
each_client = pytest.mark.parametrize("client", ["kafka-python", "confluent"])


@pytest.fixture(scope="module")
def secured(kafka_installed, tmp_path_factory):
    with secured_broker(tmp_path_factory.mktemp("certificates")) as secured:
        yield secured


@pytest.fixture
def owner(secured):
    """The super user's settings for a fresh group, whose input holds 50 events and one bad record."""
    name = uuid.uuid4().hex[:10]
    settings = KafkaSettings(
        bootstrap_servers=secured.broker.bootstrap_servers,
        group_id=name,
        input_topic=f"{name}-in",
        output_topic=f"{name}-out",
    )
    publish(settings, settings.input_topic, [[*labelled_events(50), (b"bad", b"not JSON")]])
    return settings


def login(secured, owner, client, mechanism):
    """Settings by name, for a SASL mechanism or for "certificate"."""
    settings = {name: getattr(owner, name) for name in ("group_id", "input_topic", "output_topic")}
    if mechanism == "certificate":
        settings["security_protocol"] = "SSL"
        settings["ssl_certfile"] = str(secured.files / "client.pem")
        settings["ssl_keyfile"] = str(secured.files / "client.key")
        settings["ssl_password"] = KEY_PASSWORD
    else:
        settings["security_protocol"] = "SASL_SSL"
        settings |= {
            "sasl_mechanism": mechanism,
            "sasl_plain_username": USER,
            "sasl_plain_password": PASSWORD,
        }
    servers = secured.broker.servers(settings["security_protocol"])
    return settings | {
        "client": client,
        "bootstrap_servers": servers,
        "ssl_cafile": str(secured.files / "ca.pem"),
    }


def invoke(settings, *arguments):
    variables = {f"STREAM_GNB_{name.upper()}": value for name, value in settings.items()}
    return CliRunner().invoke(main, list(map(str, arguments)), env=variables, catch_exceptions=False)


def assert_no_secret(text):
    for secret in (PASSWORD, KEY_PASSWORD):
        assert secret not in text
        assert base64.b64encode(secret.encode()).decode().rstrip("=") not in text


@each_client
@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512", "certificate"])
def test_the_documented_acls_suffice_and_no_secret_gets_out(secured, owner, client, mechanism, tmp_path):
    owner = replace(owner, label_topic=f"{owner.group_id}-labels")
    publish(owner, owner.label_topic, [])
    secured.grant_documented_acls(owner)
    settings = login(secured, owner, client, mechanism) | {
        "log_level": "debug",
        "connect_timeout_seconds": "30",
    }

    labels = ("--label-topic", owner.label_topic, "--label-wait-seconds", 60)
    served = invoke(settings, "serve", "--idle-timeout", 0, *labels)
    assert served.exit_code == 0, served.output
    exported = invoke(settings, "export", "--output", tmp_path / "model.gnb")
    assert exported.exit_code == 0, exported.output

    assert sum(StreamingGNB.load(tmp_path / "model.gnb").class_counts.values()) == 50
    written = (owner.output_topic, owner.dead_letter_topic_name, owner.state_topic_name)
    predictions, dead_letters, state = (list(read_topic(owner, topic)) for topic in written)
    assert (len(predictions), len(dead_letters), len(state) > 1) == (50, 1, True)
    model_file = (tmp_path / "model.gnb").read_bytes()
    assert_no_secret(str([served.output, exported.output, predictions, dead_letters, state, model_file]))


@each_client
def test_they_cover_a_reset_and_a_state_topic_that_cannot_be_put_right(secured, owner, client, tmp_path):
    config = {"cleanup.policy": "compact", "delete.retention.ms": "60000"}
    with KafkaAdminClient(bootstrap_servers=owner.bootstrap_servers) as admin:
        admin.create_topics({owner.state_topic_name: {"num_partitions": 2, "configs": config}})
    secured.grant_documented_acls(owner)
    settings = login(secured, owner, client, "PLAIN") | {"connect_timeout_seconds": "30"}

    served = invoke(settings, "serve", "--idle-timeout", 0)
    assert served.exit_code == 0, served.output
    assert "has delete.retention.ms=60000" in served.output
    reset = invoke(settings, "reset", "--save-to", tmp_path / "old.gnb")
    assert reset.exit_code == 0, reset.output


@each_client
def test_an_application_that_logs_everything_logs_no_secret(secured, owner, client, caplog):
    secured.grant_documented_acls(owner)
    settings = login(secured, owner, client, "PLAIN")
    with caplog.at_level(logging.DEBUG):
        counts = Worker(KafkaSettings(**settings, idle_timeout_seconds=0, connect_timeout_seconds=30)).run()
    assert counts.learned == 50
    assert caplog.text
    assert_no_secret(caplog.text)


@each_client
@pytest.mark.parametrize(
    ("mechanism", "mistake", "clue"),
    [
        ("SCRAM-SHA-512", {"sasl_plain_password": f"{PASSWORD}!"}, "authentication"),
        ("PLAIN", {"ssl_cafile": "other-ca.pem"}, "certificate"),
        ("certificate", {"ssl_password": f"{KEY_PASSWORD}!"}, "ssl_password opens"),
        ("PLAIN", {"ssl_cafile": "client.key"}, "no pem certificate"),
        ("PLAIN", {}, "authorization"),
    ],
    ids=["SASL password", "unknown authority", "key password", "not a certificate", "no ACLs"],
)
def test_a_failed_login_is_one_line_that_says_why(
    secured, owner, client, mechanism, mistake, clue, monkeypatch
):
    monkeypatch.chdir(secured.files)
    result = invoke(login(secured, owner, client, mechanism) | mistake, "serve", "--log-level", "error")
    assert result.exit_code == 1
    (line,) = result.output.splitlines()
    assert clue in line.lower()
    assert_no_secret(line)


def test_the_production_example_runs(secured, launch, tmp_path):
    owner = KafkaSettings(
        bootstrap_servers=secured.broker.bootstrap_servers,
        group_id="risk-model",
        input_topic="transactions",
        output_topic="transaction-predictions",
    )
    publish(owner, owner.input_topic, [labelled_events(200)], partitions=2)
    secured.grant_documented_acls(owner)
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    this_site = {
        "STREAM_GNB_BOOTSTRAP_SERVERS": secured.broker.servers("SASL_SSL"),
        "STREAM_GNB_SSL_CAFILE": str(secured.files / "ca.pem"),
        "STREAM_GNB_SASL_PLAIN_PASSWORD_FILE": str(tmp_path / "password"),
        "STREAM_GNB_METRICS_HOST": "127.0.0.1",
        "STREAM_GNB_METRICS_PORT": "0",
    }
    serve = launch(*STREAM_GNB, "serve", "--config", CONFIG / "production.toml", env=this_site)

    eventually(lambda: sum(metric(serve.metrics_url, "stream_gnb_labels_learned_total")) == 200)
    assert_no_secret(http_get(f"{serve.metrics_url}/metrics")[1])
    serve.terminate()
    assert serve.wait(60) == 0
    assert len(list(read_topic(owner, owner.output_topic))) == 200
    assert {json.loads(line).get("worker") for line in serve.log.splitlines()} == {None, 1, 2}
    assert_no_secret(serve.log)
