"""The benchmark's events as confluent-kafka's own serializers write them."""

import json
import tempfile
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from benchmarks.serving_rig import DISTINCT_EVENTS, Record, events
from tests.formats.registries import avro_record, compile_proto

FORMATS = {"avro": "Avro", "protobuf": "Protobuf"}


def framed_events(features: int, classes: int, format: str, registry_url: str) -> Iterator[Record]:
    """Without end. The serializers are slow, so the same events come round again."""
    make_serializer = {"avro": _avro, "protobuf": _protobuf}[format]
    serialize = make_serializer(
        [f"f{n}" for n in range(features)], SchemaRegistryClient({"url": registry_url})
    )
    context = SerializationContext(f"{format}-{features}", MessageField.VALUE)
    plain = islice(events(features, classes), DISTINCT_EVENTS)
    return cycle([(key, serialize(json.loads(value), context)) for key, value in plain])


def _avro(names: list[str], registry: SchemaRegistryClient) -> Callable:
    features = avro_record("Features", **dict.fromkeys(names, "double"))
    return AvroSerializer(
        registry, json.dumps(avro_record(id="string", features=features, label=["null", "string"]))
    )


def _protobuf(names: list[str], registry: SchemaRegistryClient) -> Callable:
    fields = " ".join(f"double {name} = {number};" for number, name in enumerate(names, 1))
    text = f"""syntax = "proto3";
        message Event {{ string id = 1; Features features = 2; optional string label = 3; }}
        message Features {{ {fields} }}"""
    with tempfile.TemporaryDirectory() as folder:
        message = compile_proto(text, Path(folder))[1]["Event"]
    serializer = ProtobufSerializer(message, registry)
    return lambda event, context: serializer(message(**event), context)
