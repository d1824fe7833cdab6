import gzip
import json
import uuid
from codecs import BOM_UTF8

import pytest

from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.reader import RecordReader
from stream_gnb.formats.records import Records
from stream_gnb.formats.table import Declared
from tests.formats.registries import MANY, avro_bytes, avro_record, records, rows

HEAD = b"\0\0\0\0\7"
PROTO = 'syntax = "proto3"; message M { double amount = 1; } message N { int32 n = 1; }'


@pytest.mark.parametrize("start", [BOM_UTF8, HEAD, HEAD + BOM_UTF8], ids=["bom", "head", "both"])
@pytest.mark.parametrize("place", [0, 25])
def test_json_behind_a_bom_or_a_head_needs_no_registry(start, place):
    values = [b'{"n": %d}' % n for n in range(30)]
    values[place] = start + values[place]
    assert rows(RecordReader().read(records(values))) == [{"n": n} for n in range(30)]


def test_without_a_registry_other_formats_name_the_setting():
    table = RecordReader().read(records([HEAD + b"\2a", HEAD + b"{\2", b"\2a\0", b"nonsense"]))
    assert rows(table) == ["schema", "schema", "json", "json"]
    assert ["`schema_registry_url`" in table.faults[i].reason for i in range(4)] == [True, True, True, False]


@pytest.mark.parametrize("repeats", [1, MANY])
def test_formats_and_versions_mix_in_one_batch(registry, repeats):
    first, second = avro_record(amount="int"), avro_record(fee=["null", "double"], amount="double")
    values = [
        b'{"amount": 1}',
        registry.add(first) + avro_bytes(first, {"amount": 2}),
        None,
        registry.add(second) + avro_bytes(second, {"amount": 3.5, "fee": 1}),
        registry.add(PROTO, "PROTOBUF") + b"\0",
        registry.add({"type": "object"}, "JSON") + b'{"amount": 5}',
        b"\0\0\0\1\0unknown",
        registry.add('"string"') + b"\2a",
    ] * repeats
    table = registry.read(values)
    expected = [{"amount": 1}, {"amount": 2}, {}, {"amount": 3.5, "fee": 1}, {"amount": 0}, {"amount": 5}]
    assert rows(table) == [*expected, "schema", "json"] * repeats
    assert table.positions.tolist() == list(range(len(values)))
    assert (table.kinds[2::8] == Kind.TOMBSTONE).all()
    assert table.records.reject(6, table.faults[6]).value == values[6]


def test_a_schemas_guid_may_be_in_a_header(registry):
    guid = uuid.uuid4()
    registry.entries[f"/schemas/guids/{guid}"] = {"schema": PROTO, "schemaType": "PROTOBUF"}
    heads = [b"\1" + guid.bytes + b"\2\2"] * 3
    headers = {
        "__value_schema_id": [*heads, None],
        "__key_schema_id": [registry.add('"long"'), None, None, None],
    }
    table = registry.read(
        [b"\x08\3", b"", None, b'{"n": 4}'], keys=[b"\2", b"\2", None, b"k"], headers=headers
    )
    assert rows(table) == [{"n": 3}, {"n": 0}, {}, {"n": 4}]
    assert list(table.keys) == [1, b"\2", None, b"k"]
    assert set(registry.reader().headers) == set(headers)


def test_keys_are_decoded_where_they_can_be(registry):
    envelope = {"schema": {"type": "struct"}, "payload": {"id": 4}}
    decoded = {
        registry.add('"string"') + b"\4p1": "p1",
        registry.add(avro_record(id="long")) + b"\4": {"id": 2},
        registry.add(PROTO, "PROTOBUF") + b"\2\2\x08\3": {"n": 3},
        registry.add({"type": "string"}, "JSON") + b'"p5"': "p5",
        json.dumps(envelope).encode(): {"id": 4},
    }
    untouched = [b"plain", b'{"id": 1}', (42).to_bytes(8), b"\0\0\0\0\1\x7f", b"", None]
    keys = [*decoded, *untouched]
    assert list(registry.read([b"{}"] * len(keys), keys=keys).keys) == [*decoded.values(), *untouched]
    assert registry.read([b"{}"] * 2, keys=untouched[:2]).keys is None


def test_keys_that_nobody_reads_cost_no_request(registry):
    registry.read([b"{}"], keys=[registry.add('"long"') + b"\2"])
    assert registry.requests == []


def test_nesting_too_deep_for_its_logical_types_is_rejected(registry):
    at = {"title": "org.apache.kafka.connect.data.Date"}
    head = registry.add({"properties": {"at": at, "next": {"items": {"$ref": "#"}}}}, "JSON")
    assert rows(registry.read([head + b'{"next": [' * 400 + b"]}" * 400])) == ["limit"]


def test_a_json_schema_declares_enums_and_times(registry):
    registry.add({"$defs": {"grade": {"enum": [1, 2]}}}, "JSON", subject="grades.json")
    schema = {
        "properties": {
            "grade": {"oneOf": [{"type": "null"}, {"$ref": "grades.json#/$defs/grade"}]},
            "day": {"type": "string", "format": "date"},
            "price": {"title": "org.apache.kafka.connect.data.Decimal", "connect.parameters": {"scale": "2"}},
            "next": {"$ref": "#"},
            "elsewhere": {"$ref": f"{registry.url}/never"},
        }
    }
    event = {"grade": 1, "day": "2024-05-01", "price": "BOI=", "next": {"grade": 2}, "elsewhere": 3}
    table = registry.read([registry.add(schema, "JSON", ["grades.json"]) + json.dumps(event).encode()])
    assert rows(table) == [{"grade": 1, "day": "2024-05-01", "price": 12.5, "next.grade": 2, "elsewhere": 3}]
    assert table.declared == {
        "grade": Declared.CATEGORY,
        "day": Declared.TIME,
        "next.grade": Declared.CATEGORY,
    }
    assert len(registry.requests) == 2


def test_documents_are_whole_records_to_show(registry):
    change = {"op": "d", "before": {"id": 1}, "after": None}
    values = [registry.add(avro_record(n="int")) + b"\2", json.dumps(change).encode(), None, b"{"]
    *good, fault = registry.reader().documents(records(values))
    assert (good, fault.kind) == ([{"n": 1}, change, None], "json")


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (b"\3\0" + bytes(range(16)) + b'{"a": 1}', "AWS Glue"),
        (b"Obj\1\4\x16avro.schema", "whole Avro file"),
        (b"\xc3\1" + bytes(9), "single-object"),
        (gzip.compress(b'{"a": 1}'), "gzip"),
        (b"\0" + (7).to_bytes(8) + b"\2", "as-confluent"),
    ],
    ids=range(5),
)
def test_a_framing_that_no_registry_would_mend_is_named(value, named):
    faults = RecordReader().read(Records([b'{"a": 1}', value], [0, 1])).faults
    assert list(faults) == [1] and named in faults[1].reason and "schema_registry_url" not in faults[1].reason
