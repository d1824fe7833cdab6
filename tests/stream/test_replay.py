import numpy as np
import pytest

from stream_gnb import InvalidSetting, StreamingGNB
from stream_gnb.errors import Fault
from stream_gnb.stream import LateLabels, Processor, Replay
from tests.model.oracle import stream
from tests.stream.feed import Fed, assert_same_predictions, batch_of, event, label


def replayed(documents, size, times=None, **options):
    replay, fed = Replay(Processor(StreamingGNB()), **options), Fed()
    for start in range(0, len(documents), size):
        fed.add(
            *replay.process(batch_of(documents[start : start + size], start, times and times[start:][:size]))
        )
    return replay, fed.add(*replay.finish())


@pytest.mark.parametrize("size", [7, 1000])
@pytest.mark.parametrize("delay", [0, 1, 30, 500])
def test_a_delay_gives_what_the_model_gives_with_its_labels_held_back(delay, size):
    X, y = stream(rows=200, features=1)
    documents = [
        event("same", u, label=c if n % 9 else None)
        for n, (u, c) in enumerate(zip(X[:, 0], y.tolist(), strict=True))
    ]
    model, expected = StreamingGNB(), []
    for n, document in enumerate(documents):
        x = document["features"]
        probabilities = {str(c): p for c, p in model.predict_proba_one(x).items()}
        expected.append(
            {
                "id": "same",
                "prediction": model.predict_one(x),
                "probabilities": probabilities,
                "source": {"line": n},
            }
        )
        if n >= delay and (due := documents[n - delay])["label"] is not None:
            model.learn_one(due["features"], due["label"])
    _, fed = replayed(documents, size, delay=delay)
    assert_same_predictions(fed.predictions, expected)
    pairs = [(p["prediction"], d["label"]) for p, d in zip(expected, documents, strict=True)]
    right = [a == b for a, b in pairs if None not in (a, b)]
    assert (fed.counts.scored, fed.counts.correct, fed.counts.learned) == (len(right), sum(right), 177)


def payments():
    return [
        d for n in range(300) for d in (event(n, n), *[label(n - 10, "fraud")] * (n % 4 == 2 and n >= 10))
    ]


@pytest.mark.parametrize("labels_have_times", [True, False])
def test_label_records_find_their_events_by_the_clock_of_the_time_column(labels_have_times):
    documents = payments()
    times = [1e9 + n if labels_have_times or "features" in d else np.nan for n, d in enumerate(documents)]
    times[0] = times[100] = 2e9
    replay, fed = replayed(documents, 90, times, late_labels=LateLabels(wait_seconds=50, default="ok"))
    assert (replay.processor.model.class_counts["fraud"], fed.rejects) == (73, [])
    assert 30 <= replay.waiting == 300 - fed.counts.learned <= 50


def test_the_size_of_a_files_batches_changes_no_answer(monkeypatch):
    monkeypatch.setattr("stream_gnb.stream.replay.LOOKAHEAD_RECORDS", 50)
    documents, late_labels = payments(), LateLabels(wait_seconds=50, default="ok")
    times = [1e9 + n for n in range(len(documents))]
    whole, cut = (replayed(documents, size, times, late_labels=late_labels)[1] for size in (1000, 17))
    assert_same_predictions(cut.predictions, whole.predictions)
    assert cut.counts == whole.counts


def test_on_a_pipe_each_record_is_answered_at_once():
    replay = Replay(Processor(StreamingGNB()), LateLabels(wait_seconds=50), is_piped=True)
    assert Fed().add(*replay.process(batch_of([event(1)], times=[0]))).counts.predicted == 1


def test_without_a_time_column_every_wait_ends_with_the_file():
    replay, fed = replayed(
        [*payments(), label("stray")], 90, late_labels=LateLabels(wait_seconds=1, default="ok")
    )
    assert (replay.processor.model.class_counts, replay.waiting) == ({"fraud": 73, "ok": 227}, 0)
    assert [reject.kind for reject in fed.rejects] == ["orphan"]


def test_a_batch_with_many_probabilities_goes_in_parts(monkeypatch):
    monkeypatch.setattr("stream_gnb.stream.replay.MOST_PROBABILITIES", 20)
    batch = batch_of([event(n, n, label=n % 2) for n in range(25)])
    batch.faults, batch.kept = {12: Fault("value", "Why.")}, {"n": list(range(25))}
    outcomes = list(Replay(Processor(StreamingGNB())).process(batch))
    fed = Fed().add(*outcomes)
    assert len(outcomes) == 3 and b'"id": 12' in fed.rejects[0].value
    assert [(p["id"], p["kept"]["n"]) for p in fed.predictions] == [(n, n) for n in range(25) if n != 12]


def test_a_delay_and_a_wait_are_not_both_taken():
    with pytest.raises(InvalidSetting, match="one of the two"):
        Replay(Processor(StreamingGNB()), LateLabels(wait_seconds=1), delay=1)
