import random
import tracemalloc
from pathlib import Path

import msgspec
import numpy as np
import pytest

from stream_gnb import InvalidSetting, StreamGNBError, StreamingGNB
from stream_gnb.model import limits
from stream_gnb.stream import JoinState, LabelJoin, LateLabels, Processor
from stream_gnb.stream.clock import Timing
from tests.model.oracle import stream
from tests.stream.feed import Stored, assert_same_predictions, batch_of, event, feed, label


def new_join(**settings):
    """One that has seen labels come in time, so that its waits end even in a backlog."""
    join = LabelJoin(LateLabels(**{"wait_seconds": 10} | settings))
    join.check.has_passed = True
    return join


def run(documents, times=None, size=100, **settings):
    model, join = StreamingGNB(), new_join(**settings)
    return model, feed(Processor(model), documents, size, times, join), join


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


@pytest.mark.parametrize(
    "documents",
    [
        [event(1, u=4), event(1, u=5), label(1)],
        [label(1), label(1), event(1, u=4)],
        [event(1, u=4), event(1, u=5, label="a")],
        [label(1), event(1, u=4, label="a")],
    ],
)
def test_an_id_that_is_waiting_and_comes_again_is_learned_once(documents):
    model, fed, join = run([*documents, event(None)], [0] * len(documents) + [99], default="b")
    assert (model.class_counts, model.mean("a", "u"), join.waiting, fed.rejects) == ({"a": 1}, 4, 0, [])
    assert len(fed.predictions) == 1 + sum("features" in document for document in documents)


def test_a_label_at_the_end_of_the_wait_is_in_time_and_a_later_one_is_not():
    model, fed, _ = run([event(1), event(2), label(1), label(2)], times=[0, 0, 10, 10.5])
    assert (model.class_counts, fed.counts.expired) == ({"a": 1}, 1)


def test_no_label_in_time_means_the_default_class():
    model, fed, _ = run([event(1), event(2), label(2, 1), event(3)], times=[0, 1, 2, 20], default="0")
    assert (model.class_counts, fed.counts.defaulted) == ({0: 1, 1: 1}, 1)


@pytest.mark.parametrize("size", [1, 3, 100])
def test_nothing_is_predicted_until_the_default_class_has_been_learned(size, caplog):
    documents = [event(1, 9), label(1, "fraud"), event(2), event(3), label(3, "fraud"), event(4), event(5)]
    processor = Processor(StreamingGNB(), reasons=1)
    fed = feed(processor, documents, size, [0, 1, 2, 3, 4, 20, 20], new_join(default="ok"))
    answers = [(p["prediction"] is not None, len(p["probabilities"])) for p in fed.predictions]
    assert answers == [(False, 0)] * 3 + [(True, 2)] * 2
    assert (fed.counts.scored, caplog.text.count("Predictions are null")) == (0, 1)


def test_the_default_class_may_be_a_word_for_missing():
    model, *_ = run([event(1), event(2), label(2, "None"), event(3)], times=[0, 1, 2, 20], default="None")
    assert model.class_counts == {"None": 2}


def test_a_default_class_that_could_never_be_learned_is_refused():
    with pytest.raises(InvalidSetting, match="empty"):
        LateLabels(wait_seconds=1, default=" ")
    with pytest.raises(InvalidSetting, match="not among the priors"):
        feed(Processor(StreamingGNB(priors={"a": 1})), [event(1)], join=new_join(default="b"))


def test_an_evicted_event_is_counted_and_never_gets_the_default():
    model, fed, _ = run([event(i) for i in range(6)], times=[0, 0, 0, 0, 0, 99], default="ok", max_waiting=2)
    assert (model.class_counts, fed.counts.evicted) == ({"ok": 2}, 3)


def test_the_size_of_waiting_labels_is_capped():
    _, fed, join = run([label(i) | {"label": "a" + " " * 300_000} for i in range(9)], max_waiting_megabytes=1)
    assert (join.waiting, fed.counts.evicted, fed.counts.orphans) == (3, 6, 6)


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


def test_at_the_limit_of_classes_a_dead_letter_is_the_label_and_never_empty(monkeypatch):
    monkeypatch.setattr(limits, "MOST_CLASSES", 1)
    documents = [event(0, label="a"), event(1), label(1, "b"), label(2, "b"), event(2), event(3), event(None)]
    _, fed, _ = run(documents, [0, 0, 0, 0, 0, 0, 99], size=1, default="c")
    assert [(r.position, b'"label": "b"' in r.value) for r in fed.rejects] == [(2, True), (3, True)]
    assert (fed.counts.predicted, fed.counts.defaulted, fed.counts.expired) == (5, 0, 1)


@pytest.mark.parametrize("classes", [2, 200])
def test_each_label_is_scored_once_on_the_probabilities_that_were_published(classes):
    teach = [event(None, c + step, label=c) for c in range(classes) for step in (0, 0.3)]
    late = (
        [event(i, i / 7) for i in range(9)] + [event(None, 5, label=0)] * 20 + [label(i, 1) for i in range(9)]
    )
    processor = Processor(StreamingGNB())
    feed(processor, teach)
    fed = feed(processor, late, 9, join=new_join(wait_seconds=99), journal=Stored())
    published = [p["probabilities"]["1"] for p in fed.predictions[:9]]
    scored = [
        s.probabilities[row, list(s.classes).index(1)]
        for s in fed.scored
        for row, y in enumerate(s.labels.tolist())
        if y == 1
    ]
    right = sum(p["prediction"] == 1 for p in fed.predictions[:9])
    right += sum(p["prediction"] == 0 for p in fed.predictions[9:])
    assert (scored, fed.counts.scored, fed.counts.correct) == (published, 29, right)
    assert all(s.probabilities.sum(axis=1) == pytest.approx(1) for s in fed.scored)


def change(op, id, u=1, y=None):
    return event(id, u, op=op, label=y)


def test_a_row_of_a_table_is_one_prediction_and_at_most_one_label():
    changes = [
        *[change("c", 1, 900, False), change("u", 1, 901, False), change("u", 1, 902, True)] * 2,
        *[change("c", 2, 10, False), change("u", 2, 11, False), change("d", 2), None],
        *[change("c", 3, 700, True)] * 2,
        change("u", 4, 5, True),  # Its insert was before the stream began.
        change("c", 5, 12),
    ]
    model, fed, _ = run(changes, [0] * 13 + [99], default="false")
    assert [p["id"] for p in fed.predictions] == [1, 2, 3, 5]
    assert (model.class_counts, model.mean(True, "u"), model.mean(False, "u")) == (
        {False: 1, True: 2},
        800,
        10,
    )
    assert (fed.rejects, fed.counts.skipped, fed.counts.tombstones) == ([], 8, 1)


def test_a_finished_row_is_remembered_across_a_restart_but_does_not_count_as_waiting():
    processor, stored = Processor(StreamingGNB()), Stored()
    fed = feed(processor, [change("c", 1), change("u", 1, y="a")] * 2, 1, join=new_join(), journal=stored)
    assert (fed.counts.predicted, fed.counts.learned, stored.join.waiting) == (1, 1, 0)


def test_without_a_wait_labels_in_updates_are_skipped_and_that_is_said_once(caplog):
    changes, warnings = [change("c", 1), *[change("u", 1, y="a")] * 3, change("d", 1)], set()
    for _ in range(2):
        fed = feed(Processor(StreamingGNB(), warnings=warnings), changes, 1)
    assert (fed.counts.predicted, fed.counts.learned, fed.counts.skipped, fed.rejects) == (1, 0, 4, [])
    assert caplog.text.count("label_wait_seconds") == 1


def shuffled_stream(rows=600):
    rng, (X, y), timed = random.Random(1), stream(rows=rows, features=2), []
    for i in range(rows):
        features = {"u": X[i, 0], "c": "xyz"[i % 3]} | ({"v": X[i, 1]} if i % 5 else {})
        timed.append((i, {"id": i % 550, "features": features, "weight": 1 + (i % 4 == 0)}))
        if rng.random() < 0.9:
            timed.append((i + rng.uniform(-5, 60), label(i % 550, int(y[i]))))
    return zip(*sorted(timed, key=lambda pair: pair[0]), strict=True)


@pytest.mark.parametrize(("size", "sparse"), [(3, False), (64, True)])
@pytest.mark.parametrize("mode", [{}, {"half_life": 100}, {"adaptive": True}])
def test_restoring_from_the_trimmed_journal_after_every_batch_changes_nothing(size, sparse, mode):
    times, documents = shuffled_stream()
    settings, stored = LateLabels(wait_seconds=50, default=0, max_waiting=40), Stored()
    whole, restarted = (Processor(StreamingGNB(categorical=["c"], **mode)) for _ in range(2))
    expected = feed(whole, documents, times=times, join=LabelJoin(settings))
    fed = feed(restarted, documents, size, times, LabelJoin(settings), journal=stored, sparse=sparse)
    assert min(expected.counts.orphans, expected.counts.defaulted, expected.counts.evicted) > 0
    assert_same_predictions(fed.predictions, expected.predictions)
    assert (fed.counts, fed.rejects) == (expected.counts, expected.rejects)
    assert len(stored.chunks) <= 130 // size + 2


def test_events_whose_labels_never_come_do_not_keep_the_whole_journal(monkeypatch):
    monkeypatch.setattr("stream_gnb.stream.journal.SLACK_BYTES", 40_000)
    documents = [d for n in range(600) for d in (event(n, u=n), label(n - 1) if n % 50 else None)]
    processor, stored = Processor(StreamingGNB()), Stored()
    join = new_join(wait_seconds=1000, default="never")
    feed(processor, documents, 2, np.arange(1200) // 2, join, journal=stored)
    assert stored.most_chunks < 20
    assert stored.join.waiting == 12  # 49, 99 and so on; and they still expire in their order of arrival.
    feed(processor, [event(None)], times=[1200], join=stored.join)
    assert (processor.model.class_counts["never"], processor.model.mean("never", "u")) == (4, 124)


@pytest.mark.parametrize("chunk", [b"\x93\x01", b"\x04\x22\x4d\x18 cut short"])
def test_a_damaged_journal_is_our_own_error(chunk):
    with pytest.raises(StreamGNBError, match="damaged"):
        LabelJoin.restore(LateLabels(wait_seconds=1), JoinState(0, 1, 0.0, 1), [chunk])


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_stored_journal_goes_on_whole(name):
    """These files are what a release once wrote. Never write them again."""
    state, chunks = msgspec.msgpack.decode((Path(__file__).parent / f"journal-{name}").read_bytes())
    state = JoinState.of_format_1(*state) if name == "format-1" else msgspec.convert(state, JoinState)
    stored, model = Stored(), StreamingGNB(categorical=["shop", "card"], half_life=1000)
    join = LabelJoin.restore(LateLabels(wait_seconds=100), state, chunks)
    stored.chunks = dict(enumerate(chunks, state.first_live_chunk))
    assert join.waiting == 4
    documents = [label("p2", "fraud"), event("early", 3), label("p3", "ok"), event(None)]
    fed = feed(Processor(model), documents, 1, [10, 10, 10, 500], join, journal=stored)
    assert (model.mean("fraud", "amount"), model.mean("ok", "age"), model.mean("late", "u")) == (500, 7, 3)
    assert model.class_counts["fraud"] / model.class_counts["ok"] == pytest.approx(2 * 2**-0.001)
    assert (
        model.category_counts("fraud", "shop")["east"] == model.category_counts("fraud", "card")["debit"] > 0
    )
    assert [(r.position, r.value) for r in fed.rejects] == [(6, b'{"id": "stray", "label": "ok"}')]
    assert (fed.counts.scored, stored.join.waiting) == (3, 0)


def wide_events(first, count):
    batch = batch_of([{"id": f"payment-{n}", "features": {}} for n in range(first, first + count)], first)
    batch.rows.names, batch.rows.values = [f"f{n}" for n in range(20)], np.ones((count, 20))
    return batch, Timing(np.zeros(count), np.zeros(count), True)


@pytest.mark.parametrize("classes", [2, 1000])
def test_the_cap_in_megabytes_holds_while_rows_wait_are_restored_and_expire(monkeypatch, classes):
    monkeypatch.setattr("stream_gnb.stream.matching.MOST_EXPIRED_BYTES", 20_000)
    cap, processor = 4 * 2**20, Processor(StreamingGNB(calibrated=False))
    feed(processor, [event(None, c, label=c) for c in range(classes)])
    settings = LateLabels(wait_seconds=10, default=0, max_waiting_megabytes=4)
    join, chunks, evicted = LabelJoin(settings), {}, 0
    warm_up = LabelJoin(settings)
    processor.process(wide_events(0, 1)[0], join=warm_up, timing=wide_events(0, 1)[1])
    warm_up.clock = 99
    processor.expire(warm_up)
    tracemalloc.start()
    try:
        for first in range(0, 10**6, 200):
            batch, timing = wide_events(first, 200)
            evicted += processor.process(batch, join=join, timing=timing).counts.evicted
            number = join.next_chunk
            chunks |= dict(enumerate(join.take_changes(), number))
            if evicted > 1000:
                break
        state, stored_bytes = join.state, sum(map(len, chunks.values()))
        assert 0.7 * cap < tracemalloc.get_traced_memory()[0] - stored_bytes < 1.3 * cap
        assert stored_bytes < cap

        del join, batch
        tracemalloc.reset_peak()
        join = LabelJoin.restore(settings, state, (chunks.pop(n) for n in sorted(chunks)))
        join.clock, defaulted = 99, 0
        while join.waiting:
            defaulted += processor.expire(join).counts.defaulted
        assert tracemalloc.get_traced_memory()[1] < 1.5 * cap
    finally:
        tracemalloc.stop()
    assert defaulted == state.waiting


@pytest.mark.parametrize(("more", "warnings"), [({}, 1), ({"label": "a"}, 0)])
def test_events_that_cannot_wait_for_want_of_an_id_are_pointed_out_once(caplog, more, warnings):
    run([event(1), *[event(None, **more)] * 5], size=2)
    assert caplog.text.count("An event with no id cannot wait") == warnings


def test_an_orphan_names_the_placeholder_that_kept_its_event_from_waiting():
    documents = [*(event(n, label=False) for n in range(40)), label(7, True), event(40, label=False)]
    join = LabelJoin(LateLabels(wait_seconds=10, default=False))
    [orphan] = feed(Processor(StreamingGNB()), documents, 100, [0] * 41 + [20], join).rejects
    assert "only a placeholder" in orphan.reason
