"""Records from confluent-kafka's own serializers, on the real broker and the real schema registry."""

import base64
import json
import os
import re
import subprocess
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

from stream_gnb.cli.settings import load_settings
from stream_gnb.formats.registry_settings import RegistrySettings
from stream_gnb.kafka import EventMapping, LateLabels, export_model
from tests.formats.registries import StandIn, avro_record, compile_proto, debezium_records
from tests.kafka.faulty_worker import Fault
from tests.kafka.group import CLIENTS, Group
from tests.processes import STREAM_GNB

CONFIG = Path(__file__).parents[2] / "config"
DAY_MS = 86_400_000
AVRO = avro_record(
    "Payment",
    id="long",
    amount={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    retries="int",
    channel={"type": "enum", "name": "Channel", "symbols": ["WEB", "SHOP"]},
    card=["null", "Card"],
    at={"type": "long", "logicalType": "timestamp-millis"},
    label=["null", "string"],
)
PROTO = """syntax = "proto3"; import "card.proto"; import "google/protobuf/timestamp.proto";
    enum Channel { WEB = 0; SHOP = 1; }
    message Payment {
        int64 id = 1; double amount = 2; int32 retries = 3; Channel channel = 4; Card card = 5;
        google.protobuf.Timestamp at = 6; optional string label = 7;
    }"""
JSON_SCHEMA = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Payment", "type": "object"}


@pytest.fixture
def new_group(bootstrap_servers, tmp_path):
    with ExitStack() as groups:
        yield lambda **settings: groups.enter_context(
            closing(Group(bootstrap_servers, tmp_path, partitions=1, **settings))
        )


@pytest.fixture(scope="module")
def client(registry_url):
    return SchemaRegistryClient({"url": registry_url})


def payments(count):
    random = np.random.default_rng(0)
    for id in range(count):
        fraud = random.random() < 0.3
        yield {
            "id": id,
            "amount": round(random.normal(50 + 30 * fraud, 20), 2),
            "retries": int(random.poisson(0.3 + fraud)),
            "channel": "WEB" if random.random() < 0.4 + 0.4 * fraud else "SHOP",
            "card": None if id % 10 == 9 else {"age": int(random.integers(500))},
            "at": datetime.fromtimestamp(1_700_000_000 + 7 * id, UTC),
            "label": None if id % 7 == 6 else "fraud" if fraud else "ok",
        }


def as_json(payment):
    return payment | {"at": payment["at"].isoformat()}


def produce(group, values, keys=None, topic=None, **placement):
    for value, key in zip(values, keys or [None] * len(values), strict=True):
        group.producer.produce(topic or group.settings.input_topic, value, key, **placement)
    group.send([])


def serializers(client, topic, folder):
    """Each writes a payment, under a subject of its own."""
    client.register_schema(f"{topic}-card", Schema(json.dumps(avro_record("Card", age="int")), "AVRO"))
    avro = AvroSerializer(
        client, Schema(json.dumps(AVRO), "AVRO", [SchemaReference("Card", f"{topic}-card", 1)])
    )
    (folder / "card.proto").write_text('syntax = "proto3"; message Card { int32 age = 1; }')
    message = compile_proto(PROTO, folder)[1]["Payment"]
    protobuf, json_schema = (
        ProtobufSerializer(message, client),
        JSONSerializer(json.dumps(JSON_SCHEMA), client),
    )

    def context(name):
        return SerializationContext(f"{topic}-{name}", "value")

    return (
        lambda payment: avro(payment | {"amount": Decimal(str(payment["amount"]))}, context("avro")),
        lambda payment: protobuf(message(**payment), context("protobuf")),
        lambda payment: json_schema(as_json(payment), context("json")),
    )


@pytest.mark.parametrize("kafka_client", CLIENTS)
def test_each_format_predicts_as_json_does_across_a_kill_and_an_outage(
    new_group, client, registry_url, tmp_path, kafka_client
):
    rows, plain, group = list(payments(1800)), new_group(), new_group(client=kafka_client)
    plain.send(map(as_json, rows))
    plain.drain()
    avro, protobuf, json_schema = serializers(client, group.settings.input_topic, tmp_path)
    with StandIn(upstream=registry_url) as gate:
        gate.authorization, registry = (
            "Bearer open-sesame",
            RegistrySettings(url=gate.url, token="open-sesame"),
        )
        produce(group, [avro(row) for row in rows[:1200]])
        killed = group.start(Fault("offsets", "kill"), settings={"max_poll_records": 500}, registry=registry)
        assert killed.wait_for_exit() == -9
        worker = group.start(registry=registry)
        group.wait_for_predictions(1200)

        gate.status = 503
        produce(group, [protobuf(row) for row in rows[1200:1500]])
        worker.wait_for("is failing (HTTP 503)")
        assert len(group.predictions()) == 1200
        gate.status = None
        produce(group, [(avro, protobuf, json_schema)[row["id"] % 3](row) for row in rows[1500:]])
        group.wait_for_predictions(1800)
        worker.stop()

    assert group.dead_letters() == []
    assert "sesame" not in worker.log
    ours, theirs = (
        [(p["id"], p["prediction"], p["probabilities"]) for p in g.predictions()] for g in (group, plain)
    )
    assert ours == theirs
    assert set(export_model(group.settings).features) == {"amount", "retries", "channel", "card.age"}


def test_a_bad_record_is_a_dead_letter_with_its_bytes_and_a_header_may_name_the_schema(
    new_group, client, registry_url
):
    group = new_group(client="confluent")
    context = SerializationContext(group.settings.input_topic, "value")
    good = AvroSerializer(client, json.dumps(avro_record(amount="double")))({"amount": 1.5}, context)
    bad = [b"\0\0\x7f\0\0" + good[5:], good[:-1]]
    produce(group, [good, *bad])
    produce(group, [good[5:]], headers={"__value_schema_id": good[:5]})
    assert group.drain(registry=RegistrySettings(url=registry_url)).predicted == 2
    letters = group.dead_letters()
    assert [letter["kind"] for letter in letters] == ["schema", "body"]
    assert [base64.b64decode(letter["value_base64"]) for letter in letters] == bad


def drain_by(example, group, registry_url):
    """The example's settings, but for where Kafka and the registry are."""
    settings = load_settings({"config": CONFIG / example, "schema_registry_url": registry_url})
    return group.drain(mapping=settings.events, late_labels=settings.labels, registry=settings.registry)


def test_the_avro_example(new_group, registry_url, tmp_path):
    group = new_group()
    lines = [
        f"{row['id']},{row['amount']},{row['channel']},{row['label'] or 'ok'}\n" for row in payments(200)
    ]
    (tmp_path / "data.csv").write_text("id,Amount (EUR),channel,label\n" + "".join(lines))
    names = {
        name: getattr(group.settings, name)
        for name in ("bootstrap_servers", "group_id", "input_topic", "output_topic")
    }
    variables = {f"STREAM_GNB_{name.upper()}": value for name, value in names.items()}
    variables |= {"STREAM_GNB_SCHEMA_REGISTRY_URL": registry_url}

    def run(*arguments):
        command = [*STREAM_GNB, *arguments, "--config", CONFIG / "avro.toml"]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | variables, text=True)

    run("send", "data.csv", "--label", "label")
    assert {message.value()[0] for message in group.read(group.settings.input_topic)} == {0}
    assert json.loads(run("serve", "--dry-run").splitlines()[-1])["prediction"] in ("ok", "fraud")
    assert drain_by("avro.toml", group, registry_url).learned == 200
    assert set(export_model(group.settings).features) == {"Amount (EUR)", "channel"}


def test_the_protobuf_example(new_group, client, registry_url, tmp_path):
    group = new_group(label_topic=f"chargebacks-{time.time_ns()}")
    topics = group.settings.input_topic, group.settings.label_topic
    text = "".join(re.findall(r"message .*", (CONFIG / "protobuf.toml").read_text()))
    classes = compile_proto(f'syntax = "proto3"; {text}', tmp_path)[1]
    key = AvroSerializer(client, json.dumps(avro_record("Key", id="string")))

    def send(topic, id, message):
        value = ProtobufSerializer(type(message), client)(message, SerializationContext(topic, "value"))
        produce(group, [value], [key({"id": id}, SerializationContext(topic, "key"))], topic)

    for number in range(4):
        send(
            topics[0],
            f"p{number}",
            classes["Payment"](id=f"p{number}", amount=1.5 + number, retries=number % 2),
        )
    send(topics[1], "p1", classes["Chargeback"](id="c1", payment_id="p1", verdict="fraud"))
    send(topics[1], "p2", classes["Chargeback"](verdict="fraud"))  # Only its key names the payment.
    drain_by("protobuf.toml", group, registry_url)
    model = export_model(group.settings)
    assert (model.class_counts, model.mean("fraud", "retries")) == ({"fraud": 2}, 0.5)


def test_the_connect_example(new_group):
    group = new_group()
    produce(group, re.findall(r'\{"schema.*', (CONFIG / "connect.toml").read_text()))
    drain_by("connect.toml", group, None)
    assert [prediction["id"] for prediction in group.predictions()] == [1]
    assert export_model(group.settings).mean("repaid", "amount") == 12.5


@pytest.mark.parametrize("converter", ["schemas", "bare", "avro"])
def test_the_debezium_example_predicts_and_learns_each_row_once(new_group, converter):
    group, start = new_group(), time.time_ns() // 10**6 - 9 * DAY_MS
    group.set_config(group.settings.input_topic, "retention.ms", "-1")
    with StandIn() as registry:
        snapshot, insert, label, delete = debezium_records(converter, registry)
        produce(group, [snapshot, insert, insert, label, label, delete, None], timestamp=start)
        produce(group, [delete] * 40)  # A week has passed.
        counts = drain_by("debezium.toml", group, registry.url)
    assert [prediction["id"] for prediction in group.predictions()] == [1, 2]
    assert (group.dead_letters(), counts.skipped, counts.defaulted) == ([], 43, 1)
    model = export_model(group.settings)
    assert model.class_counts == {True: 1, False: 1}
    assert (model.mean(True, "amount"), model.mean(False, "amount")) == (900, 12.5)


def test_a_table_whose_primary_key_has_another_name_is_joined_by_its_keys(new_group):
    group = new_group()
    for op, is_fraud, numbers in [("c", False, range(40)), ("u", True, range(0, 40, 4))]:
        for number in numbers:
            row = {"payment_id": number, "amount": number % 4, "is_fraud": is_fraud}
            value, key = (
                json.dumps({"op": op, "before": None, "after": row}),
                json.dumps({"payment_id": number}),
            )
            group.producer.produce(group.settings.input_topic, value, key)
    group.send([])
    group.drain(
        mapping=EventMapping(label="is_fraud"), late_labels=LateLabels(wait_seconds=600, default=False)
    )
    assert sorted(prediction["id"] for prediction in group.predictions()) == list(range(40))
    assert export_model(group.settings).class_counts == {True: 10}
