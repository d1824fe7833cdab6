import json
import math

import polars as pl
import pytest

from stream_gnb.formats.flatten import table_of_documents, table_of_frame
from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.table import Declared
from stream_gnb.plan import BatchReader, EventMapping, PlanError, guess_plan
from tests.plan.reading import batch, described, planned, table
from tests.plan.test_guess import csv_plan

EVENT = {"id": "a", "amount": 12.5, "country": "FR", "label": "ok"}
FEATURES = {"amount": 12.5, "country": "FR"}
SPARK = {"features": {"type": 0, "size": 7, "indices": [4], "values": [1.0]}, "label": 0}
WRAPPED = {"count": 2, "records": [EVENT, EVENT]}


@pytest.fixture(params=[1, 20], ids=["alone", "among its like"])
def count(request):
    return request.param


def test_a_later_number_is_learned_and_anything_else_is_counted(count):
    unused = {"device": "ios", "sent_at": 1_735_689_600, "userId": 7, "day": "2024-01-31"}
    read = batch(planned([EVENT]), [EVENT | unused | {"fee": 0.5, "wait_time": 3, "note": None}] * count)
    assert described(read) == [("a", FEATURES | {"fee": 0.5, "wait_time": 3}, "ok")] * count
    assert read.unused == dict.fromkeys(unused, count)


def test_text_in_a_planned_number_is_rejected(count):
    fault = batch(planned([EVENT]), [EVENT | {"amount": "12 EUR"}] * count).faults[0]
    assert fault.kind == "value" and fault.reason.startswith('"amount" is "12 EUR", which is not a number.')


def test_records_with_the_same_fields_give_dense_rows(count):
    assert batch(planned([EVENT]), [EVENT | {"fee": 1}] * count).rows.values.shape == (count, 2)


def test_wide_sparse_records_give_sparse_rows():
    documents = [{f"word {number}": 1, f"word {number + 1}": 2} for number in range(3_000)]
    read = batch(planned(documents), documents)
    assert read.rows.values.shape == (6_000,)
    assert [features for _, features, _ in described(read)] == documents


@pytest.mark.parametrize(
    ("cells", "missing", "numbers"),
    [
        (["1", "-999", "-999.0", "3"], ("-999",), [1, None, None, 3]),
        (["1", "Infinity"], ("Infinity",), [1, None]),
        (["$12.50", "$1,200.00", "-$3"], ("NA",), [12.5, 1200, -3]),
        (["1,5", "1.200,25", "NA"], ("NA",), [1.5, 1200.25, None]),
    ],
    ids=["placeholder", "infinity", "currency", "decimal commas"],
)
def test_a_value_reads_alike_from_a_table_and_from_json(cells, missing, numbers):
    def native(cell):
        try:
            return json.loads(cell)
        except ValueError:
            return cell

    batches = [csv_plan("x,label\n" + "".join(f'"{cell}",a\n' for cell in cells), missing=missing)[1]]
    for spell in (str, native):
        documents = [{"x": spell(cell), "label": "a"} for cell in cells]
        batches.append(batch(planned(documents, missing=missing), documents))
    for read in batches:
        assert [features.get("x") for _, features, _ in described(read)] == numbers


def test_the_reject_for_infinity_names_missing(count):
    assert "`missing=inf`" in batch(planned([EVENT]), [EVENT | {"amount": math.inf}] * count).faults[0].reason


@pytest.mark.parametrize("twin", ["amount", "country"])
def test_a_record_with_two_spellings_of_one_name_is_rejected(twin, count):
    respelt = {name.upper(): value for name, value in EVENT.items()}
    plan = planned([respelt], saved=planned([EVENT]))
    found = described(batch(plan, [respelt] * count + [respelt | {twin: EVENT[twin]}, EVENT]))
    assert found.pop(-2).reason.startswith(f'Two fields are both read as "{twin}"')
    assert found == [("a", FEATURES, "ok")] * (count + 1)


def test_each_record_gets_its_kind():
    documents = [EVENT, {"id": "a", "label": "ok", "by": "Al"}, None, {"features": {}}, {"id": "b"}, EVENT]
    read = batch(planned([EVENT]), documents, from_label_topic=[False] * 5 + [True])
    assert read.kinds.tolist() == [Kind.EVENT, Kind.LABEL, Kind.TOMBSTONE, Kind.EVENT, Kind.EVENT, Kind.LABEL]
    assert {row: fault.kind for row, fault in read.faults.items()} == {4: "empty"}


@pytest.mark.parametrize("from_label_topic", [False, True])
def test_a_label_may_hold_its_events_id_under_another_name(from_label_topic):
    chargeback = {"id": "c1", "payment_id": "a", "amount": "lots", "label": "fraud"}
    plan = planned([EVENT, chargeback], label_id="payment_id")
    read = batch(plan, [EVENT, chargeback], from_label_topic=[False, from_label_topic])
    assert described(read) == [("a", FEATURES, "ok"), ("a", None, "fraud")]


@pytest.mark.parametrize(
    ("key", "id"),
    [
        (b"p1", "p1"),
        (b'{"id": "p1"}', "p1"),
        (b'{"id": 7}', 7),
        (b'{"a":1,"b":2}', '{"a":1,"b":2}'),
        (b"{", "{"),
    ],
)
def test_a_key_with_one_field_gives_that_field(key, id):
    assert batch(planned([EVENT], id_from_key=True), [EVENT], keys=[key]).ids == [id]
    assert batch(planned([EVENT]), [{"label": "ok"}], keys=[key]).ids == [id]


@pytest.mark.parametrize("part", ["label", "id", "country"])
def test_an_object_in_place_of_one_value_is_rejected(part, count):
    fault = batch(planned([EVENT]), [EVENT | {part: {"is": 1}}] * count).faults[0]
    assert fault.reason.startswith(f'"{part}" is an object or a list')


@pytest.mark.parametrize("setting", ["label", "id", "weight"])
@pytest.mark.parametrize("others", [[], [EVENT | {"part": None}]], ids=["always", "or null"])
def test_a_part_that_is_an_object_in_the_first_records_is_refused_with_its_fields(setting, others):
    with pytest.raises(PlanError, match=f'Pass `{setting}` with one of its fields: "part.int"'):
        planned([EVENT | {"part": {"int": 1}}, *others], **{setting: "part"})


def test_an_object_for_a_label_is_rejected_also_among_the_first_records():
    records = [EVENT, EVENT | {"label": {"string": "ok"}}]
    good, bad = described(batch(planned(records), records))
    assert good == ("a", FEATURES, "ok") and bad.reason.startswith('"label" is an object or a list')


def test_a_name_that_begins_like_the_label_is_only_left_out():
    records = [EVENT | {"label.source": "review"}]
    assert described(batch(planned(records), records)) == [("a", FEATURES, "ok")]


@pytest.mark.parametrize(("record", "shape"), [(SPARK, "sparse vector of Spark"), (WRAPPED, "several rows")])
def test_a_shape_that_would_be_misread_is_refused_by_name(record, shape, count):
    with pytest.raises(PlanError, match=shape):
        guess_plan(table([record] * count), EventMapping(), needs_label=True)
    found = described(batch(planned([EVENT, EVENT, record]), [EVENT] + [record] * count))
    assert found[0] == ("a", FEATURES, "ok") and shape in found[-1].reason


def test_a_decimal_from_connect_names_the_connectors_setting():
    insert = {"op": "c", "before": None, "after": {"id": 1, "amount": "BOI=", "label": "ok"}}
    assert "decimal.handling.mode" in batch(planned([insert]), [insert]).faults[0].reason


def test_weights_and_times_are_read_and_are_not_features():
    documents = [
        {"u": 1, "w": "2", "at": "1970-01-01T00:01:00Z"},
        {"u": 1, "at": "19700101T000005"},
        {"u": 1, "w": "x", "at": "1970-01-01"},
        {"u": 1, "at": "soon"},
    ]
    plan = guess_plan(table(documents), EventMapping(weight="w", time="at"), needs_time=True)
    read = batch(plan, documents)
    assert read.rows.names == ["u"]
    assert (read.rows.weights[:2].tolist(), read.rows.times[:2].tolist()) == ([2, 1], [60, 5])
    assert {row: fault.kind for row, fault in read.faults.items()} == {2: "weight", 3: "time"}


def test_kept_fields_and_headers_are_copied_and_keep_their_roles(count):
    event = {"features": {"amount": 3}, "card": {"holder": {"name": "Al"}, "codes": [1, 2]}}
    reader = BatchReader(planned([event]), keep=("amount", "card", "absent"), keep_header=("trace",))
    read = reader.read(table([event] * count, headers={"trace": [b"t1"] * count}))
    kept = {"amount": 3, "card": event["card"], "absent": None, "trace": "t1"}
    assert {path: values[-1] for path, values in read.kept.items()} == kept
    assert described(read)[-1][1] == {"amount": 3}


def test_a_frame_and_documents_give_the_same_ids_and_categories():
    documents = [{"id": id, "size": 1.5, "code": b"\0\1", "u": 1} for id in (" a ", "", None)]
    tables = [table_of_frame(pl.DataFrame(documents), range(3)), table_of_documents(documents, range(3))]
    for rows in tables:
        read = BatchReader(guess_plan(rows, EventMapping(), categorical=["size", "code"])).read(rows)
        assert described(read) == [
            (id, {"u": 1, "size": 1.5, "code": "0001"}, None) for id in ("a", None, None)
        ]


def test_an_envelopes_own_field_may_be_kept_and_is_never_learned():
    rows = table([EVENT | {"lsn": 7}])
    rows.declared["lsn"] = Declared.METADATA
    for plan in (planned([EVENT]), guess_plan(rows, EventMapping())):
        read = BatchReader(plan, keep=("lsn",)).read(rows)
        assert (described(read), read.kept, read.unused) == ([("a", FEATURES, "ok")], {"lsn": [7]}, {})


def test_a_number_from_delimited_text_is_kept_as_a_number():
    rows = table_of_frame(pl.DataFrame({"amount": [" 6,77", "NA"], "country": ["FR", "NA"]}), [1, 2])
    reader = BatchReader(guess_plan(rows, EventMapping(), fixed_columns=True), keep=("amount", "country"))
    assert reader.read(rows).kept == {"amount": [6.77, None], "country": ["FR", "NA"]}
