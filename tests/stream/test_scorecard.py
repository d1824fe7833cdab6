import zlib

import msgspec
import numpy as np
import pytest
from scipy.special import softmax
from sklearn import calibration, metrics

from stream_gnb.model import Coded
from stream_gnb.stream.scorecard import WINDOW, LiveScorecard, Scorecard, Scored
from stream_gnb.stream.tally import MOST_CLASSES, MOST_PAIRS


def answers(rows, shares, boldness=1.0, seed=0):
    """True classes, and probabilities that are calibrated unless `boldness` is over 1."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(len(shares), rows, p=shares)
    evidence = rng.normal(size=(rows, len(shares))) + 2 * np.eye(len(shares))[truth]
    return truth, softmax(boldness * (2 * evidence + np.log(shares)), axis=1)


def batches(truth, probabilities, size):
    classes = list(range(probabilities.shape[1]))
    for start in range(0, len(truth), size):
        part = probabilities[start : start + size]
        yield Scored(classes, part, part.argmax(axis=1), Coded.of(truth[start : start + size].tolist()))


def filled(card, scored):
    for batch in scored:
        card.record(batch)
    return card


def restarted_after_each(scored):
    live = LiveScorecard()
    for batch in scored:
        live.record(batch)
        live = LiveScorecard.from_bytes(live.to_bytes())
    return live


def assert_agrees_with_scikit_learn(quality, truth, probabilities, judged):
    predicted = probabilities.argmax(axis=1)
    assert quality.rows == len(truth)
    assert quality.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert quality.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, predicted))
    assert quality.log_loss == pytest.approx(metrics.log_loss(truth, probabilities))
    precision, recall, _, _ = metrics.precision_recall_fscore_support(
        truth, predicted, labels=judged, average="macro", zero_division=0
    )
    assert (quality.precision, quality.recall) == pytest.approx((precision, recall))
    for ours, theirs in [
        (quality.roc_auc, metrics.roc_auc_score),
        (quality.average_precision, metrics.average_precision_score),
    ]:
        assert ours == pytest.approx(
            np.mean([theirs(truth == c, probabilities[:, c]) for c in judged]), abs=0.005
        )


@pytest.mark.parametrize(
    ("rows", "shares", "boldness"),
    [
        (60_000, [0.999, 0.001], 1),
        (20_000, [0.001, 0.999], 1),
        (20_000, [0.6, 0.4], 1),
        (30_000, [0.98, 0.02], 30),  # Many tie at exactly 1, and many more are below 1e-100.
        (12_000, [1 / 40] * 40, 1),
    ],
)
def test_the_figures_are_scikit_learns_in_memory_and_through_shards_and_restarts(rows, shares, boldness):
    truth, probabilities = answers(rows, shares, boldness)
    scored = list(batches(truth, probabilities, 1_000))
    shards = [restarted_after_each(scored[shard::3]).all_time for shard in range(3)]

    judged = [int(np.argmin(shares))] if len(shares) == 2 else list(range(len(shares)))
    for card in (filled(Scorecard(), scored), Scorecard.total(shards)):
        assert_agrees_with_scikit_learn(card.quality(), truth, probabilities, judged)


def test_scores_that_drift_and_tie_survive_hundreds_of_commits():
    truth, probabilities = answers(30_000, [0.9, 0.1])
    alert = (probabilities[:, 1] ** np.linspace(0.3, 3, len(truth))).round(3)
    probabilities = np.column_stack([1 - alert, alert])

    card = restarted_after_each(batches(truth, probabilities, 100)).all_time

    assert_agrees_with_scikit_learn(card.quality(), truth, probabilities, [1])


def test_one_class_of_many_can_be_the_positive():
    truth, probabilities = answers(30_000, [0.001, *[0.999 / 9] * 9])
    scored = list(batches(truth, probabilities, 3_000))

    for card in (filled(Scorecard(), scored), restarted_after_each(scored).all_time):
        assert_agrees_with_scikit_learn(card.quality(positive=0), truth, probabilities, [0])


def test_batch_size_changes_no_figure():
    truth, probabilities = answers(2_500, [0.5, 0.3, 0.2])

    one, many = (filled(Scorecard(), batches(truth, probabilities, size)) for size in (1, 2_500))

    assert msgspec.structs.asdict(one.quality()) == pytest.approx(msgspec.structs.asdict(many.quality()))
    matrix = metrics.confusion_matrix(truth, probabilities.argmax(axis=1))
    assert one.confusion == many.confusion == dict(np.ndenumerate(matrix))


def test_calibration_is_of_the_most_probable_class_whatever_a_threshold_predicted():
    truth, probabilities = answers(3_000, [0.8, 0.2], boldness=3)
    alerts = (probabilities[:, 1] >= 0.01).astype(np.int64)

    card = filled(Scorecard(), [Scored([0, 1], probabilities, alerts, Coded([0, 1], truth))])

    accuracy, confidence = calibration.calibration_curve(
        truth == probabilities.argmax(axis=1), probabilities.max(axis=1), n_bins=10
    )
    rows, *ours = card.calibration()
    np.testing.assert_allclose(ours, [confidence, accuracy])
    assert card.quality().calibration_error == pytest.approx(rows @ abs(confidence - accuracy) / 3_000)
    assert card.quality().recall == pytest.approx(metrics.recall_score(truth, alerts))


def test_a_class_had_no_probability_before_it_was_known_and_class_order_may_change():
    card = filled(
        Scorecard(),
        [
            Scored([], np.zeros((1, 0)), np.array([-1]), Coded.of(["ok"])),
            Scored(["ok"], np.ones((3, 1)), np.zeros(3, int), Coded.of(["ok", "fraud", None])),
            Scored(["fraud", "ok"], np.array([[0.6, 0.4]]), np.array([0]), Coded.of(["fraud"])),
            Scored(["ok", "fraud"], np.array([[0.9, 0.1]] * 2), np.zeros(2, int), Coded.of(["ok", "ok"])),
        ],
    )

    fraud = np.array([0, 0, 0.6, 0.1, 0.1])
    assert card.quality().positive == "fraud"
    assert_agrees_with_scikit_learn(
        card.quality(), np.array([0, 1, 1, 0, 0]), np.column_stack([1 - fraud, fraud]), [1]
    )


def test_there_is_no_ranking_without_both_kinds_of_row():
    assert Scorecard().quality() is None
    card = filled(Scorecard(), [Scored(["ok"], np.ones((2, 1)), np.zeros(2, int), Coded.of(["ok", "ok"]))])

    for quality in (card.quality(), card.quality("absent")):
        assert (quality.accuracy, quality.roc_auc, quality.average_precision) == (1, None, None)


def test_recent_figures_forget_and_those_of_all_time_do_not():
    truth, probabilities = answers(5 * WINDOW, [0.5, 0.5])
    truth[: 3 * WINDOW] = 1 - probabilities[: 3 * WINDOW].argmax(axis=1)
    truth[3 * WINDOW :] = probabilities[3 * WINDOW :].argmax(axis=1)
    scored = list(batches(truth, probabilities, 500))

    for live in (filled(LiveScorecard(), batches(truth, probabilities, 10**6)), restarted_after_each(scored)):
        assert (live.recent.quality().accuracy, live.all_time.quality().accuracy) == (1, 0.4)


@pytest.mark.parametrize(
    ("classes", "rows", "most"), [(2, 300_000, 8e3), (40, 30_000, 40e3), (1000, 3_000, 200e3)]
)
def test_the_stored_form_is_small(classes, rows, most):
    truth, probabilities = answers(rows, [1 / classes] * classes)

    live = filled(LiveScorecard(), batches(truth, probabilities, 1_000))

    assert len(live.to_bytes()) < most
    assert live.all_time.quality().accuracy == pytest.approx(np.mean(truth == probabilities.argmax(axis=1)))


def test_labels_without_end_take_bounded_room():
    rows = 5 * MOST_PAIRS
    card = filled(Scorecard(), [Scored([0], np.ones((rows, 1)), np.zeros(rows, int), Coded.of(range(rows)))])

    assert len(card.class_rows) == MOST_CLASSES + 1
    assert card.quality().accuracy == 1 / rows


@pytest.mark.parametrize("change", [{"classes": [0]}, {"bin_rows": [1]}, {"bin_gaps": [-1]}, {"loss": "x"}])
def test_a_stored_form_whose_parts_do_not_fit_is_refused(change):
    windows = msgspec.msgpack.decode(
        filled(LiveScorecard(), batches(*answers(99, [0.5, 0.5]), 99)).to_bytes()
    )
    tally = msgspec.msgpack.decode(zlib.decompress(windows["current"])) | change
    windows["current"] = zlib.compress(msgspec.msgpack.encode(tally))

    with pytest.raises(ValueError, match="scorecard is damaged"):
        LiveScorecard.from_bytes(msgspec.msgpack.encode(windows))
