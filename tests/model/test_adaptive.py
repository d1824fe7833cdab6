import numpy as np
import pytest

from stream_gnb import InvalidSetting, StreamingGNB
from tests.model.oracle import Oracle, dicts, stream


def drifting(rows=4000):
    """Two classes that circle each other, so that their long-run means coincide."""
    random = np.random.default_rng(0)
    y = random.integers(2, size=rows)
    angle = np.arange(rows) / 100 + np.pi * y
    return 2 * np.c_[np.cos(angle), np.sin(angle)] + random.normal(size=(rows, 2)), y


def long_runs(rows=8000):
    """A sensor whose label holds for hundreds of rows, and whose readings wander within a run."""
    random = np.random.default_rng(1)
    y = np.repeat(random.integers(3, size=rows // 100), random.integers(100, 500, rows // 100))[:rows]
    wander = np.repeat(random.normal(size=(rows // 50, 4)), 50, axis=0) * 0.6
    return np.eye(3, 4)[y] * 2 + wander + random.normal(size=(rows, 4)), y


def error(model, X, y, delay=0, labels_until=None):
    rows, wrong = dicts(X), 0
    for i, x in enumerate(rows):
        wrong += model.predict_one(x) != y[i]
        if delay <= i < (labels_until or len(rows)):
            model.learn_one(rows[i - delay], y[i - delay])
    return wrong / len(rows)


@pytest.mark.parametrize("make", [drifting, long_runs])
def test_it_halves_the_error_on_a_stream_that_changes(make):
    assert error(StreamingGNB(adaptive=True), *make()) < 0.5 * error(StreamingGNB(), *make())


@pytest.mark.parametrize("make", [drifting, long_runs, lambda: stream(rows=5000)])
@pytest.mark.parametrize("labels", [{"delay": 100}, {"delay": 1000}, {"labels_until": 1500}])
def test_it_is_safe_when_labels_are_late_or_stop(make, labels):
    assert (
        error(StreamingGNB(adaptive=True), *make(), **labels)
        < error(StreamingGNB(), *make(), **labels) + 0.02
    )


def test_it_still_gains_when_labels_are_late_from_the_first_row():
    random = np.random.default_rng(2)
    y, swapped = random.integers(2, size=6000), np.arange(6000) // 1500 % 2
    X = random.normal(3 * (y ^ swapped))[:, None]
    assert error(StreamingGNB(adaptive=True), X, y, delay=100) < 0.6 * error(StreamingGNB(), X, y, delay=100)


def test_asking_twice_about_a_row_changes_nothing():
    X, y = drifting(300)
    once, twice = StreamingGNB(adaptive=True), StreamingGNB(adaptive=True)
    for x, label in zip(dicts(X), y, strict=True):
        twice.predict_one(x)
        assert twice.predict_proba_one(x) == once.predict_proba_one(x)
        once.learn_one(x, label)
        twice.learn_one(x, label)


def test_a_saved_model_goes_on_as_the_original_does():
    X, y = long_runs(2000)
    model = StreamingGNB(adaptive=True)
    error(model, X[:1000], y[:1000], delay=10)
    loaded = StreamingGNB.from_bytes(model.to_bytes())
    assert error(loaded, X[1000:], y[1000:], delay=10) == error(model, X[1000:], y[1000:], delay=10)
    assert loaded.to_bytes() == model.to_bytes()


def test_the_long_memory_is_the_default_model():
    X, y = drifting(400)
    first, second = StreamingGNB(adaptive=True), StreamingGNB(adaptive=True)
    first.predict_then_learn_many(X[:200], y[:200])
    second.predict_then_learn_many(X[200:], y[200:])
    joint = first.merge(second).joint_log_likelihood(dicts(X)[0])
    np.testing.assert_allclose(list(joint.values()), Oracle(X, y).joint(X[0])[0], 1e-9)


def test_it_does_not_combine_with_a_half_life():
    with pytest.raises(InvalidSetting, match="Choose one"):
        StreamingGNB(adaptive=True, half_life=5)
