"""A group that began without a plan reads by its settings alone."""

import pytest

from stream_gnb.formats.json_records import MOST_RECORD_BYTES
from stream_gnb.plan import EventMapping, Plan
from tests.plan.reading import batch, described


@pytest.fixture(params=[1, 20], ids=["alone", "among its like"])
def decode(request):
    def decode(document, categorical=(), keys=None, **mapping):
        plan = Plan.unguessed(EventMapping(**mapping), categorical)
        return described(batch(plan, [document] * request.param, keys=keys and keys * request.param))[-1]

    return decode


def test_a_default_event(decode):
    assert decode({"id": "a1", "features": {"amount": 12.5}, "label": "ok", "note": 3}) == (
        "a1",
        {"amount": 12.5},
        "ok",
    )


def test_a_flat_record(decode):
    assert decode({"id": 7, "amount": 3, "label": 0}) == (7, {"amount": 3}, 0)


def test_nested_objects_and_lists_are_named_by_path(decode):
    record = {"payment": {"id": "p", "card": {"age": 4}, "v": [1, 2]}, "review": {"verdict": "ok"}}
    expected = ("p", {"payment.card.age": 4, "payment.v.0": 1, "payment.v.1": 2}, "ok")
    assert decode(record, id="payment.id", label="review.verdict") == expected


def test_a_key_with_a_dot_is_found_by_its_path(decode):
    assert decode({"a.b": 1, "is.fraud": True}, label="is.fraud") == (None, {"a.b": 1}, True)


def change_event(before=None):
    return {"payload": {"before": before, "after": {"id": 5, "amount": 9, "fraud": False}, "op": "u"}}


def test_a_debezium_envelope(decode):
    mapping = {"features": "payload.after", "id": "payload.after.id", "label": "payload.after.fraud"}
    assert decode(change_event(), **mapping) == (5, {"amount": 9}, False)


def test_the_label_and_the_id_never_become_features(decode):
    assert decode({"features": {"id": 1, "label": 1, "u": 2}}, include=("id", "label", "u"))[1] == {"u": 2}
    mapping = {"id": "payload.after.id", "label": "payload.after.fraud", "ignore": ("payload.op",)}
    _, x, _ = decode(change_event({"id": 5, "amount": 8, "fraud": True}), **mapping)
    assert x == {"payload.before.amount": 8, "payload.after.amount": 9}


@pytest.mark.parametrize("prefix", ["", "features."])
def test_include_and_ignore_take_whole_subtrees(decode, prefix):
    record = {
        "features": {"a": {"x": 1, "y": 2, "z": "text"}, "ab": 3, "b": {"x": 4, "y": "text"}, "c": "text"}
    }
    mapping = {"include": (f"{prefix}a", f"{prefix}b.x"), "ignore": (f"{prefix}a.z",)}
    assert decode(record, **mapping)[1] == {"a.x": 1, "a.y": 2, "b.x": 4}


def test_the_id_may_be_the_key(decode):
    assert decode({"id": 1, "u": 2}, keys=[b"k1"], id_from_key=True) == ("k1", {"u": 2}, None)


def test_numbers_as_they_really_come(decode):
    record = b'{"a": " 1.5e1", "b": true, "c": "False", "d": null, "e": NaN, "f": "", "g": "NA", "h": "?"}'
    assert decode(record)[1] == {"a": 15, "b": 1, "c": 0}


def test_the_words_for_missing_can_be_set(decode):
    assert decode({"a": "-", "b": 1}, missing=("-",))[1] == {"b": 1}
    assert decode({"a": "NA"}, missing=("-",)).kind == "value"


def test_text_is_a_category_or_a_reject_that_names_the_option(decode):
    record = {"card": {"country": "FR"}, "u": 1}
    assert decode(record, categorical=["card.country"])[1] == {"card.country": "FR", "u": 1}
    assert decode(record).reason.startswith('"card.country" is "FR", which is not a number')
    assert "`categorical`" in decode(record).reason


def test_a_reject_names_every_field_that_is_text(decode):
    assert 'Nor are "b", "c.d".' in decode({"a": "x", "b": "y", "c": {"d": "z"}}).reason


def nested(depth):
    return b'{"a":' * depth + b"1" + b"}" * depth


@pytest.mark.parametrize(
    ("record", "kind"),
    [
        (b"", "json"),
        (b'{"a": 1', "json"),
        (b'{"a": "\xff"}', "json"),
        (b'{"a": NaN, "label": "\\ud800"}', "json"),
        (b"[1]", "json"),
        ({}, "empty"),
        ({"id": 1}, "empty"),
        ({"a": "2024_01"}, "value"),
        ({"a.b": 1, "a": {"b": 2}}, "value"),
        ({"id": {"$oid": "x"}, "a": 1}, "id"),
        ({"id": "x" * 5000, "a": 1}, "id"),
        (nested(33), "limit"),
        (nested(100_000), "limit"),
        ({"a": [0] * 20_001}, "limit"),
        ({"k" * 300: {"a": 1}}, "limit"),
        ({"a": 1, "id": 1, "label": " " * MOST_RECORD_BYTES}, "limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_record_is_refused_with_its_kind(decode, record, kind):
    assert decode(record).kind == kind


def test_nesting_up_to_the_limit_is_read(decode):
    assert decode(nested(32))[1] == {".".join("a" * 32): 1}


def test_the_limit_on_nesting_counts_from_the_features(decode):
    assert decode(b'{"features": %s}' % nested(32))[1] == {".".join("a" * 32): 1}


def test_an_ignored_field_may_be_past_any_limit(decode):
    record = b'{"a": %s, "wide": [%s0], "u": 1}' % (nested(100), b"0," * 20_000)
    assert decode(record, ignore=("a", "wide"))[1] == {"u": 1}


def test_times_ids_and_placeholders_are_learned_as_they_always_were(decode):
    features = {"created_at": 1_735_689_600, "user_id": 7, "u": -999}
    assert decode(features | {"v": "-999"}, missing=("-999",))[1] == features


def test_a_json_key_stays_the_id_that_waiting_rows_have(decode):
    assert decode({"u": 2}, keys=[b'{"id": "p1"}'], id_from_key=True)[0] == '{"id": "p1"}'
