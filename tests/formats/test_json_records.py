import json
import random

import pytest

from stream_gnb.formats.flatten import table_of_documents
from stream_gnb.formats.json_records import json_table, parse_json
from stream_gnb.formats.json_uniform import uniform_table
from stream_gnb.formats.kinds import Kind
from tests.plan import generated


def encoded(documents):
    return [d if d is None or isinstance(d, bytes) else json.dumps(d).encode() for d in documents]


def contents(table):
    values = sorted(
        (row, table.paths[field], repr(v)) for row, field, v in table.given(range(len(table.paths)))
    )
    present = {name: table.having([path == name for path in table.paths]).tolist() for name in table.names}
    return table.names, values, present, table.declared


@pytest.mark.parametrize("count", [1, 15, 16])
def test_fields_are_in_the_records_order_at_any_batch_size(count):
    values = [b'{"a":{"b":{"c":1}},"d":{"e":2},"f":3,"g":[4,[5]]}'] * count
    assert json_table(values, range(count)).names == ["a.b.c", "d.e", "f", "g.0", "g.1.0"]


def test_the_short_cut_for_uniform_records_changes_nothing():
    pick, taken = random.Random(0), 0
    for _ in range(400):
        values = encoded(generated.records(pick))
        if quick := uniform_table(values, range(20)):
            taken += 1
            documents, faults = parse_json(values)
            assert (contents(quick), {}) == (contents(table_of_documents(documents, range(20))), faults)
    assert taken > 100


def test_a_rare_field_keeps_the_others_in_columns():
    table = json_table(encoded([{"u": 1}] * 30 + [{"u": 2, "label": "ok"}]), range(31))
    assert (list(table.columns), table.column("label")) == (["u"], [None] * 30 + ["ok"])


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b'[{"u": 1}, {"u": 2}]', "a JSON array of rows"),
        (json.dumps('{"u": 1}').encode(), "encoded twice"),
        (b"3", "The record is 3."),
        (b'{"u": 1e999}', "not valid JSON"),
    ],
)
def test_a_record_that_is_no_object_is_refused_by_its_shape(value, reason):
    table = json_table([b'{"u": 1}'] * 20 + [value, None], range(22))
    assert list(table.faults) == [20] and reason in table.faults[20].reason
    assert table.kinds[21] == Kind.TOMBSTONE
