import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_gnb import StreamingGNB
from stream_gnb.events import MOST_RECORD_BYTES, Decoder, EventMapping, Processor, decoder, encode_dead_letter
from tests.events.feed import feed, records

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def described(events):
    """Each record as (id, features, label), or as its refusal."""
    rows, found = events.rows, []
    for i, id in enumerate(events.ids):
        entries = range(rows.starts[i], rows.starts[i + 1])
        x = {rows.names[rows.columns[e]]: rows.values[e] for e in entries if not math.isnan(rows.values[e])}
        x |= {name: c.values[c.codes[i]] for name, c in rows.categories.items() if c.codes[i] >= 0}
        label = [*rows.labels.values, None][rows.labels.codes[i]]
        found.append(events.refused.get(i) or (id, x, label))
    return found


@pytest.fixture(params=[1, 20], ids=["alone", "among its like"])
def decode(request):
    def decode(document, categorical=(), keys=None, **mapping):
        batch = records([document] * request.param, keys=keys and keys * request.param)
        return described(Decoder(EventMapping(**mapping), categorical).decode(batch))[-1]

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
    assert "--categorical" in decode(record).reason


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


def test_weights_and_times_are_read_and_are_not_features():
    documents = [
        {"u": 1, "w": "2", "at": "1970-01-01T00:01:00Z"},
        {"u": 1, "at": 5},
        {"u": 1, "w": "x", "at": 5},
    ]
    events = Decoder(EventMapping(weight="w", time="at")).decode(records(documents)._replace(times=None))
    assert events.rows.names == ["u"]
    assert (events.rows.weights[:2].tolist(), events.rows.times[:2].tolist()) == ([2, 1], [60, 5])
    assert [(i, refusal.kind) for i, refusal in events.refused.items()] == [(2, "weight")]


def test_a_batch_has_the_good_rows_and_the_rest_as_rejects():
    batch = (
        Decoder(EventMapping())
        .decode(records([{"u": 1}, None, b"?", {"u": 2, "v": 3}, {"label": 1}]))
        .batch()
    )
    assert batch.positions.tolist() == [0, 3]
    assert np.split(batch.rows.values, batch.rows.starts[1:-1])[1].tolist() == [2, 3]
    assert [(reject.position, reject.kind) for reject in batch.rejects] == [(2, "json"), (4, "label-only")]


keys = st.sampled_from(["id", "label", "features", "a", "b", "c", "a.b", 'q"'])
leaves = st.sampled_from([None, 1, 2.5, True, "3", "x", "NA", 10**400, math.inf, [], [1]])
documents = st.dictionaries(
    keys,
    st.recursive(leaves, lambda inner: st.dictionaries(keys, inner, max_size=3), max_leaves=4),
    max_size=4,
)
mappings = st.builds(
    EventMapping,
    label=st.sampled_from(["label", "a.label", "a.b"]),
    features=st.sampled_from([None, "a", "a.b"]),
    include=st.sampled_from([(), (), ("a.b", "c")]),
    ignore=st.sampled_from([(), ("b",)]),
)


@settings(seeded, max_examples=1000)
@given(documents, st.data(), mappings)
def test_the_short_cut_for_uniform_records_changes_no_result(first, data, mapping):
    last = first | data.draw(st.dictionaries(keys, leaves, max_size=1))
    batch, reader = records([first] * 16 + [last]), Decoder(mapping, ["c"])
    quick = described(reader.decode(batch))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoder, "read_uniform", lambda *_: None)
        assert json.dumps(quick, default=repr, sort_keys=True) == json.dumps(
            described(reader.decode(batch)), default=repr, sort_keys=True
        )


@seeded
@given(st.lists(st.binary(max_size=12) | st.none() | documents, max_size=8), mappings)
def test_any_bytes_give_a_prediction_a_reject_or_a_tombstone(values, mapping):
    processor = Processor(StreamingGNB(categorical=["c"]), mapping, reasons=1)
    fed = feed(processor, values)
    accounted = [p["source"]["line"] for p in fed.predictions] + [reject.position for reject in fed.rejects]
    assert sorted(accounted) == [i for i, value in enumerate(values) if value is not None]
    assert all(json.loads(encode_dead_letter(reject, "t", 0))["reason"] for reject in fed.rejects)
