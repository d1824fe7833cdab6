import base64
import json
import random

import numpy as np
import pytest

from stream_gnb import InvalidObservation, StreamingGNB
from stream_gnb.events import (
    Batch,
    MappingCheck,
    Processor,
    Reject,
    WrongMapping,
    encode_dead_letter,
    encode_predictions,
    label_of,
    label_text,
)
from stream_gnb.model import Coded, Rows, limits
from tests.events.feed import assert_same_predictions, feed, records
from tests.model.oracle import stream

MODES = [{}, {"half_life": 20}, {"adaptive": True}]


def events(rows=150):
    """With gaps, a category, unlabelled rows, and features and classes that appear late."""
    rng, (X, y) = random.Random(0), stream(rows=rows, classes=4)
    for i, (values, label) in enumerate(zip(X.tolist(), y.tolist(), strict=True)):
        x = {f"f{j}": v for j, v in enumerate(values) if rng.random() > 0.1 and i >= 9 * j}
        x["colour"] = rng.choice(["red", "blue", f"shade {i // 40}"])
        yield {"id": i, "features": x, "label": f"c{min(label, i // 20)}" if i % 7 else None}


@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize("mode", MODES)
def test_any_batch_size_gives_what_the_model_gives_row_by_row(size, mode):
    model, expected = StreamingGNB(categorical=["colour"], **mode), []
    for i, event in enumerate(events()):
        x = event["features"]
        answer = {"prediction": model.predict_one(x), "probabilities": model.predict_proba_one(x)}
        expected.append({"id": i, **answer, "source": {"line": i}})
        if event["label"]:
            model.learn_one(x, event["label"], t=i)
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
    outcome = Processor(new().merge(shard)).process_records(records(documents[80:], 80), shard=shard)
    assert_same_predictions(list(map(json.loads, encode_predictions(outcome))), expected[80:])


def test_a_bad_record_changes_nothing_and_the_rest_go_on():
    good = [{"u": u, "label": u > 2} for u in range(6)]
    bad = [{"u": 1e200, "new": 1, "label": "new"}, {"u": 1, "label": [1]}, {"u": "x", "label": "new"}, None]
    clean, mixed = Processor(StreamingGNB()), Processor(StreamingGNB())
    feed(clean, good)
    fed = feed(mixed, good[:3] + bad + good[3:])
    assert mixed.model.to_bytes() == clean.model.to_bytes()
    assert [(r.position, r.kind) for r in fed.rejects] == [(3, "value"), (4, "label"), (5, "value")]
    assert (fed.counts.accepted, fed.counts.predicted, fed.counts.tombstones) == (6, 6, 1)


def test_a_lone_label_is_a_reject_that_names_the_option():
    [reject] = feed(Processor(StreamingGNB()), [{"id": 1, "label": "ok"}]).rejects
    assert "--label-wait-seconds" in reject.reason


@pytest.mark.parametrize(
    ("raw", "label"),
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
def test_a_new_label_takes_its_canonical_form(raw, label):
    assert (label_of(raw), type(label_of(raw))) == (label, type(label))


@pytest.mark.parametrize(
    ("known", "spellings"), [("1", [1, 1.0, "1.0"]), ("True", [True, "true"]), (2.5, ["2.5"])]
)
def test_a_label_takes_the_existing_class_with_the_same_text(known, spellings):
    model = StreamingGNB(categorical=["c"])
    model.learn_one({"c": known}, known)
    feed(Processor(model), [{"c": raw, "label": raw} for raw in spellings], size=1)
    assert model.class_counts == model.category_counts(known, "c") == {known: 1 + len(spellings)}


def test_a_label_that_only_the_priors_know_takes_their_form():
    model = StreamingGNB(priors={0: 0.5, 1: 0.5})
    feed(Processor(model), [{"u": 1, "label": 1.0}])
    assert list(map(repr, model.classes)) == ["1"]


def test_a_word_for_missing_is_no_label():
    processor = Processor(StreamingGNB())
    assert feed(processor, [{"u": 1, "label": ""}, {"u": 1, "label": "NA"}]).counts.predicted == 2
    assert processor.model.classes == []


def test_without_learning_the_model_stays_and_labels_are_still_scored():
    model = StreamingGNB()
    feed(Processor(model), [{"u": 1, "label": "a"}])
    fed = feed(Processor(model, learn=False), [{"u": 1, "label": "a"}, {"u": 2, "label": "b"}])
    assert (model.class_counts, fed.counts.scored, fed.counts.correct) == ({"a": 1}, 2, 1)


def test_names_that_the_model_does_not_know_stop_a_resumed_stream():
    processor = Processor(StreamingGNB())
    feed(processor, [{"amount": 1, "label": "a"}])
    processor.check_names = True
    feed(processor, [b"not JSON"])
    with pytest.raises(InvalidObservation, match=r'"AMOUNT".*"amount"'):
        feed(processor, [{"AMOUNT": 1, "label": "a"}])


@pytest.mark.parametrize("size", [1, 50])
@pytest.mark.parametrize(
    ("limit", "unique"),
    [("MOST_CLASSES", lambda i: {"u": 1, "label": i}), ("MOST_FEATURES", lambda i: {f"k{i}": 1, "label": 0})],
)
def test_unique_ids_are_rejected_past_the_limit_and_known_names_go_on(monkeypatch, size, limit, unique):
    monkeypatch.setattr(limits, limit, 10)
    fed = feed(Processor(StreamingGNB()), [*map(unique, range(30)), unique(20), unique(3)], size)
    assert [(r.position, r.kind) for r in fed.rejects] == [(i, "limit") for i in range(10, 31)]
    assert fed.counts.learned == 11


def test_reasons_are_the_largest_shares_before_the_row_is_learned():
    documents, model = list(events(60)), StreamingGNB(categorical=["colour"])
    last = feed(Processor(StreamingGNB(categorical=["colour"]), reasons=2), documents).predictions[-1]
    feed(Processor(model), documents[:-1])
    assert last["reasons"] == pytest.approx(
        dict(list(model.explain_one(documents[-1]["features"]).features.items())[:2])
    )


def test_a_table_is_screened_into_rows_and_rejects():
    rows = Rows(["u"], np.array([[1.0], [np.inf], [3.0]]), labels=Coded.of(["1", "1", "2.0"]))
    batch = Batch(rows, np.array([2, 3, 4]))
    screened = Processor(StreamingGNB()).screen(batch)
    assert (screened.positions.tolist(), list(screened.rows.labels.values)) == ([2, 4], [1, 2])
    outcome = Processor(StreamingGNB()).process(batch)
    assert outcome.rejects == screened.rejects and outcome.predictions.labels().tolist() == [None, 1]


def test_any_label_is_encoded_as_text_that_reads_back():
    labels = ['a"b', "back\\slash", "line\nbreak", "é", True, 7]
    fed = feed(Processor(StreamingGNB()), [{"u": 1, "label": label} for label in labels * 9])
    assert set(fed.predictions[-1]["probabilities"]) == set(map(label_text, labels))


@pytest.mark.parametrize("value", [b"text", b"\xff\x00", b"\x01" * 500_000, b"x" * 2_000_000], ids=len)
def test_a_dead_letter_has_the_bytes_and_always_fits_a_message(value):
    encoded = encode_dead_letter(Reject(9, "json", "Why.", None, value), "in", 2)
    letter = json.loads(encoded)
    kept = letter["value"].encode() if "value" in letter else base64.b64decode(letter["value_base64"])
    assert len(encoded) < 1_000_000 and value.startswith(kept)
    assert letter.get("truncated_from_bytes", len(kept)) == len(value)
    assert letter["source"] == {"topic": "in", "partition": 2, "offset": 9}


def check(documents, size):
    processor, mapping_check = Processor(StreamingGNB()), MappingCheck()
    for start in range(0, len(documents), size):
        mapping_check.observe(processor.process_records(records(documents[start : start + size], start)))
    return mapping_check


@pytest.mark.parametrize("size", [300, 5000])
def test_a_thousand_rejects_stop_a_stream_only_before_its_first_good_record(size):
    good, bad = [{"u": 1}], [{"u": "text"}]
    with pytest.raises(WrongMapping, match=r'\{"u": "text"\}: "u" is "text"'):
        check(bad * 1000 + good, size)
    assert check(bad * 999 + good + bad * 3000, size).rejected == 3999
