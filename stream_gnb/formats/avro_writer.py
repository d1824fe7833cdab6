"""Write events as Avro in Confluent's framing."""

import io
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from stream_gnb.formats.avro_schema import TRUE_NAME
from stream_gnb.formats.extras import needing_extra
from stream_gnb.formats.framing import head_for
from stream_gnb.formats.registry import Registry
from stream_gnb.formats.registry_settings import RegistrySettings

with needing_extra("avro"):
    import fastavro

_AVRO_TYPES = {float: "double", int: "long", str: "string"}


def avro_writer(
    settings: RegistrySettings, subject: str, fields: Mapping[str, Any]
) -> Callable[[Iterable[Mapping[str, Any]]], list[bytes]]:
    """Register a schema, and give the function that encodes events by it.

    `fields` has float, int or str for each name, or the fields of a nested record. Any may be absent.
    """
    record = _Record("Event", fields)
    head = head_for(Registry(settings).register(subject, msgspec.json.encode(record.schema).decode()))
    schema = fastavro.parse_schema(record.schema)

    def encode(event: Mapping[str, Any]) -> bytes:
        body = io.BytesIO()
        fastavro.schemaless_writer(body, schema, record.datum(event))
        return head + body.getvalue()

    return lambda events: list(map(encode, events))


class _Record:
    def __init__(self, name: str, fields: Mapping[str, Any]) -> None:
        self.schema: dict[str, Any] = {"type": "record", "name": name, "fields": []}
        self._fields: dict[str, tuple[str, Callable[[Any], Any]]] = {}
        for true_name, kind in fields.items():
            avro_name = re.sub(r"^(?=\d|$)|\W", "_", true_name, flags=re.ASCII)
            while avro_name in self._fields or (avro_name != true_name and avro_name in fields):
                avro_name += "_"
            nested = _Record(f"{name}_{avro_name}", kind) if isinstance(kind, Mapping) else None
            self._fields[avro_name] = true_name, nested.datum if nested else _CONVERSIONS[kind]
            field = {
                "name": avro_name,
                "type": ["null", nested.schema if nested else _AVRO_TYPES[kind]],
                "default": None,
            }
            self.schema["fields"].append(field if avro_name == true_name else field | {TRUE_NAME: true_name})

    def datum(self, event: Mapping[str, Any]) -> dict[str, Any]:
        return {
            avro_name: None if (value := event.get(true_name)) is None else convert(value)
            for avro_name, (true_name, convert) in self._fields.items()
        }


_CONVERSIONS: dict[type, Callable[[Any], Any]] = {
    float: lambda number: None if math.isnan(number) else float(number),
    int: int,
    str: lambda value: value if isinstance(value, str) else msgspec.json.encode(value).decode(),
}
