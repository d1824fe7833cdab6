import json
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from stream_gnb.formats.avro import AvroDecoder
from stream_gnb.formats.registry import Schema
from stream_gnb.formats.table import Declared
from tests.formats.registries import (
    MANY,
    assert_changed_bytes_read_alike,
    avro_bytes,
    avro_record,
    kinds_under_a_memory_cap,
    rows,
)

NOON = datetime(2024, 5, 1, 12, 0, 0, 250_000, UTC)
BATCH_SIZES = pytest.mark.parametrize("size", [1, MANY], ids=["record", "batch"])
MONEY = {"logicalType": "decimal", "precision": 9, "scale": 2}
PAYMENT = avro_record(
    id="long",
    amount={"type": "bytes"} | MONEY,
    fee=["double", "null"],
    online="boolean",
    channel=["null", {"type": "enum", "name": "Channel", "symbols": ["WEB", "SHOP"]}],
    card=["null", avro_record("bank.Card", age="int", country="string")],
    spare_card=["null", "bank.Card"],
    at={"type": "long", "logicalType": "timestamp-millis"},
    seen=["null", {"type": "long", "logicalType": "timestamp-nanos"}],
    day={"type": "int", "logicalType": "date"},
    hour={"type": "long", "logicalType": "time-micros"},
    trace={"type": "string", "logicalType": "uuid"},
    raw="bytes",
    scores={"type": "array", "items": "float"},
    nothing="null",
)
STORED = {
    "id": 2**60 + 1,
    "amount": Decimal("-12.50"),
    "fee": None,
    "online": True,
    "channel": "SHOP",
    "card": {"age": 412, "country": "FR"},
    "spare_card": None,
    "at": NOON,
    "seen": int(NOON.timestamp() * 1000) * 10**6 + 7,
    "day": date(2024, 5, 1),
    "hour": time(12, 30),
    "trace": uuid.UUID(int=5),
    "raw": b"\xff",
    "scores": [0.5, 2.0],
}
READ = {
    "id": 2**60 + 1,
    "amount": -12.5,
    "online": True,
    "channel": "SHOP",
    "card.age": 412,
    "card.country": "FR",
    "at": NOON,
    "seen": NOON,
    "day": datetime(2024, 5, 1, tzinfo=UTC),
    "hour": "12:30:00",
    "trace": str(uuid.UUID(int=5)),
    "raw": b"\xff",
    "scores.0": 0.5,
    "scores.1": 2.0,
}


@BATCH_SIZES
def test_values_read_as_their_types_say(registry, size):
    table = registry.read([registry.add(PAYMENT) + avro_bytes(PAYMENT, STORED)] * size)
    assert rows(table) == [READ] * size
    assert [name for name in table.names if name in READ] == list(READ)
    assert table.declared["channel"] == Declared.CATEGORY
    assert {table.declared[name] for name in ("at", "seen", "day", "hour")} == {Declared.TIME}


@BATCH_SIZES
def test_maps_unions_fixed_and_lists_of_records(registry, size):
    grade = {"type": "enum", "name": "Grade", "symbols": ["A", "B"]}
    schema = avro_record(
        counts={"type": "map", "values": "int"},
        either=["null", "int", grade, {"type": "fixed", "name": "Price", "size": 4} | MONEY],
        lines={"type": "array", "items": avro_record("Line", price="Price", grade="Grade")},
        empty=avro_record("Empty"),
    )
    head = registry.add(schema)
    event = {"counts": {"a": 1}, "lines": [{"price": Decimal("1.25"), "grade": "B"}], "empty": {}}
    table = registry.read(
        [head + avro_bytes(schema, event | {"either": v}) for v in (1, "B", Decimal(3))] * size
    )
    common = {"counts.a": 1, "lines.0.price": 1.25, "lines.0.grade": "B"}
    assert rows(table) == [common | {"either": value} for value in (1, "B", 3.0)] * size
    assert table.declared["lines.0.grade"] == Declared.CATEGORY


@BATCH_SIZES
def test_a_union_of_referenced_records_is_several_kinds_of_event(registry, size):
    registry.add(avro_record("shop.Card", age="int"), subject="card")
    registry.add(avro_record("shop.Sale", card="Card"), references=["card"], subject="sale")
    registry.add(avro_record("shop.Refund", days="int"), subject="refund")
    head = registry.add(["shop.Sale", "shop.Refund"], references=["sale", "refund"])
    assert (
        rows(registry.read([head + b"\0\2", head + b"\2\4"] * size)) == [{"card.age": 1}, {"days": 2}] * size
    )


@BATCH_SIZES
@pytest.mark.parametrize(
    "body",
    [b"", b"\2a\0", b"\2a\0\1\0", b"\2\xff\0\1", b"\2a\4\1", b"\2a\1\1", b"\xfe\xff\xff\xff\xff\x7fa\0\1"],
    ids=["empty", "cut", "too long", "not UTF-8", "no such symbol", "negative symbol", "huge text"],
)
def test_a_damaged_body_is_rejected_and_its_neighbours_are_read(registry, size, body):
    head = registry.add(
        avro_record(text="string", kind={"type": "enum", "name": "K", "symbols": ["A"]}, on="boolean")
    )
    good = [head + b"\2a\0\1"] * size
    expected = [{"text": "a", "kind": "A", "on": True}] * size
    assert rows(registry.read([*good, head + body, *good])) == [*expected, "body", *expected]


def test_a_batch_reads_as_its_records_do_one_by_one(registry):
    head = registry.add(PAYMENT)
    decoder = AvroDecoder(Schema("AVRO", json.dumps(PAYMENT), {}))
    assert_changed_bytes_read_alike(registry.reader(), decoder, head, avro_bytes(PAYMENT, STORED))


def test_records_that_claim_too_much_are_refused_under_a_memory_cap(registry):
    huge = avro_bytes("long", 2**50)
    cases = [
        (avro_record(a={"type": "array", "items": "null"}), huge + b"\0"),
        (avro_record(a={"type": "array", "items": avro_record("Empty", b="null")}), huge + b"\0"),
        (avro_record(a={"type": "array", "items": "double"}), huge + bytes(8)),
        (avro_record(a={"type": "map", "values": "null"}), huge + bytes(8)),
        (avro_record(a="bytes"), huge),
        (avro_record(next=["null", "Event"]), b"\2" * 150_000 + b"\0"),
        (avro_record(left="Event", right="Event"), b""),
    ]
    values = [registry.add(schema) + body for schema, body in cases for _ in range(MANY)]
    flags = registry.add(avro_record(a={"type": "array", "items": avro_record("Flag", on="boolean")}))
    values.append(flags + avro_bytes("long", 4_000_000) + bytes(4_000_001))
    assert kinds_under_a_memory_cap(registry, values) == ["body"] * 7 * MANY + ["limit"]


def test_a_recursive_schema_is_read(registry):
    head = registry.add(avro_record(n="int", next=["null", "Event"]))
    assert rows(registry.read([head + b"\2\2\4\0"] * MANY)) == [{"n": 1, "next.n": 2}] * MANY
