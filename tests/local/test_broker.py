import os
import shutil
import signal
import socket
import subprocess

import pytest
from click.testing import CliRunner
from kafka import KafkaAdminClient

from stream_gnb.cli import main
from stream_gnb.local import jvm
from stream_gnb.local.broker import BrokerFailed, LocalBroker
from tests.brokers import require_kafka
from tests.processes import STREAM_GNB, eventually, is_running

ADDRESS = r"(?m)^127\.0\.0\.1:\d+$"


def only_error_line(*arguments):
    result = CliRunner().invoke(main, ["broker", *map(str, arguments)])
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    return line


@pytest.fixture
def install(tmp_path, monkeypatch):
    """An empty PATH and cache folder, and a way to put a shell script on that PATH."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setattr(jvm, "user_cache_path", lambda name: tmp_path / "cache")

    def script(name, body):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)

    return script


def test_missing_java_is_one_line(install):
    assert "needs Java 17 or newer, and none was found. Install" in only_error_line()


@pytest.mark.parametrize(("banner", "version"), [("1.8.0_392", 8), ("11.0.2", 11)])
def test_old_java_is_one_line(install, banner, version):
    install("java", f"echo 'openjdk version \"{banner}\"' >&2")
    assert f"is Java {version}. Install" in only_error_line()


def test_missing_maven_is_one_line(install):
    install("java", "echo 'openjdk version \"21\"' >&2")
    assert "fetched with Maven. Install it" in only_error_line()


def test_a_failed_download_is_not_mistaken_for_kafka_later(install):
    mkdir = shutil.which("mkdir", path=os.defpath)
    install("java", "echo 'openjdk version \"21\"' >&2")
    install("mvn", f"{mkdir} -p target/dependency; : > target/dependency/half.jar; exit 1")
    with pytest.raises(jvm.StreamGNBError, match="Maven could not fetch"):
        jvm.kafka_jars()
    install("mvn", f"{mkdir} -p target/dependency; : > target/dependency/whole.jar")
    assert [jar.name for jar in jvm.kafka_jars().iterdir()] == ["whole.jar"]


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_no_kafka_skips_loudly_and_fails_on_ci(install, monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="NOT TESTED ON KAFKA") as caught:
        require_kafka()
    assert caught.type is outcome


def test_a_port_in_use_is_one_line(kafka_installed):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"127.0.0.1:{port}: Address already in use" in only_error_line("--port", port)


def test_a_broker_that_cannot_start_says_why(start_broker):
    with pytest.raises(BrokerFailed, match=r"num\.partitions"):
        start_broker(properties={"num.partitions": "many"})


def test_topics_outlive_ctrl_c_and_the_jvm_does_not_outlive_kill_9(kafka_installed, launch, tmp_path):
    data_dir = tmp_path / "données de kafka"
    first = launch(*STREAM_GNB, "broker", "--port", 0, "--data-dir", data_dir)
    with KafkaAdminClient(bootstrap_servers=first.logged(ADDRESS)) as admin:
        admin.create_topics(["kept"])
    with pytest.raises(BrokerFailed, match="Another broker is using"), LocalBroker(data_dir):
        pass
    first.press_ctrl_c()
    assert first.wait(60) == 0

    second = launch(*STREAM_GNB, "broker", "--port", 0, "--data-dir", data_dir)
    with KafkaAdminClient(bootstrap_servers=second.logged(ADDRESS)) as admin:
        assert admin.list_topics() == ["kept"]
    family = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True).splitlines()
    (java,) = [pid for pid, parent in map(str.split, family) if int(parent) == second.pid]
    assert is_running(java)
    second.send_signal(signal.SIGKILL)
    eventually(lambda: not is_running(java), 20)


def test_a_folder_from_the_first_release_keeps_its_topics(kafka_installed, tmp_path):
    with (
        LocalBroker(tmp_path, version="4.4.0") as broker,
        KafkaAdminClient(bootstrap_servers=broker.bootstrap_servers) as admin,
    ):
        admin.create_topics(["kept"])
    (tmp_path / "kafka-version").unlink()

    with (
        LocalBroker(tmp_path) as broker,
        KafkaAdminClient(bootstrap_servers=broker.bootstrap_servers) as admin,
    ):
        assert admin.list_topics() == ["kept"]
