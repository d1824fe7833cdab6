import json

import pytest
from click.testing import CliRunner
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from stream_gnb.cli import main
from stream_gnb.kafka.state import encoding
from tests.formats.registries import avro_record
from tests.kafka.group import CLIENTS
from tests.processes import STREAM_GNB


def tail(group, topic, *flags):
    connection = ["--bootstrap-servers", group.settings.servers, "--client", group.settings.client]
    result = CliRunner().invoke(main, ["tail", "--topic", topic, *connection, *flags], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert result.stdout.replace("\n", "").isprintable()
    return list(map(json.loads, result.stdout.splitlines()))


@pytest.mark.parametrize("client", CLIENTS)
def test_each_of_a_groups_topics_is_shown(new_group, client, monkeypatch):
    monkeypatch.setattr(encoding, "PIECE_BYTES", 200)
    group = new_group(partitions=1, client=client)
    settings, events = group.settings, group.draw(30)
    group.send([*events, b"not JSON"])
    group.drain()

    assert tail(group, settings.input_topic, "--from-start", "--count", "2") == events[:2]
    assert tail(group, settings.output_topic, "--to-end") == group.predictions()
    assert tail(group, settings.dead_letter_topic_name, "--to-end") == group.dead_letters()
    state = {entry["entry"]: entry for entry in tail(group, settings.state_topic_name, "--to-end")}
    assert state["manifest"]["group"] == settings.group_id
    assert sum(state["snapshot/0"]["shard"]["classes"].values()) == 30
    assert state["snapshot/0"]["progress"]["events"]["next"] == 31


def test_any_record_is_one_line_that_a_terminal_does_not_obey(new_group):
    group = new_group(partitions=1)
    topic, text = group.settings.input_topic, "café \x1b[2J \x9b2J \u202e\n\u2028"
    for key, value in [
        (b"manifest", json.dumps({text: text}, indent=1)),
        (b"\xff", text),
        (b"k", b"\xff"),
        (b"k", None),
    ]:
        group.producer.produce(topic, value, key)
    group.send([])

    document, not_json, not_text, tombstone = tail(group, topic, "--to-end", "--keys")
    assert document == {"partition": 0, "offset": 0, "key": "manifest", "value": {text: text}}
    assert (not_json["key_base64"], not_json["value"]["value"]) == ("/w==", text)
    assert not_text["value"].keys() == {"unreadable", "value_base64"}
    assert tombstone["value"] is None


def test_avro_is_decoded_or_the_flag_is_named(new_group, registry_url):
    group = new_group(partitions=1)
    topic, event = group.settings.input_topic, {"id": "p1", "amount": 12.5}
    schema = json.dumps(avro_record(id="string", amount="double"))
    serialize = AvroSerializer(SchemaRegistryClient({"url": registry_url}), schema)
    group.send([serialize(event, SerializationContext(topic, MessageField.VALUE))])

    assert tail(group, topic, "--to-end", "--schema-registry-url", registry_url) == [event]
    assert "--schema-registry-url" in tail(group, topic, "--to-end")[0]["unreadable"]


def test_by_default_it_waits_for_new_records_and_shows_only_committed_ones(new_group, launch):
    group = new_group(partitions=1)
    old, aborted, new = group.draw(3)
    group.send([old])
    flags = ("--bootstrap-servers", group.settings.servers, "--topic", group.settings.input_topic)
    command = launch(*STREAM_GNB, "tail", *flags, "--count", 1)
    command.logged("Waiting for new records")
    producer = group.new_producer(**{"transactional.id": group.settings.group_id})
    producer.init_transactions()
    producer.begin_transaction()
    group.send([aborted], producer=producer)
    producer.abort_transaction()
    group.send([new])
    assert command.wait(60) == 0
    assert [json.loads(line) for line in command.log.splitlines() if line.startswith("{")] == [new]
