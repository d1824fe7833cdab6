import numpy as np
import pytest
from sklearn import calibration, metrics

from stream_gnb.evaluation.scorecard import SPANS, Scorecard, Timeline


@pytest.mark.parametrize("batch", [1, 77, 3000])
def test_scores_equal_scikit_learns_whatever_the_batch_size(batch):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(4), 3000)
    truth = np.array([rng.choice(4, p=p) for p in probabilities])
    predicted = probabilities.argmax(axis=1)
    columns = (truth, predicted, probabilities[np.arange(3000), truth], probabilities.max(axis=1))
    card = Scorecard()
    for start in range(0, 3000, batch):
        card.record(*(column[start : start + batch] for column in columns))

    assert card.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert card.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, predicted))
    assert card.log_loss == pytest.approx(metrics.log_loss(truth, probabilities))
    assert (card.confusion == metrics.confusion_matrix(truth, predicted)).all()
    accuracy, confidence = calibration.calibration_curve(
        truth == predicted, probabilities.max(axis=1), n_bins=10
    )
    np.testing.assert_allclose(card.calibration()[1:], [confidence, accuracy])


def test_a_class_that_appears_later_keeps_the_earlier_counts_and_costs_a_finite_loss():
    card = Scorecard()
    card.record(np.array([0]), np.array([0]), np.ones(1), np.ones(1))
    card.record(np.array([2]), np.array([0]), np.zeros(1), np.ones(1))

    assert card.confusion.tolist() == [[1, 0, 0], [0, 0, 0], [1, 0, 0]]
    assert card.balanced_accuracy == 0.5
    assert card.log_loss == pytest.approx(-np.log(1e-15) / 2)


@pytest.mark.parametrize("length", [1, SPANS, SPANS + 1, 1_000_003])
def test_a_timeline_stays_small_and_exact(length):
    right = np.random.default_rng(0).random(length) < 0.7
    timeline = Timeline()
    for piece in np.array_split(right, 7):
        timeline.extend(piece)

    rows, hits = timeline.totals()
    assert len(rows) <= SPANS + 1
    assert rows[-1] == length
    assert (hits == np.append(0, right.cumsum())[rows]).all()


def test_rolling_accuracy_follows_a_change():
    timeline = Timeline()
    timeline.extend(np.arange(1000) < 500)

    accuracy = dict(zip(*timeline.rolling_accuracy(windows=10), strict=True))
    assert (accuracy[100], accuracy[550], accuracy[1000]) == (1.0, 0.5, 0.0)
