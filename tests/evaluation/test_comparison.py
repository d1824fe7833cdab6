import numpy as np
import pytest
from river import datasets, evaluate, metrics, naive_bayes

from stream_gnb import StreamGNBError
from stream_gnb.adapters.river import RiverGNB
from stream_gnb.evaluation.comparison import Comparison
from stream_gnb.evaluation.samples import samples_of
from stream_gnb.events import Batch, Reject
from stream_gnb.model import Coded, Rows, limits

SEGMENTS = list(datasets.ImageSegments().take(700))


def batch(values, labels, names=("x",), **more):
    rows = Rows(
        names, np.array(values, float).reshape(len(labels), len(names)), labels=Coded.of(labels), **more
    )
    return Batch(rows, np.arange(len(labels)))


def segments(size):
    for start in range(0, len(SEGMENTS), size):
        features, labels = zip(*SEGMENTS[start : start + size], strict=True)
        yield batch([list(x.values()) for x in features], labels, names=list(features[0]))


def compared(batches, **options):
    comparison = Comparison("test", **options)
    rejects = [reject for rejects in comparison.run(batches) for reject in rejects]
    return comparison, {score.name: score for score in comparison.scores()}, rejects


@pytest.mark.parametrize(("delay", "size"), [(0, 700), (1, 13), (100, 37), (600, 700)])
def test_scores_equal_rivers_own_progressive_validation(delay, size):
    comparison, scores, _ = compared(segments(size), delay=delay)

    models = {"default": RiverGNB(), "adaptive": RiverGNB(adaptive=True), "river": naive_bayes.GaussianNB()}
    for name, model in models.items():
        # River's delay of 1 already means "before the next row".
        accuracy = evaluate.progressive_val_score(SEGMENTS, model, metrics.Accuracy(), delay=delay + 1)
        assert scores[name].accuracy == pytest.approx(accuracy.get())
    assert {card.rows for card in comparison.scorecards.values()} == {comparison.rows_scored} == {699 - delay}


def test_the_baselines_know_only_the_labels_that_have_arrived():
    labels = list("aaaaaabbbb")

    _, at_once, _ = compared([batch(range(10), labels)])
    _, late, _ = compared([batch(range(10), labels)], delay=2)

    assert (at_once["last_label"].accuracy, at_once["majority"].accuracy) == (8 / 9, 5 / 9)
    assert (late["last_label"].accuracy, late["majority"].accuracy) == (4 / 7, 3 / 7)
    assert at_once["majority"].log_loss == pytest.approx(-np.log([1e-15, 1 / 7, 2 / 8, 3 / 9]).sum() / 9)


def test_a_bad_or_unlabelled_row_counts_for_no_model():
    dirty = batch([0, 9, np.inf, 1, 5, 8, 5], ["a", "b", "a", "a", None, "b", "NA"])
    dirty.rejects.append(Reject(7, "row", "Unreadable."))

    comparison, scores, rejects = compared([dirty])

    assert [reject.position for reject in rejects] == [2, 7]
    assert (comparison.rows_scored, comparison.rows_unlabelled, comparison.rows_rejected) == (3, 2, 2)
    clean = compared([batch([0, 9, 1, 8], list("abab"))])[1]
    assert [score.log_loss for score in scores.values()] == [score.log_loss for score in clean.values()]


def test_a_label_past_the_limit_on_classes_counts_for_no_model(monkeypatch):
    monkeypatch.setattr(limits, "MOST_CLASSES", 2)

    comparison, _, rejects = compared([batch(range(5), list("abcab"))])

    assert [(reject.position, reject.kind) for reject in rejects] == [(2, "limit")]
    assert comparison.classes == ["a", "b"]


def test_spellings_of_a_label_are_one_class_for_every_model():
    comparison, scores, _ = compared([batch([1, 2], ["1", "1.0"]), batch([3], [1])])

    assert comparison.classes == [1]
    assert {score.accuracy for score in scores.values()} == {1.0}


def test_rivers_model_gets_neither_missing_values_nor_categories():
    labels = ["a", "b"] * 100
    values = np.tile([0.0, 10.0], 100) + np.random.default_rng(0).normal(size=200)
    values[::11] = np.nan

    _, scores, _ = compared(
        [batch(values, labels, categories={"kind": Coded.of(labels)})], categorical=["kind"]
    )

    assert 0.9 < scores["river"].accuracy < scores["default"].accuracy


def test_weights_are_ignored_because_rivers_model_has_none():
    _, scores, _ = compared([batch([1, 2, 3], list("aaa"), weights=np.zeros(3))])

    assert scores["default"].accuracy == 1.0


@pytest.mark.parametrize("scale", [1e-160, 1e99])
def test_extreme_values_give_finite_scores(scale):
    values = np.random.default_rng(0).normal(size=(60, 3)) * scale

    _, scores, _ = compared([batch(values, ["a", "b"] * 30, names="xyz")])

    assert np.isfinite([score.log_loss for score in scores.values()]).all()


def test_sparse_and_column_major_rows_become_the_same_dicts():
    dense = Rows("xy", np.asfortranarray([[1, 2], [np.nan, np.nan], [np.nan, 3]]))
    sparse = Rows("xy", np.array([2.0, 1, 3]), columns=np.array([1, 0, 1]), starts=np.array([0, 2, 2, 3]))

    for rows in (dense, sparse):
        assert [sample.numbers for sample in samples_of(rows)] == [{"x": 1, "y": 2}, {}, {"y": 3}]


def test_a_delay_longer_than_the_stream_is_refused():
    with pytest.raises(StreamGNBError, match=r"starts at labelled row 7, but there are 3\. Lower --delay"):
        compared([batch(range(3), list("aba"))], delay=5)
