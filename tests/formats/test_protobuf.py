from datetime import UTC, datetime

import pytest

from stream_gnb.formats.protobuf import ProtobufFile
from stream_gnb.formats.registry import Schema
from stream_gnb.formats.table import Declared
from tests.formats.registries import (
    MANY,
    assert_changed_bytes_read_alike,
    compile_proto,
    kinds_under_a_memory_cap,
    records,
    rows,
)

BATCH_SIZES = pytest.mark.parametrize("size", [1, MANY], ids=["record", "batch"])
PAYMENT = """
syntax = "proto3";
package shop;
import "google/protobuf/timestamp.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/wrappers.proto";
import "google/type/decimal.proto";
import "google/type/timeofday.proto";
import "confluent/type/decimal.proto";
message Payment {
  enum Channel { WEB = 0; SHOP = 1; }
  message Card { int32 age = 1; string country = 2; }
  uint64 id = 1;
  double amount = 2;
  optional double fee = 3;
  bool online = 4;
  Channel channel = 5;
  Card card = 6;
  google.protobuf.Timestamp at = 7;
  google.protobuf.Duration took = 8;
  google.protobuf.Int32Value tries = 9;
  confluent.type.Decimal price = 10;
  google.type.Decimal tax = 11;
  oneof payer { sint32 account = 12; string guest = 13; }
  repeated float scores = 14;
  google.type.TimeOfDay hour = 15;
}
"""
STORED = {
    "id": 2**63 + 1,
    "amount": 12.5,
    "fee": 0,
    "online": True,
    "channel": "SHOP",
    "card": {"country": "FR"},
    "at": {"seconds": 86_400, "nanos": 250_000_000},
    "took": {"seconds": 1, "nanos": 500_000_000},
    "tries": {"value": 0},
    "price": {"value": b"\x04\xe2", "scale": 2},
    "tax": {"value": "0.20"},
    "account": 0,
    "scores": [0.5, 2],
    "hour": {"hours": 12, "minutes": 30},
}
READ = {
    "id": 2**63 + 1,
    "amount": 12.5,
    "fee": 0,
    "online": True,
    "channel": "SHOP",
    "card.age": 0,
    "card.country": "FR",
    "at": datetime(1970, 1, 2, 0, 0, 0, 250_000, UTC),
    "took": 1.5,
    "tries": 0,
    "price": 12.5,
    "tax": "0.20",
    "account": 0,
    "scores.0": 0.5,
    "scores.1": 2,
    "hour": "12:30:00",
}


@pytest.fixture(scope="module")
def payment(tmp_path_factory):
    descriptor, classes = compile_proto(PAYMENT, tmp_path_factory.mktemp("proto"))
    return descriptor, classes["shop.Payment"]


@pytest.mark.parametrize("registered_as", ["text", "descriptor"])
def test_values_read_as_their_types_say_and_omitted_zeros_are_values(registry, payment, registered_as):
    descriptor, message = payment
    head = registry.add(PAYMENT if registered_as == "text" else descriptor, "PROTOBUF") + b"\0"
    zeros, reader = {"id": 0, "amount": 0, "online": False, "channel": "WEB", "scores": []}, registry.reader()
    for size in (1, MANY):
        table = reader.read(records([head + message(**STORED).SerializeToString(), head] * size))
        assert rows(table) == [READ, zeros] * size
        assert (table.declared["channel"], table.declared["at"]) == (Declared.CATEGORY, Declared.TIME)


@BATCH_SIZES
def test_proto2_and_editions_leave_an_unset_field_missing(registry, size):
    old = registry.add(
        'syntax = "proto2"; message M { optional int32 a = 1 [default = 7]; required int32 b = 2; }',
        "PROTOBUF",
    )
    new = registry.add('edition = "2023"; message M { int32 a = 1; int32 b = 2; }', "PROTOBUF")
    values = [head + b"\0" + body for head in (old, new) for body in (b"\x10\0", b"\x08\1")]
    assert rows(registry.read(values * size)) == [{"b": 0}, {"a": 1}] * 2 * size


def test_maps_lists_dates_and_free_form_values(registry, tmp_path):
    text = """syntax = "proto3"; import "google/protobuf/struct.proto"; import "google/type/date.proto";
        import "google/type/timeofday.proto"; enum Grade { A = 0; B = 1; }
        message M { map<int32, Grade> grades = 1; repeated M parts = 2; google.protobuf.Struct extra = 3;
                    google.type.Date day = 4; google.type.TimeOfDay hour = 5; }"""
    message = compile_proto(text, tmp_path)[1]["M"]
    part = {"day": {"year": 2024, "month": 5, "day": 1}, "hour": {"hours": 12}, "grades": {0: 0}, "parts": []}
    body = message(grades={3: 1, 4: 9}, parts=[part], extra={"x": 2}).SerializeToString()
    table = registry.read([registry.add(text, "PROTOBUF") + b"\0" + body] * MANY)
    assert rows(table)[0] == {
        "grades.3": "B",
        "grades.4": "9",
        "parts.0.grades.0": "A",
        "parts.0.parts": [],
        "parts.0.day": datetime(2024, 5, 1, tzinfo=UTC),
        "parts.0.hour": "12:00:00",
        "extra.x": 2,
    }
    assert table.declared["parts.0.grades.0"] == Declared.CATEGORY


def test_a_short_record_may_stand_for_many_zeros(registry):
    fields = " ".join(f"double f{number} = {number};" for number in range(1, 501))
    head = registry.add(
        f'syntax = "proto3"; message M {{ Wide w = 1; }} message Wide {{ {fields} }}', "PROTOBUF"
    )
    assert rows(registry.read([head + b"\0\x0a\0"])) == [{f"w.f{number}": 0 for number in range(1, 501)}]


def test_indexes_choose_the_message(registry):
    text = """syntax = "proto3"; message A { int32 a = 1; }
        message B { int32 b = 1; map<int32, int32> m = 2; message C { int32 c = 1; } }"""
    head = registry.add(text, "PROTOBUF")
    indexes = [b"\0", b"\2\0", b"\2\2", b"\4\2\0", b"\2\4", b"\2\1", b"\xfe\xff\xff\xff\x0f", b"\x7e"]
    table = registry.read([head + index + b"\x08\1" for index in indexes] + [head])
    assert rows(table) == [{"a": 1}, {"a": 1}, {"b": 1, "m": {}}, {"c": 1}, *["schema"] * 5]


def test_references_may_mix_text_and_descriptors_and_use_confluents_options(registry, tmp_path):
    age = 'syntax = "proto3"; message Age { int32 days = 1; }'
    (tmp_path / "age.proto").write_text(age)
    card = 'syntax = "proto3"; import "age.proto"; message Card { Age age = 1; }'
    registry.add(age, "PROTOBUF", subject="age.proto")
    registry.add(compile_proto(card, tmp_path)[0], "PROTOBUF", ["age.proto"], subject="bank/card.proto")
    top = """syntax = "proto3"; import "bank/card.proto"; import "confluent/meta.proto";
        message M { Card card = 1 [(confluent.field_meta) = { params: [{ key: "a", value: "b" }] }]; }"""
    head = registry.add(top, "PROTOBUF", ["bank/card.proto"])
    assert rows(registry.read([head + b"\0\x0a\4\x0a\2\x08\5"])) == [{"card.age.days": 5}]


def test_a_reference_cannot_name_a_file_outside_the_compilers_folder(registry, tmp_path):
    name = str(tmp_path / "written.proto")
    registry.add('syntax = "proto3";', "PROTOBUF", subject=name)
    head = registry.add('syntax = "proto3"; message M {}', "PROTOBUF", [name])
    assert "no plain relative path" in registry.read([head + b"\0"]).faults[0].reason
    assert list(tmp_path.iterdir()) == []


def test_a_batch_reads_as_its_records_do_one_by_one(registry, payment):
    head, good = registry.add(PAYMENT, "PROTOBUF") + b"\0", payment[1](**STORED).SerializeToString()
    decoder = ProtobufFile(Schema("PROTOBUF", PAYMENT, {})).decoder([0])
    assert_changed_bytes_read_alike(registry.reader(), decoder, head, good)


def test_records_that_claim_too_much_are_refused_under_a_memory_cap(registry):
    fields = " ".join(f"double f{number} = {number};" for number in range(3, 500))
    text = f"""syntax = "proto3"; message Flat {{ string text = 1; }}
        message Tree {{ Tree next = 1; repeated Tree parts = 2; {fields} }}"""
    head, deep = registry.add(text, "PROTOBUF"), b""
    for _ in range(2000):
        deep = b"\x0a" + bytes([len(deep) & 0x7F | 0x80, len(deep) >> 7]) + deep
    damaged = [b"\0\x0a" + b"\xff" * 9 + b"\1", b"\0" + b"\x13" * 100_000, b"\2\2" + deep]
    values = [head + body for body in [*damaged, b"\2\2" + b"\x12\0" * 5000] for _ in range(MANY)]
    assert kinds_under_a_memory_cap(registry, values) == ["body"] * 3 * MANY + ["limit"] * MANY
