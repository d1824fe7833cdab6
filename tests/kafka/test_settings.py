import subprocess
import sys

import pytest
from rich.pretty import pretty_repr

from stream_gnb import InvalidSetting
from stream_gnb.kafka.settings import KafkaSettings

SECRET = "hunter2-swordfish"
LOGIN = {"security_protocol": "SASL_SSL", "sasl_mechanism": "PLAIN", "sasl_plain_username": "gnb"}


def test_importing_the_settings_loads_no_client_and_no_numpy():
    code = "import sys, stream_gnb.kafka.settings; print({'kafka', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_state_and_dead_letter_topics_are_named_after_the_group():
    settings = KafkaSettings(group_id="fraud")
    assert (settings.state_topic_name, settings.dead_letter_topic_name) == (
        "fraud-state",
        "fraud-dead-letters",
    )


@pytest.mark.parametrize("servers", ["a:1, [::1]:2", ("a:1", "[::1]:2")])
def test_servers_are_text_or_a_list(servers):
    assert KafkaSettings(bootstrap_servers=servers).servers == "a:1,[::1]:2"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"input_topic": "a", "output_topic": "a"}, 'input_topic and output_topic are both "a"'),
        ({"input_topic": "g-state", "group_id": "g"}, "input_topic and state_topic"),
        ({"group_id": "my group"}, "state_topic is"),
        ({"bootstrap_servers": f"gnb:{SECRET}@host:9092"}, "HOST:PORT"),
        ({"bootstrap_servers": "host:99999"}, "HOST:PORT"),
        ({"session_timeout_ms": 0}, "above 0"),
        ({"idle_timeout_seconds": float("nan")}, "0 or more"),
        ({"ssl_cafile": "ca.pem"}, "security_protocol is PLAINTEXT"),
        ({"security_protocol": "SSL", "sasl_plain_password": SECRET}, "security_protocol is SSL"),
        ({"security_protocol": "SASL_SSL"}, "needs a sasl_mechanism"),
        (LOGIN | {"sasl_plain_password": SECRET, "sasl_plain_password_file": "f"}, "Keep one"),
        ({"options": {"isolation_level": "read_uncommitted"}}, "exactly-once"),
        ({"options": {"enable.auto.commit": True}}, "exactly-once"),
        ({"options": {"sasl.password": SECRET}}, r"Set sasl_plain_password in \[kafka\]"),
    ],
)
def test_unsafe_or_impossible_settings_are_refused(settings, message):
    with pytest.raises(InvalidSetting, match=message) as caught:
        KafkaSettings(**settings)
    assert SECRET not in str(caught.value)


def test_each_role_gets_only_the_options_that_it_knows():
    settings = KafkaSettings(options={"linger_ms": 3, "fetch_min_bytes": 9, "client_id": "me"})
    added = {
        role: settings.client_options(role).keys() & settings.options.keys()
        for role in ("producer", "consumer", "admin")
    }
    assert added == {
        "producer": {"linger_ms", "client_id"},
        "consumer": {"fetch_min_bytes", "client_id"},
        "admin": {"client_id"},
    }


def test_options_are_translated_to_names_that_librdkafka_accepts():
    options = {
        "fetch_max_wait_ms": 7,
        "fetch_min_bytes": 9,
        "ssl_check_hostname": False,
        "queued.min.messages": 5,
    }
    given = KafkaSettings(client="confluent", options=options).client_options("consumer")
    assert given == {
        "bootstrap.servers": "127.0.0.1:9092",
        "security.protocol": "PLAINTEXT",
        "fetch.wait.max.ms": 7,
        "fetch.min.bytes": 9,
        "ssl.endpoint.identification.algorithm": "none",
        "queued.min.messages": 5,
    }


@pytest.mark.parametrize("name", ["lingr_ms", "linger.ms"])
def test_an_option_that_the_client_lacks_is_refused_without_its_value(name):
    with pytest.raises(InvalidSetting, match=name) as caught:
        KafkaSettings(options={name: SECRET}).client_options("admin")
    assert SECRET not in str(caught.value)


def test_a_password_is_asked_for_only_on_connecting():
    settings = KafkaSettings(**LOGIN)
    with pytest.raises(InvalidSetting, match="STREAM_GNB_SASL_PLAIN_PASSWORD"):
        settings.client_options("admin")


def test_a_password_file_is_read_afresh_for_each_connection(tmp_path):
    file = tmp_path / "password"
    settings = KafkaSettings(**LOGIN, sasl_plain_password_file=str(file))
    for password in ("old one", "rotated"):
        file.write_text(f"{password}\n")
        assert settings.client_options("admin")["sasl_plain_password"] == password


def test_a_password_given_as_a_file_name_is_not_shown():
    with pytest.raises(InvalidSetting, match="sasl_plain_password_file") as caught:
        KafkaSettings(**LOGIN, sasl_plain_password_file=SECRET).client_options("admin")
    assert SECRET not in str(caught.value)


def test_no_repr_shows_a_secret():
    options = {"proxy_url": f"socks5://gnb:{SECRET}@proxy:1080"}
    settings = KafkaSettings(**LOGIN, sasl_plain_password=SECRET, ssl_password=SECRET, options=options)
    for shown in (
        repr(settings),
        str(settings),
        pretty_repr(settings),
        str(settings.client_options("admin")),
    ):
        assert "gnb" in shown
        assert SECRET not in shown
