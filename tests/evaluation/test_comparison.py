import numpy as np
import pytest
from river import datasets, evaluate, forest, metrics, naive_bayes, tree
from sklearn import metrics as sklearn_metrics

from stream_gnb import StreamGNBError
from stream_gnb.adapters.river import RiverGNB
from stream_gnb.errors import Fault, InvalidSetting
from stream_gnb.evaluation.comparison import WITH_PEERS, Comparison
from stream_gnb.model import Coded, Rows, StreamingGNB, Threshold, limits
from stream_gnb.plan.batch import Batch

SEGMENTS = list(datasets.ImageSegments().take(700))


def batch(values, labels, names=("x",), **more):
    rows = Rows(
        names, np.array(values, float).reshape(len(labels), len(names)), labels=Coded.of(labels), **more
    )
    return Batch(rows, np.arange(len(labels)), np.zeros(len(labels), np.int8))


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
    _, scores, _ = compared(segments(size), names=WITH_PEERS, delay=delay)

    models = {"default": RiverGNB(), "adaptive": RiverGNB(adaptive=True), "river": naive_bayes.GaussianNB()}
    models |= {"plain": RiverGNB(calibrated=False), "tree": tree.HoeffdingTreeClassifier()}
    models |= {"forest": forest.ARFClassifier(seed=1)}
    for name, model in models.items():
        # River's delay of 1 already means "before the next row".
        accuracy = evaluate.progressive_val_score(SEGMENTS, model, metrics.Accuracy(), delay=delay + 1)
        assert scores[name].accuracy == pytest.approx(
            accuracy.get(), abs=0.02 if name in ("tree", "forest") else 0
        )
    assert {score.rows for score in scores.values()} == {699 - delay}


def test_the_baselines_know_only_the_labels_that_have_arrived():
    labels = list("aaaaaabbbb")

    _, at_once, _ = compared([batch(range(10), labels)])
    _, late, _ = compared([batch(range(10), labels)], delay=2)

    assert (at_once["last_label"].accuracy, at_once["majority"].accuracy) == (8 / 9, 5 / 9)
    assert (late["last_label"].accuracy, late["majority"].accuracy) == (4 / 7, 3 / 7)
    assert at_once["majority"].log_loss == pytest.approx(-np.log([2**-52, 1 / 7, 2 / 8, 3 / 9]).sum() / 9)


def test_a_bad_or_unlabelled_row_counts_for_no_model():
    dirty = batch([0, 9, np.inf, 1, 5, 8, 5, 0], ["a", "b", "a", "a", None, "b", "NA", "b"])
    dirty.faults[7] = Fault("row", "Unreadable.")

    comparison, scores, rejects = compared([dirty])

    assert [reject.position for reject in rejects] == [2, 7]
    assert (comparison.card.rows, comparison.rows_unlabelled, comparison.rows_rejected) == (3, 2, 2)
    clean = compared([batch([0, 9, 1, 8], list("abab"))])[1]
    assert [score.log_loss for score in scores.values()] == [score.log_loss for score in clean.values()]


def test_a_label_past_the_limit_on_classes_counts_for_no_model(monkeypatch):
    monkeypatch.setattr(limits, "MOST_CLASSES", 2)

    comparison, scores, rejects = compared([batch(range(5), list("abcab"))])

    assert [(reject.position, reject.kind) for reject in rejects] == [(2, "limit")]
    assert comparison.classes == ["a", "b"]
    assert {score.rows for score in scores.values()} == {3}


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

    _, scores, _ = compared([batch(values, ["a", "b"] * 30, names="xyz")], names=WITH_PEERS)

    assert np.isfinite([score.log_loss for score in scores.values()]).all()


def test_every_peer_can_use_a_category_and_labels_of_mixed_types():
    labels = np.array([1, "b", 2.5], object)[np.random.default_rng(0).integers(3, size=900)].tolist()
    values = np.where(np.arange(900) % 7, np.random.default_rng(1).normal(size=900), np.nan)
    rows = batch(values, labels, categories={"kind": Coded.of([f"k{label}" for label in labels])})

    _, scores, _ = compared([rows], names=WITH_PEERS, categorical=["kind"])

    assert min(scores[name].accuracy for name in ("linear", "tree", "forest")) > 0.8


def rare_class(rows=4_000):
    rng = np.random.default_rng(0)
    fraud = rng.random(rows) < 0.03
    return batch(rng.lognormal(1.2 * fraud), np.where(fraud, "fraud", "ok").tolist())


def test_a_rare_class_is_judged_by_average_precision_and_the_majority_is_not_crowned():
    rows = rare_class()

    comparison, scores, _ = compared([rows], names=WITH_PEERS)

    assert scores["majority"].accuracy > scores["river"].accuracy
    assert scores["majority"].against_river is None
    assert scores[comparison.best_of_river].against_river is None
    best = max(scores[name].average_precision for name in ("river", "linear", "tree", "forest"))
    assert scores["default"].against_river.gain == pytest.approx(scores["default"].average_precision - best)
    predictions, _ = StreamingGNB().process_rows(rows.rows, {})
    truth, fraud = np.equal(rows.rows.labels.tolist(), "fraud")[1:], predictions.probabilities[1:, 0]
    expected = sklearn_metrics.average_precision_score(truth, fraud)
    assert scores["default"].average_precision == pytest.approx(expected, abs=0.005)


def test_a_threshold_from_the_table_gives_what_the_table_said():
    table = compared([rare_class()], names=["default", "river"])[0].thresholds("default")
    assert len(table) > 6

    for row in table[2::4]:
        threshold = Threshold("fraud", row.threshold)
        comparison, scores, _ = compared([rare_class()], names=["default", "river"], threshold=threshold)

        assert (scores["default"].precision, scores["default"].recall) == pytest.approx(
            (row.precision, row.recall), abs=0.01
        )
        (rivers,) = (found for found in comparison.thresholds("river") if found.threshold == row.threshold)
        assert scores["river"].recall == pytest.approx(rivers.recall, abs=0.01)


@pytest.mark.parametrize("options", [{"positive": "fruad"}, {"threshold": Threshold("fruad", 0.1)}])
def test_a_class_that_never_came_is_refused(options):
    with pytest.raises(
        InvalidSetting, match=rf'`{next(iter(options))}` names the class "fruad".* "fraud", "ok"'
    ):
        compared([rare_class(300)], **options)


def test_a_delay_longer_than_the_stream_is_refused():
    with pytest.raises(StreamGNBError, match=r"starts at labelled row 7, but there are 3\. Lower `delay`"):
        compared([batch(range(3), list("aba"))], delay=5)
