import random

import pytest

from stream_gnb import StreamGNBError, StreamingGNB
from stream_gnb.events import LabelJoin, LateLabels, Processor
from tests.events.feed import assert_same_predictions, feed, records
from tests.model.oracle import stream


def event(id, u=1):
    return {"id": id, "features": {"u": u}}


def label(id, y="a"):
    return {"id": id, "label": y}


def run(documents, times=None, size=100, **settings):
    model, join = StreamingGNB(), LabelJoin(LateLabels(**{"wait_seconds": 10} | settings))
    return model, feed(Processor(model), documents, size, times, join=join), join


@pytest.mark.parametrize("order", [1, -1])
def test_an_event_is_predicted_once_and_learned_with_its_label_in_either_order(order):
    model, fed, join = run([event(1, u=4), label("1")][::order])
    assert [p["id"] for p in fed.predictions] == [1]
    assert (model.class_counts, model.mean("a", "u"), join.waiting) == ({"a": 1}, 4, 0)


def test_a_repeated_label_waits_and_then_is_an_orphan_with_its_bytes():
    model, fed, _ = run([event(1), label(1), label(1), event(2)], times=[0, 1, 2, 13])
    [orphan] = fed.rejects
    assert (orphan.kind, orphan.position, orphan.value) == ("orphan", 2, b'{"id": 1, "label": "a"}')
    assert model.class_counts == {"a": 1}


def test_an_event_and_its_label_both_sent_twice_are_learned_twice():
    assert run([event(1), event(1), label(1), label(1)])[0].class_counts == {"a": 2}


def test_a_label_at_the_end_of_the_wait_is_in_time_and_a_later_one_is_not():
    model, fed, _ = run([event(1), event(2), label(1), label(2)], times=[0, 0, 10, 10.5])
    assert (model.class_counts, fed.counts.expired) == ({"a": 1}, 1)


def test_no_label_in_time_means_the_default_class():
    model, fed, _ = run([event(1), event(2), label(2, 1), event(3)], times=[0, 1, 2, 20], default="0")
    assert (model.class_counts, fed.counts.defaulted) == ({0: 1, 1: 1}, 1)


def test_an_evicted_event_is_counted_and_never_gets_the_default():
    model, fed, _ = run([event(i) for i in range(6)], times=[0, 0, 0, 0, 0, 99], default="ok", max_waiting=2)
    assert (model.class_counts, fed.counts.evicted) == ({"ok": 2}, 3)


def test_the_size_of_waiting_rows_is_capped():
    _, fed, join = run([label(i) | {"label": "a" + " " * 300_000} for i in range(9)], max_waiting_megabytes=1)
    assert (join.waiting, fed.counts.evicted, fed.counts.orphans) == (3, 6, 6)


def test_accuracy_is_scored_on_the_prediction_that_was_published():
    teach = [event(None, 0) | {"label": "a"}, event(1, 9), *[event(None, 9) | {"label": "b"}] * 3]
    _, before, _ = run(teach)
    model, after, _ = run([*teach, label(1, "b")])
    assert model.predict_one({"u": 9}) == "b"
    assert (after.counts.scored, after.counts.correct) == (before.counts.scored + 1, before.counts.correct)


def test_a_bad_event_does_not_wait_and_a_bad_label_leaves_its_event_waiting():
    documents = [event(1, 1e200), event(2), label(2, ["x"]), label(2, "NA"), {"label": "a"}, label(2)]
    model, fed, join = run(documents)
    assert [(r.position, r.kind) for r in fed.rejects] == [
        (0, "value"),
        (2, "label"),
        (3, "label"),
        (4, "id"),
    ]
    assert (model.class_counts, join.waiting) == ({"a": 1}, 0)


def test_a_record_of_the_label_topic_gives_only_its_label():
    model, join = StreamingGNB(), LabelJoin(LateLabels(wait_seconds=9))
    batch = records([event(1), label(1) | {"by": "someone", "n": 3}], from_label_topic=[False, True])
    outcome = Processor(model).process_records(batch, join=join)
    assert (model.features, model.class_counts, outcome.rejects) == (["u"], {"a": 1}, [])


def test_a_label_with_no_id_is_found_by_its_key():
    model, join = StreamingGNB(), LabelJoin(LateLabels(wait_seconds=9))
    Processor(model).process_records(records([event("p1"), {"label": "a"}], keys=[b"p1", b"p1"]), join=join)
    assert model.class_counts == {"a": 1}


def shuffled_stream(rows=600):
    rng, (X, y), timed = random.Random(1), stream(rows=rows, features=2), []
    for i in range(rows):
        timed.append((i, {"id": i % 550, "u": X[i, 0], "v": X[i, 1], "c": "xyz"[i % 3]}))
        if rng.random() < 0.9:
            timed.append((i + rng.uniform(-5, 60), label(i % 550, int(y[i]))))
    return zip(*sorted(timed, key=lambda pair: pair[0]), strict=True)


@pytest.mark.parametrize("size", [3, 64])
@pytest.mark.parametrize("mode", [{}, {"half_life": 100}, {"adaptive": True}])
def test_restoring_from_the_trimmed_journal_after_every_batch_changes_nothing(size, mode):
    times, documents = shuffled_stream()
    settings = LateLabels(wait_seconds=50, default=0, max_waiting=40)
    whole, restarted = (Processor(StreamingGNB(categorical=["c"], **mode)) for _ in range(2))
    expected = feed(whole, documents, times=times, join=LabelJoin(settings))
    join, journal, predictions, rejects = LabelJoin(settings), {}, [], 0
    for start in range(0, len(documents), size):
        fed = feed(restarted, documents[start : start + size], times=times[start : start + size], join=join)
        predictions += [p | {"source": {"line": start + p["source"]["line"]}} for p in fed.predictions]
        rejects += len(fed.rejects)
        first = join.next_chunk
        journal |= dict(enumerate(join.take_changes(), first))
        journal = {number: chunk for number, chunk in journal.items() if number >= join.first_live_chunk}
        join = LabelJoin.restore(settings, join.first_live_chunk, list(journal.values()), join.clock)
    assert min(expected.counts.orphans, expected.counts.defaulted, expected.counts.evicted) > 0
    assert_same_predictions(predictions, expected.predictions)
    assert rejects == len(expected.rejects) and len(journal) <= 130 // size + 2


def test_events_whose_labels_never_come_do_not_keep_the_whole_journal(monkeypatch):
    monkeypatch.setattr("stream_gnb.events.journal.SLACK_BYTES", 20_000)
    settings = LateLabels(wait_seconds=1000, default="never")
    processor, join, journal, longest = Processor(StreamingGNB()), LabelJoin(settings), {}, 0
    for n in range(600):
        documents = [event(n, u=n), label(n - 1)] if n % 50 else [event(n, u=n)]
        feed(processor, documents, times=[n] * len(documents), join=join)
        first = join.next_chunk
        journal |= dict(enumerate(join.take_changes(), first))
        journal = {number: chunk for number, chunk in journal.items() if number >= join.first_live_chunk}
        longest = max(longest, len(journal))
        if n % 7 == 0:
            join = LabelJoin.restore(settings, join.first_live_chunk, list(journal.values()), join.clock)
    assert longest < 20
    assert join.waiting == 12  # 49, 99 and so on; and they still expire in their order of arrival.
    feed(processor, [{"features": {"u": 0}}], times=[1200], join=join)
    assert (processor.model.class_counts["never"], processor.model.mean("never", "u")) == (4, 124)


def test_a_damaged_journal_is_our_own_error():
    with pytest.raises(StreamGNBError, match="damaged"):
        LabelJoin.restore(LateLabels(wait_seconds=1), 0, [b"\x93\x01"], 0.0)
