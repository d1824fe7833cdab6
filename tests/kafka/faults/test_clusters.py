"""Clusters with rules and settings of their own, and brokers that forget a topic for a while."""

import logging
import subprocess
from contextlib import suppress
from importlib import import_module

import pytest
from confluent_kafka.admin import ConfigResource

from stream_gnb.kafka import BrokerUnavailable, Refusal
from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.clients.port import Partition
from stream_gnb.kafka.errors import ClientError
from stream_gnb.kafka.topics import prepare_topics
from stream_gnb.kafka.waiting import Waiter
from stream_gnb.local.jvm import kafka_jars
from tests.kafka.group import CLIENTS, eventually

each_client = pytest.mark.parametrize("client", CLIENTS)

# Topics named "cloud-" get Confluent Cloud's rules, and those named "serverless-" get MSK Serverless's.
HOSTED_POLICY = """
import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;

public class Hosted implements org.apache.kafka.server.policy.CreateTopicPolicy {
    public void configure(Map<String, ?> settings) {}
    public void close() {}

    public void validate(RequestMetadata topic) {
        topic.configs().forEach((key, value) -> {
            boolean refused = topic.topic().startsWith("serverless-") && !key.equals("cleanup.policy")
                || topic.topic().startsWith("cloud-") && (key.equals("min.cleanable.dirty.ratio")
                    || key.equals("segment.bytes") && Long.parseLong(value) < 52428800)
                || topic.topic().startsWith("uncompacted-") && value.equals("compact");
            if (refused) throw new PolicyViolationException(key + " may not be " + value);
        });
    }
}
"""


def own_config(group, topic):
    """The settings that the topic does not take from the cluster."""
    resource = ConfigResource("topic", topic)
    entries = group.admin.describe_configs([resource])[resource].result().values()
    return {entry.name: entry.value for entry in entries if entry.source == 1}


def prepare(group):
    with Clients(group.settings) as clients:
        prepare_topics(clients.admin, group.settings, Waiter(group.settings))


def test_the_state_topic_is_created_with_what_a_hosted_cluster_allows(new_group, start_broker, tmp_path):
    (tmp_path / "Hosted.java").write_text(HOSTED_POLICY)
    subprocess.run(["javac", "-cp", kafka_jars() / "*", tmp_path / "Hosted.java"], check=True)
    broker = start_broker(plugins=tmp_path, properties={"create.topic.policy.class.name": "Hosted"})
    cloud = {"segment.bytes": "52428800", "segment.ms": "300000", "min.compaction.lag.ms": "60000"}
    for client in CLIENTS:
        for service, tuning in (("cloud", cloud), ("serverless", {})):
            group = new_group(broker.bootstrap_servers, client=client, state_topic=f"{service}-{client}")
            group.feed(50)
            group.drain()
            group.assert_exactly_once()
            assert own_config(group, group.settings.state_topic) == {"cleanup.policy": "compact"} | tuning
        with pytest.raises(Refusal, match=r"Kafka refused a setting .*cleanup\.policy may not be compact"):
            new_group(broker.bootstrap_servers, client=client, state_topic="uncompacted-state").drain()


def test_a_new_state_topic_is_tuned_but_keeps_its_markers_for_as_long_as_kafka_does(new_group):
    group = new_group()
    prepare(group)
    config = own_config(group, group.settings.state_topic_name)
    assert config["segment.bytes"] == str(16 * 2**20)
    assert "delete.retention.ms" not in config


@each_client
def test_the_first_releases_marker_retention_is_put_right(new_group, client):
    group = new_group(client=client)
    state = group.settings.state_topic_name
    kept = {"cleanup.policy": "compact", "segment.ms": "300000"}
    group.create_topic(state, 3, kept | {"delete.retention.ms": "60000"})
    prepare(group)
    eventually(lambda: own_config(group, state) == kept | {"delete.retention.ms": "86400000"}, "the change")


def test_a_short_marker_retention_that_somebody_chose_is_only_warned_of(new_group, caplog):
    group = new_group()
    state = group.settings.state_topic_name
    group.create_topic(state, 3, {"cleanup.policy": "compact", "delete.retention.ms": "3600000"})
    with caplog.at_level(logging.WARNING):
        prepare(group)
    assert "delete.retention.ms=3600000. A broker that is away for longer" in caplog.text
    assert own_config(group, state)["delete.retention.ms"] == "3600000"


@each_client
def test_a_topic_that_the_broker_forgets_for_a_while_is_waited_for(new_group, client, monkeypatch):
    """A restarting broker does so only for a moment that a test cannot catch, so its answers are edited."""
    group = new_group(client=client)
    admin = import_module(f"stream_gnb.kafka.clients.{client.replace('-', '_')}").Admin
    describe, forgotten = admin.describe, []

    def forgetful(self, names):
        found = describe(self, names)
        is_running = group.settings.state_topic_name in found and group.settings.input_topic in found
        if len(forgotten) < 3 and (is_running or (forgotten and found)):
            forgotten.append(names)
            return {}
        return found

    monkeypatch.setattr(admin, "describe", forgetful)
    group.feed(50)
    group.drain()
    assert len(forgotten) == 3
    group.assert_exactly_once()


def test_a_worker_whose_input_is_deleted_gives_up_only_after_the_outage_timeout(new_group):
    group = new_group(outage_timeout_seconds=1)
    group.feed(20)
    del group.producer  # It would create the topic again.
    worker = group.start().wait_for("commit")
    group.delete_topic(group.settings.input_topic)
    worker.wait_for(f"{BrokerUnavailable.__name__}: Giving up after").wait_for("is gone")


@each_client
def test_reading_a_deleted_topic_does_not_create_it(new_group, client):
    group = new_group(client=client)
    missing = Partition(f"{group.settings.group_id}-deleted", 0)
    with Clients(group.settings) as clients, suppress(ClientError):
        consumer = clients.consumer(in_group=False)
        consumer.read_from({missing: 0})
        consumer.poll(1, 1)
    assert group.partitions(missing.topic) == 0


def test_one_node_that_wants_three_replicas_names_the_setting(new_group, start_broker):
    setting = "transaction.state.log.replication.factor"
    servers = start_broker(properties={setting: 3}).bootstrap_servers
    for client in CLIENTS:
        group = new_group(servers, client=client, transaction_timeout_ms=1000)
        with pytest.raises(Refusal, match=f"Kafka has {setting}=3, but only 1 of its brokers"):
            group.drain()
        # All that is left to go by when the ACLs hide the broker's settings.
        with Clients(group.settings) as clients, pytest.raises(ClientError, match=setting):
            clients.producer(transactional=True).begin()
