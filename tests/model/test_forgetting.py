from functools import partial

import numpy as np
import pytest

from stream_gnb import IncompatibleModels, InvalidObservation, StreamingGNB
from tests.model.oracle import Oracle, dicts, stream

Plain = partial(StreamingGNB, calibrated=False)


def assert_is_weighted_fit(model, X, y, w):
    oracle = Oracle(X, y, w)
    assert model.class_counts == pytest.approx({c: w[y == c].sum() for c in oracle.classes}, rel=1e-9)
    count, mean, m2 = oracle.moments(0, 0)
    assert (model.mean(0, 0), model.variance(0, 0)) == pytest.approx((mean, m2 / (count - 1)), rel=1e-9)
    np.testing.assert_allclose(
        model.predict_proba_many(X[:9, model.features]), oracle.probabilities(X[:9]), 1e-9
    )


@pytest.mark.parametrize("rows", [100, 3000])  # The second passes several rescalings of the stored weights.
@pytest.mark.parametrize("missing", [0.0, 0.3])
def test_a_half_life_in_rows_is_a_weighted_fit(rows, missing):
    X, y = stream(rows=rows, missing=missing)
    by_row, by_batch = Plain(half_life=15), Plain(half_life=15)
    for x, label in zip(dicts(X), y, strict=True):
        by_row.learn_one(x, label)
    by_batch.predict_then_learn_many(X, y)
    for model in (by_row, by_batch):
        assert_is_weighted_fit(model, X, y, 2.0 ** (-np.arange(rows)[::-1] / 15))


def timed_stream():
    X, y = stream(rows=900)
    random = np.random.default_rng(3)
    t = 1.8e9 + np.arange(900) + random.uniform(-20, 20, 900)  # Not quite in order.
    return X, y, t, random.uniform(0.5, 2, 900)


def test_a_half_life_in_time_is_a_weighted_fit():
    X, y, t, w = timed_stream()
    model = Plain(half_life=10)
    for row in zip(dicts(X), y, w, t, strict=True):
        model.learn_one(*row)
    assert_is_weighted_fit(model, X, y, w * 2 ** ((t - t.max()) / 10))


@pytest.mark.parametrize("order", [1, -1])
def test_a_half_life_in_time_merges(order):
    X, y, t, w = timed_stream()
    parts = []
    for rows in (slice(0, 870), slice(870, 885), slice(885, None)):
        parts.append(Plain(half_life=10))
        parts[-1].learn_many(X[rows], y[rows], w[rows], t[rows])
    assert_is_weighted_fit(Plain(half_life=10).merge(*parts[::order]), X, y, w * 2 ** ((t - t.max()) / 10))


def test_a_half_life_in_rows_does_not_merge():
    model = Plain(half_life=10)
    model.learn_one({"u": 1}, "a")
    with pytest.raises(IncompatibleModels, match="counted in rows"):
        model.merge(model)


@pytest.mark.parametrize(("first", "second"), [(None, 5.0), (5.0, None)])
def test_rows_and_time_do_not_mix(first, second):
    model = Plain(half_life=10)
    model.learn_one({"u": 1}, "a", t=first)
    with pytest.raises(InvalidObservation, match="half-life"):
        StreamingGNB.from_bytes(model.to_bytes()).learn_one({"u": 1}, "a", t=second)


def test_a_class_that_has_decayed_to_zero_is_scored_as_unseen_and_can_return():
    model = Plain(half_life=1, priors={"old": 0.5, "new": 0.5})
    model.learn_one({"u": 1e9}, "old", t=0)
    model.learn_one({"u": 2}, "new", t=1e6)
    assert model.predict_proba_one({"u": 1e9}) == {"new": 1.0, "old": 0.0}
    model.learn_one({"u": 0.001}, "old", t=1e6)
    assert model.mean("old", "u") == 0.001


def test_category_counts_decay():
    model = Plain(half_life=1, categorical=["c"])
    for value in "xxy":
        model.learn_one({"c": value}, "a")
    assert model.category_counts("a", "c") == pytest.approx({"x": 0.75, "y": 1.0})
    assert model.joint_log_likelihood({"c": "x"})["a"] == pytest.approx(np.log(1.75 / 3.75))
