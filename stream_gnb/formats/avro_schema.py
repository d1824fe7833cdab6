"""Split an Avro schema into a plain one, which reads the same bytes, and the logical types.

Avro's libraries trust a record: they loop for as long as it says, and recurse as deep. So they only get plain
schemas, in which every item of an array takes a byte and nothing is recursive. Those have no logical types
or defaults either, on which the libraries disagree.
"""

from collections.abc import Iterator
from itertools import count
from typing import Any, TypeAlias

import msgspec

from stream_gnb.formats import logical as types
from stream_gnb.formats.connect import named_type
from stream_gnb.formats.logical import DAY, MICROSECOND, MILLISECOND, NANOSECOND, Leaf, Logical, Moment
from stream_gnb.formats.registry import Schema
from stream_gnb.formats.table import Declared

Plain: TypeAlias = tuple[Any, Logical | None]

# Avro allows few characters in a field's name. This attribute of a field holds the name that it stands for.
TRUE_NAME = "stream-gnb.name"
DEEPEST_RECORD = 32

_MOST_COLUMNS = 20_000
_PRIMITIVES = {name: name for name in ("null", "boolean", "long", "float", "double", "string")} | {
    "int": "long"
}
_TIMES: dict[str, Any] = {
    "date": Moment(DAY),
    "time-millis": types.time_of_day(MILLISECOND),
    "time-micros": types.time_of_day(MICROSECOND),
} | {
    f"{zone}timestamp-{name}": Moment(unit)
    for zone in ("", "local-")
    for name, unit in {"millis": MILLISECOND, "micros": MICROSECOND, "nanos": NANOSECOND}.items()
}


class NotColumnar(Exception):
    """The schema has a part that is only read record by record."""


def plain_schema(schema: Schema, *, columnar: bool) -> Plain:
    """For fastavro or, if `columnar`, for pyruhvro."""
    top = msgspec.json.decode(schema.text)
    sources = [*map(msgspec.json.decode, schema.references.values()), top]
    return _Translation(dict(_definitions(sources, "")), columnar).of(top, "", 0)


def _full_name(name: str, namespace: str | None) -> str:
    return f"{namespace}.{name}" if namespace and "." not in name else name


def _name_of(definition: dict[str, Any], namespace: str) -> str:
    return _full_name(definition["name"], definition.get("namespace", namespace))


def _definitions(schema: Any, namespace: str) -> Iterator[tuple[str, Any]]:
    if isinstance(schema, list):
        for part in schema:
            yield from _definitions(part, namespace)
    elif isinstance(schema, dict):
        if schema["type"] in ("record", "error", "enum", "fixed"):
            name = _name_of(schema, namespace)
            namespace = name.rpartition(".")[0]
            yield name, schema | {"namespace": namespace}
        fields = [field["type"] for field in schema.get("fields", ())]
        yield from _definitions(
            [*fields, schema["type"], schema.get("items"), schema.get("values")], namespace
        )


class _Translation:
    def __init__(self, definitions: dict[str, Any], columnar: bool) -> None:
        self._definitions, self._columnar = definitions, columnar
        self._names = (f"T{number}" for number in count())
        self._records: dict[tuple[str, int], Plain] = {}
        self._columns = 0

    def of(self, schema: Any, namespace: str, depth: int) -> Plain:
        if isinstance(schema, list):
            return self._union(schema, namespace, depth)
        schema = schema if isinstance(schema, dict) else {"type": schema}
        plain, logical = self._stored(schema, namespace, depth)
        connect_type = named_type(schema.get("connect.name"), schema.get("connect.parameters"))
        if schema.get("logicalType") == "decimal" and logical is types.BINARY:
            return plain, types.decimal(schema.get("scale", 0))
        if plain == "long" and schema.get("logicalType") in _TIMES:
            return plain, _TIMES[schema["logicalType"]]
        return plain, logical if connect_type is None or schema["type"] == "enum" else connect_type

    def _stored(self, schema: dict[str, Any], namespace: str, depth: int) -> Plain:
        match schema["type"]:
            case dict() | list() as inner:
                return self.of(inner, namespace, depth)
            case name if name in _PRIMITIVES:
                return _PRIMITIVES[name], None
            case "bytes":  # pyruhvro has none, but a string is stored alike.
                return "string" if self._columnar else "bytes", types.BINARY
            case "fixed":
                self._only_by_record()
                size = int(schema["size"])
                return {
                    "type": "fixed",
                    "name": next(self._names),
                    "size": size,
                } if size > 0 else "null", types.BINARY
            case "enum":
                return "long", Leaf(dict(enumerate(schema["symbols"])).__getitem__, Declared.CATEGORY)
            case "array":
                items, logical = self.of(schema["items"], namespace, depth)
                if logical is not None or not isinstance(items, str) or items == "null":
                    self._only_by_record()
                items = self._nothing() if items == "null" else items
                return {"type": "array", "items": items}, types.items_of(logical)
            case "map":
                self._only_by_record()
                values, logical = self.of(schema["values"], namespace, depth)
                return {"type": "map", "values": values}, types.items_of(logical)
            case "record" | "error":
                return self._record(schema, _name_of(schema, namespace), depth + 1)
            case name:
                definition = self._definitions.get(_full_name(name, namespace)) or self._definitions[name]
                return self.of(definition, namespace, depth)

    def _record(self, schema: dict[str, Any], name: str, depth: int) -> Plain:
        """A record is written out once for each depth at which it occurs, which unrolls a recursive one."""
        self._columns += len(schema["fields"])
        if depth > DEEPEST_RECORD or self._columns > _MOST_COLUMNS:
            self._only_by_record()
        if depth > DEEPEST_RECORD:
            return self._nothing(), None
        if (name, depth) in self._records and not self._columnar:
            return self._records[name, depth]
        stored, logical = {}, types.Fields({})
        for field in schema["fields"]:
            plain, field_type = self.of(field["type"], name.rpartition(".")[0], depth)
            if plain != "null":
                true_name = field.get(TRUE_NAME, field["name"])
                stored[field["name"] if self._columnar else true_name] = plain  # Columns go by position.
                logical.fields[true_name] = field_type
        record = self._record_of(stored)
        self._records[name, depth] = (record["name"], logical) if stored else ("null", None)
        return (record, logical) if stored else ("null", None)

    def _union(self, branches: list[Any], namespace: str, depth: int) -> Plain:
        parts = [self.of(branch, namespace, depth) for branch in branches]
        values = [logical for plain, logical in parts if plain != "null"]
        if len(parts) == 2 and len(values) == 1:
            return [plain for plain, _ in parts], values[0]
        # A record of one field is stored as that field is, and tells which branch was taken.
        self._only_by_record()
        wrapped = [self._record_of({str(index): plain}) for index, (plain, _) in enumerate(parts)]
        return wrapped, types.OneOf({str(index): logical for index, (_, logical) in enumerate(parts)})

    def _record_of(self, fields: dict[str, Any]) -> dict[str, Any]:
        listed = [{"name": name, "type": plain} for name, plain in fields.items()]
        return {"type": "record", "name": next(self._names), "fields": listed}

    def _nothing(self) -> dict[str, Any]:
        """A type that no bytes fit."""
        return {"type": "enum", "name": next(self._names), "symbols": []}

    def _only_by_record(self) -> None:
        if self._columnar:
            raise NotColumnar
