"""A schema gives every record every field, so a late label has its features as null, or unset."""

import pytest

from stream_gnb.formats.decoder import BinaryDecoder
from stream_gnb.formats.kinds import Kind
from stream_gnb.plan import BatchReader, EventMapping, guess_plan
from tests.formats.registries import MANY, avro_bytes, avro_record, compile_proto, records


def in_avro(registry, holder, tmp_path):
    schema = avro_record(
        id="int",
        label=["null", "string"],
        **{holder: ["null", avro_record("Data", amount=["null", "double"])]},
    )
    head = registry.add(schema)
    return lambda **fields: head + avro_bytes(schema, fields)


def in_protobuf(registry, holder, tmp_path):
    text = f"""syntax = "proto3"; message Event {{ message Data {{ optional double amount = 1; }}
        int32 id = 1; optional string label = 2; Data {holder} = 3; }}"""
    head, message = registry.add(text, "PROTOBUF") + b"\0", compile_proto(text, tmp_path)[1]["Event"]
    return lambda **fields: head + message(**fields).SerializeToString()


@pytest.mark.parametrize("writer", [in_avro, in_protobuf])
@pytest.mark.parametrize("holder", ["features", "data"])
@pytest.mark.parametrize("size", [1, MANY], ids=["record", "batch"])
def test_null_features_make_a_late_label_and_missing_values_do_not(registry, writer, holder, size, tmp_path):
    write, mapping = (
        writer(registry, holder, tmp_path),
        EventMapping(features=None if holder == "features" else holder),
    )
    values = [
        write(id=1, label=None, **{holder: {"amount": 1.5}}),
        write(id=1, label="ok", **{holder: None}),
        write(id=2, label="ok", **{holder: {"amount": None}}),
    ]
    table = registry.reader(paths=mapping.paths).read(records(values * size))
    batch = BatchReader(guess_plan(table, mapping)).read(table)
    assert (batch.kinds.tolist(), batch.faults) == ([Kind.EVENT, Kind.LABEL, Kind.EVENT] * size, {})


def test_a_null_record_has_no_fields_in_a_batch_as_alone(registry, monkeypatch):
    inner = avro_record("Inner", code="int", parts={"type": "array", "items": "double"})
    schema = avro_record(id="int", card=["null", avro_record("Card", age="double", shop=["null", inner])])
    cards = [None, {"age": 1.0, "shop": None}, {"age": 2.0, "shop": {"code": 3, "parts": [4.0, 5.0]}}]
    values = [registry.add(schema) + avro_bytes(schema, {"id": 1, "card": card}) for card in cards]

    def fields(table, row):
        return sorted(p for p in set(table.paths) if table.having([p == q for q in table.paths])[row])

    alone = [fields(registry.reader().read(records([value])), 0) for value in values]
    monkeypatch.delattr(BinaryDecoder, "documents")
    table = registry.reader().read(records(values * MANY))
    assert [fields(table, row) for row in range(3)] == alone
    assert alone[:2] == [["card", "id"], ["card.age", "card.shop", "id"]]
