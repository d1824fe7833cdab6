import base64
import json
import random

import numpy as np
import pytest

from stream_gnb import InvalidObservation, StreamingGNB
from stream_gnb.errors import Fault
from stream_gnb.formats.json_records import json_table
from stream_gnb.formats.records import Reject
from stream_gnb.model import Threshold, limits
from stream_gnb.plan import BatchReader, EventMapping, guess_plan, label_of, label_text
from stream_gnb.stream import (
    LabelJoin,
    LateLabels,
    MappingCheck,
    Processor,
    WrongMapping,
    dead_letter_key,
    encode_dead_letter,
    encode_predictions,
)
from stream_gnb.stream.clock import Timing
from stream_gnb.stream.feature_watch import FeatureWatch
from stream_gnb.stream.shards import group_model
from tests.model.oracle import stream
from tests.stream.feed import Fed, Stored, assert_same_predictions, batch_of, event, feed, label

MODES = [{}, {"half_life": 20}, {"adaptive": True}]


def events(rows=150):
    """With gaps, a category, unlabelled rows, and features and classes that appear late."""
    rng, (X, y) = random.Random(0), stream(rows=rows, classes=4)
    for i, (values, c) in enumerate(zip(X.tolist(), y.tolist(), strict=True)):
        x = {f"f{j}": v for j, v in enumerate(values) if rng.random() > 0.1 and i >= 9 * j}
        x["colour"] = rng.choice(["red", "blue", f"shade {i // 40}"])
        yield {"id": i, "features": x, "label": f"c{min(c, i // 20)}" if i % 7 else None}


@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize("mode", MODES)
def test_any_batch_size_gives_what_the_model_gives_row_by_row(size, mode):
    model, expected = StreamingGNB(categorical=["colour"], **mode), []
    for i, document in enumerate(events()):
        x = document["features"]
        answer = {"prediction": model.predict_one(x), "probabilities": model.predict_proba_one(x)}
        expected.append({"id": i, **answer, "source": {"line": i}})
        if document["label"]:
            model.learn_one(x, document["label"], t=i)
    fed = feed(Processor(StreamingGNB(categorical=["colour"], **mode)), list(events()), size)
    assert_same_predictions(fed.predictions, expected)
    scored = [
        (p["prediction"], e["label"])
        for p, e in zip(expected, events(), strict=True)
        if p["prediction"] and e["label"]
    ]
    assert (fed.counts.scored, fed.counts.correct) == (len(scored), sum(a == b for a, b in scored))
    assert fed.counts.learned == sum(bool(event["label"]) for event in events())


@pytest.mark.parametrize("mode", MODES)
def test_a_shard_alone_is_enough_to_go_on_after_a_restart(mode):
    def new():
        return StreamingGNB(categorical=["colour"], **mode)

    documents, shard = list(events()), new()
    expected = feed(Processor(new()), documents).predictions
    feed(Processor(new()), documents[:80], shard=shard)
    shard = StreamingGNB.from_bytes(shard.to_bytes())
    batch = batch_of(documents[80:], 80, range(80, len(documents)), ["colour"])
    outcome = Processor(group_model(new(), [shard])).process(batch, shard=shard)
    assert_same_predictions(Fed().add(outcome).predictions, expected[80:])


def test_a_bad_record_changes_nothing_and_the_rest_go_on():
    good = [event(None, u, label=u > 2) for u in range(6)]
    bad = [event(None, 1e200, label="new"), event(None, label=[1]), event(None, label="new", weight=-1), None]
    clean, mixed = Processor(StreamingGNB()), Processor(StreamingGNB())
    feed(clean, good)
    fed = feed(mixed, good[:3] + bad + good[3:])
    assert mixed.model.to_bytes() == clean.model.to_bytes()
    assert [(r.position, r.kind) for r in fed.rejects] == [(3, "value"), (4, "label"), (5, "weight")]
    assert (fed.counts.accepted, fed.counts.predicted, fed.counts.tombstones) == (6, 6, 1)


def test_a_lone_label_is_a_reject_that_names_the_option():
    [reject] = feed(Processor(StreamingGNB()), [{"id": 1, "label": "ok"}]).rejects
    assert "`label_wait_seconds`" in reject.reason


@pytest.mark.parametrize(
    ("raw", "form"),
    [
        ("1", 1),
        (1.0, 1),
        ("-2.00", -2),
        (" True", True),
        ("007", "007"),
        ("e\u0301", "\xe9"),
        ("1.10", "1.10"),
        (2.5, 2.5),
        ("1" * 30, "1" * 30),
    ],
)
def test_a_new_label_takes_its_canonical_form(raw, form):
    assert (label_of(raw), type(label_of(raw))) == (form, type(form))


@pytest.mark.parametrize(
    ("known", "spellings"), [("1", [1, 1.0, "1.0"]), ("True", [True, "true"]), (2.5, ["2.5"])]
)
def test_a_label_takes_the_existing_class_with_the_same_text(known, spellings):
    model = StreamingGNB(categorical=["c"])
    model.learn_one({"c": known}, known)
    feed(Processor(model), [{"features": {"c": raw}, "label": raw} for raw in spellings], size=1)
    assert model.class_counts == model.category_counts(known, "c") == {known: 1 + len(spellings)}


def test_a_label_that_only_the_priors_know_takes_their_form():
    model = StreamingGNB(priors={0: 0.5, 1: 0.5})
    feed(Processor(model), [event(None, label=1.0)])
    assert list(map(repr, model.classes)) == ["1"]


def test_a_word_for_missing_is_no_label():
    processor = Processor(StreamingGNB())
    assert feed(processor, [event(None, label=""), event(None, label="NA")]).counts.predicted == 2
    assert processor.model.classes == []


def test_without_learning_the_model_stays_and_labels_are_still_scored():
    model = StreamingGNB()
    feed(Processor(model), [event(None, label="a")])
    fed = feed(Processor(model, learn=False), [event(None, label="a"), event(None, 2, label="b")])
    assert (model.class_counts, fed.counts.scored, fed.counts.correct) == ({"a": 1}, 2, 1)


def test_names_that_the_model_does_not_know_stop_a_resumed_stream():
    processor = Processor(StreamingGNB())
    feed(processor, [{"features": {"amount": 1}, "label": "a"}])
    processor.check_names = True
    feed(processor, [None])
    with pytest.raises(InvalidObservation, match=r'"AMOUNT".*"amount"'):
        feed(processor, [{"features": {"AMOUNT": 1}, "label": "a"}])


def test_reasons_are_the_largest_shares_before_the_row_is_learned():
    documents, model = list(events(60)), StreamingGNB(categorical=["colour"])
    last = feed(Processor(StreamingGNB(categorical=["colour"]), reasons=2), documents).predictions[-1]
    feed(Processor(model), documents[:-1])
    assert last["reasons"] == pytest.approx(
        dict(list(model.explain_one(documents[-1]["features"]).features.items())[:2])
    )


def test_any_label_is_encoded_as_text_that_reads_back():
    labels = ['a"b', "back\\slash", "line\nbreak", "é", True, 7]
    fed = feed(Processor(StreamingGNB()), [event(None, label=y) for y in labels * 9])
    assert set(fed.predictions[-1]["probabilities"]) == set(map(label_text, labels))


@pytest.mark.parametrize("value", [b"text", b"\xff\x00", b"\x01" * 500_000, b"x" * 2_000_000], ids=len)
def test_a_dead_letter_has_the_bytes_and_always_fits_a_message(value):
    encoded = encode_dead_letter(Reject(9, "json", "Why.", None, value), "in", 2)
    letter = json.loads(encoded)
    kept = letter["value"].encode() if "value" in letter else base64.b64decode(letter["value_base64"])
    assert len(encoded) < 1_000_000 and value.startswith(kept)
    assert letter.get("truncated_from_bytes", len(kept)) == len(value)
    assert letter["source"] == {"topic": "in", "partition": 2, "offset": 9}


def test_a_dead_letter_has_what_a_replay_needs_or_says_what_it_lacks():
    reject = Reject(9, "body", "Why.", b"k" * 20_000, b"x", headers={"schema": b"\x00\x01"})
    letter = json.loads(encode_dead_letter(reject, "in", 2))
    assert (dead_letter_key(reject), letter["key_dropped"], letter["headers_base64"]) == (
        None,
        True,
        {"schema": "AAE="},
    )


@pytest.mark.parametrize("size", [1, 50])
def test_a_label_past_the_limit_of_classes_is_rejected_and_known_ones_go_on(monkeypatch, size):
    monkeypatch.setattr(limits, "MOST_CLASSES", 10)
    fed = feed(Processor(StreamingGNB()), [event(None, label=y) for y in (*range(30), 20, 3)], size)
    assert [(r.position, r.kind) for r in fed.rejects] == [(i, "limit") for i in range(10, 31)]
    assert fed.counts.learned == 11


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("limit", "unique"),
    [("MOST_VALUES_PER_CATEGORY", lambda i: {"c": i}), ("MOST_FEATURES", lambda i: {f"k{i}": 1})],
)
def test_a_category_or_a_model_at_its_limit_costs_no_row_its_prediction_or_label(
    monkeypatch, limit, unique, late
):
    monkeypatch.setattr(limits, limit, 10)
    documents = [
        {"id": i, "features": {"u": 1} | unique(i), "label": None if late else "a"} for i in range(30)
    ]
    join = LabelJoin(LateLabels(wait_seconds=50, default="a")) if late else None
    processor = Processor(StreamingGNB(categorical=["c"] if "c" in unique(0) else []))
    fed = feed(processor, [*documents, event(None)], 7, [0] * 30 + [99], join)
    assert (fed.counts.predicted, processor.model.class_counts, fed.rejects) == (31, {"a": 30}, [])
    assert fed.counts.left_out in (20, 21)  # "u" takes one place among the features.


def test_a_prediction_has_its_threshold_group_and_kept_fields():
    model = StreamingGNB(calibrated=False)
    model.learn_many([[0.0], [1.0], [2.0], [1.0], [2.0], [3.0]], ["ok"] * 3 + ["fraud"] * 3)
    batch = batch_of([None, {"features": {0: 1.2}}, {"features": {0: -3}}])
    batch.kept = {"card.number": ["a", "b", None]}
    outcome = Processor(model, threshold=Threshold("fraud", 0.2)).process(batch)
    low, high = reversed(list(map(json.loads, encode_predictions(outcome, "in", 3, "g"))))
    assert (high["prediction"], low["prediction"]) == ("fraud", "ok") and high["probabilities"]["fraud"] < 0.5
    assert (high["group"], high["kept"], low["kept"]) == ("g", {"card.number": "b"}, {"card.number": None})


def test_the_feature_watch_sees_events_and_no_labels():
    watch, join = FeatureWatch(), LabelJoin(LateLabels(wait_seconds=9))
    batch = batch_of([document for n in range(50) for document in (event(n, 5), label(n))])
    Processor(StreamingGNB()).process(
        batch, join=join, timing=Timing(np.zeros(100), np.zeros(100), True), watch=watch
    )
    recent = watch.seen()["u"][1]
    assert (recent.share, recent.mean) == (1, 5)


def test_rows_that_waited_under_another_plan_lose_the_features_that_this_one_does_not_use():
    def read(documents, categorical, **mapping):
        table = json_table([json.dumps(d).encode() for d in documents], np.arange(len(documents)))
        plan = guess_plan(table, EventMapping(**mapping), categorical=categorical)
        return Processor(StreamingGNB(categorical=plan.categorical), plan), BatchReader(plan).read(table)

    payments = [
        {"id": n, "amount": n + 0.5, "leak": n % 2, "zone": n % 3, "shop": "xy"[n % 2]} for n in range(40)
    ]
    processor, batch = read(payments, ["shop"])
    join, timing = (
        LabelJoin(LateLabels(wait_seconds=9, default="ok")),
        Timing(np.zeros(40), np.zeros(40), True),
    )
    processor.process(batch, join=join, timing=timing)
    assert {"leak", "zone"} < set(batch.rows.names)

    processor, join = read(payments, ["zone"], ignore=("leak", "shop"))[0], Stored().restored(join)
    join.clock = 99
    assert processor.expire(join).counts.learned == 40
    assert processor.model.mean("ok", "amount") == 20
    assert not {"leak", "shop"} & set(processor.model.features)


def check(bad, size):
    processor, mapping_check = Processor(StreamingGNB()), MappingCheck()
    for start in range(0, len(bad), size):
        batch = batch_of([event(None)] * len(part := bad[start : start + size]), start)
        batch.faults = dict.fromkeys(np.flatnonzero(part).tolist(), Fault("value", "Why."))
        mapping_check.observe(processor.process(batch))
    return mapping_check


@pytest.mark.parametrize("size", [300, 5000])
def test_a_thousand_rejects_stop_a_stream_only_before_its_first_good_record(size):
    with pytest.raises(WrongMapping, match=r'\{"u": 1\}\}: Why'):
        check([True] * 1000 + [False], size)
    assert check([True] * 999 + [False] + [True] * 3000, size).rejected == 3999
