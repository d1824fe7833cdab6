import json
import random
from datetime import UTC, datetime

import numpy as np
import pytest

from stream_gnb.formats.connect import looks_like_decimal
from stream_gnb.formats.decoder import Json
from stream_gnb.formats.envelopes import Opener
from stream_gnb.formats.json_changes import cut_rows
from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.reader import RecordReader
from stream_gnb.formats.table import Declared
from tests.formats.registries import MANY, avro_bytes, avro_record, debezium_records, records, rows

ROW = {"id": 1, "amount": 12.5}
CHANGES = [
    ({"op": "r", "before": None, "after": ROW}, Kind.INSERT, ROW),
    ({"op": "c", "before": None, "after": ROW}, Kind.INSERT, ROW),
    ({"op": "u", "before": None, "after": ROW}, Kind.UPDATE, ROW),
    ({"op": "u", "before": ROW | {"amount": 1.0}, "after": ROW}, Kind.UPDATE, ROW),
    ({"op": "d", "before": ROW, "after": None}, Kind.SKIPPED, {}),
    ({"op": "t", "before": None, "after": None}, Kind.SKIPPED, {}),
]
SOURCE = {"source": {"connector": "postgresql", "lsn": 7}, "ts_ms": 5}
CHANGE_SCHEMA = avro_record(
    before=["null", avro_record("Value", id="int", amount="double")],
    after=["null", "Value"],
    source=avro_record("Source", connector="string", lsn="long"),
    op="string",
    ts_ms="long",
)


def read(documents, **options):
    return RecordReader(**options).read(records([json.dumps(document).encode() for document in documents]))


@pytest.fixture(params=["bare", "payload", "connect", "avro"])
def encode(request, registry):
    head = registry.add(CHANGE_SCHEMA)
    return {
        "bare": lambda change: json.dumps(change).encode(),
        "payload": lambda change: json.dumps({"payload": change}).encode(),
        "connect": lambda change: json.dumps({"schema": {"type": "struct"}, "payload": change}).encode(),
        "avro": lambda change: head + avro_bytes(CHANGE_SCHEMA, change),
    }[request.param]


@pytest.mark.parametrize("repeats", [1, MANY])
def test_a_change_event_gives_its_row_and_its_kind(registry, encode, repeats):
    changes, kinds, expected = zip(*CHANGES * repeats, strict=True)
    table = registry.read([*(encode(change | SOURCE) for change in changes), None])
    assert (rows(table), table.names) == ([*expected, {}], ["id", "amount"])
    assert table.kinds.tolist() == [*kinds, Kind.TOMBSTONE]


@pytest.mark.parametrize("size", [1, MANY])
def test_a_setting_can_name_a_field_beside_the_row(registry, encode, size):
    reader = registry.reader(paths=["payload.after.id", "payload.ts_ms", "payload.source.lsn"])
    table = reader.read(records([encode(CHANGES[1][0] | SOURCE)] * size))
    assert rows(table) == [ROW | {"ts_ms": 5, "source.lsn": 7}] * size
    assert table.declared == dict.fromkeys(["ts_ms", "source.lsn"], Declared.METADATA)


def test_an_envelope_is_found_anywhere_among_plain_events(registry, encode):
    plain = [json.dumps(ROW).encode()] * 20
    table = registry.read([*plain, encode(CHANGES[2][0] | SOURCE), *plain])
    assert (rows(table), table.kinds[20]) == ([ROW] * 41, Kind.UPDATE)


@pytest.mark.parametrize(
    "event",
    [
        {"op": "c", "before": 10.0, "after": 12.0},
        {"op": "transfer", "after": {"balance": 1}},
        {"op": ["c"], "source": "web"},
        {"schema": "v2", "payload": {"amount": 1}},
        {"schema": {"type": "order"}, "payload": {"amount": 1}, "id": 1},
    ],
)
def test_an_event_that_only_shares_an_envelopes_names_is_left_alone(event):
    assert rows(read([event])) == rows(read([event], open_envelopes=False))


def test_change_events_in_a_batch_read_as_their_documents_do():
    random_, cuts = random.Random(1), 0
    odd = [
        None,
        ROW,
        {"op": "c", "after": 3},
        {"op": "c"},
        {"op": "c", "after": ROW, "payload": CHANGES[2][0]},
    ]
    choices = [change for change, _, _ in CHANGES] * 30 + odd
    for _ in range(100):
        batch = [CHANGES[0][0], *random_.choices(choices, k=30)]
        values = [
            event and json.dumps(random_.choice([event, {"payload": event}])).encode() for event in batch
        ]
        cuts += cut_rows(values, np.arange(31)) is not None
        table = RecordReader().read(records(values))
        general = Opener([]).table_of_documents(Json().documents(values), None, range(31))
        assert (rows(table), table.kinds.tolist()) == (rows(general), general.kinds.tolist())
    assert 30 < cuts < 100


def test_envelopes_can_be_left_shut():
    table = read([{"payload": CHANGES[2][0]}], open_envelopes=False)
    assert (rows(table), table.kinds[0]) == (
        [{"payload.op": "u", "payload.after.id": 1, "payload.after.amount": 12.5}],
        Kind.EVENT,
    )


def test_connects_logical_types_are_read():
    decimal = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    fields = {
        "price": (decimal, "BOI=", 12.5),
        "numeric": (decimal, 3, 3),
        "rate": ({"name": "io.debezium.data.VariableScaleDecimal"}, {"scale": 3, "value": "+x4="}, -1.25),
        "key": (decimal | {"parameters": {"scale": "0"}}, "EAAAAAAAAAE=", 2**60 + 1),
        "at": ({"name": "io.debezium.time.MicroTimestamp"}, 1_500_000, datetime.fromtimestamp(1.5, UTC)),
        "never": ({"name": "io.debezium.time.MicroTimestamp"}, 9223372036825200000, None),
        "day": ({"name": "org.apache.kafka.connect.data.Date"}, 1, datetime(1970, 1, 2, tzinfo=UTC)),
        "grade": ({"name": "io.debezium.data.Enum"}, "1", "1"),
    }
    schema = {"type": "struct", "fields": [part[0] | {"field": name} for name, part in fields.items()]}
    table = read([{"schema": schema, "payload": {name: part[1] for name, part in fields.items()}}])
    assert rows(table) == [{name: part[2] for name, part in fields.items() if part[2] is not None}]
    assert table.declared == dict.fromkeys(["at", "never", "day"], Declared.TIME) | {
        "grade": Declared.CATEGORY
    }


@pytest.mark.parametrize("size", [1, MANY])
def test_connects_logical_types_are_read_in_avro(registry, size):
    decimal = avro_record("Decimal", scale="int", value="bytes")
    row = avro_record(
        "Value",
        rate=["null", decimal | {"connect.name": "io.debezium.data.VariableScaleDecimal"}],
        at={"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"},
        grade={"type": "string", "connect.name": "io.debezium.data.Enum"},
    )
    schema = avro_record(before=["null", row], after=["null", "Value"], op="string")
    after = {"rate": {"scale": 2, "value": b"\x04\xe2"}, "at": 2**62, "grade": "1"}
    head = registry.add(schema)
    table = registry.read(
        [head + avro_bytes(schema, {"op": "c", "after": after | more}) for more in ({}, {"rate": None})]
        * size
    )
    assert rows(table) == [{"rate": 12.5, "grade": "1"}, {"grade": "1"}] * size
    assert table.declared == {"at": Declared.TIME, "grade": Declared.CATEGORY}


def test_odd_envelopes_are_tombstones_or_rejects():
    struct = {"type": "struct"}
    mongo = {"op": "c", "after": '{"a": 1}', "source": {"connector": "mongodb"}}
    odd_schema = struct | {"fields": [1, {"field": [], "name": {}}, {"field": "a", "items": 3}]}
    table = read(
        [
            {"schema": None, "payload": None},
            {"schema": struct, "payload": 3},
            mongo,
            {"schema": odd_schema, "payload": {"a": 1}},
        ]
    )
    assert (rows(table), table.kinds[0]) == ([{}, "json", "json", {"a": 1}], Kind.TOMBSTONE)
    assert "ExtractNewDocumentState" in table.faults[2].reason


def test_a_decimal_without_its_schema_is_told_from_words():
    assert all(map(looks_like_decimal, ["BOI=", "AA==", "AJiWgA=="]))
    assert not any(map(looks_like_decimal, ["fraud", "card", "abc", "==", "", "not=", "x=1"]))


@pytest.mark.parametrize("converter", ["schemas", "bare", "avro"])
@pytest.mark.parametrize("repeats", [1, MANY])
def test_records_that_debezium_wrote(registry, converter, repeats):
    table = registry.read(debezium_records(converter, registry)[:4] * repeats)
    first = {"id": 1, "amount": 12.5, "rate": 1.25, "age_days": 412, "channel": "web", "is_fraud": False}
    second = {"id": 2, "amount": 900, "rate": 0.5, "age_days": 3, "channel": "shop", "is_fraud": False}
    found = rows(table)
    times = [row.pop("created_at", None) for row in found]
    assert found == [first, second, second | {"is_fraud": True}, {}] * repeats
    assert table.kinds.tolist() == [Kind.INSERT, Kind.INSERT, Kind.UPDATE, Kind.SKIPPED] * repeats
    if converter != "bare":
        assert times[0] == datetime(2024, 5, 1, 12, tzinfo=UTC)
        assert table.declared == {"channel": Declared.CATEGORY, "created_at": Declared.TIME}
