"""The plain model's answers, against the textbook and a two-pass oracle."""

import math
from functools import partial

import numpy as np
import pytest
from sklearn.datasets import load_iris

from stream_gnb import StreamingGNB
from tests.model.oracle import Oracle, dicts, stream

Plain = partial(StreamingGNB, calibrated=False)


def one_at_a_time(X, y, w, **settings):
    model = Plain(**settings)
    for x, label, weight in zip(dicts(X), y, w, strict=True):
        model.learn_one(x, label, weight)
    return model


def in_batches(X, y, w, **settings):
    model = Plain(**settings)
    for part in np.split(np.arange(len(y)), [1, 3, 10, 70]):
        model.learn_many(X[part], y[part], w[part])
    return model


def split_then_merged(X, y, w, **settings):
    first, *others = (one_at_a_time(X[i::3], y[i::3], w[i::3], **settings) for i in range(3))
    return first.merge(*others)


def trained(rows, **settings):
    model = Plain(**settings)
    for x, y in rows:
        model.learn_one(x, y)
    return model


def test_no_smoothing_gives_the_textbook_iris_figures():
    X, y = load_iris(return_X_y=True)
    X[[34, 37]] = [4.9, 3.1, 1.5, 0.1]  # As in the UCI copy.
    model = Plain(smoothing=0)
    model.learn_many(X, y)

    petal_length = math.exp(model.joint_log_likelihood({2: X[0, 2]})[0]) * 3
    assert petal_length == pytest.approx(2.1480249640403133, rel=1e-9)
    joint = np.exp(list(model.joint_log_likelihood(dict(enumerate(X[100]))).values()))
    np.testing.assert_allclose(
        joint, [1.0567655687463235e-247, 2.460149009916488e-12, 0.023861042537402642], 1e-9
    )
    assert model.predict_one(dict(enumerate(X[0]))) == 0
    assert np.mean(model.predict_many(X) == y) == 0.96


@pytest.mark.parametrize("fit", [one_at_a_time, in_batches, split_then_merged])
@pytest.mark.parametrize(("offset", "tolerance"), [(0, 1e-9), (1e9, 1e-6)])
@pytest.mark.parametrize("missing", [0.0, 0.3])
@pytest.mark.parametrize("smoothing", [0, 1, 2.5])
def test_every_way_of_learning_agrees_with_the_oracle(fit, offset, tolerance, missing, smoothing):
    X, y = stream(missing=missing)
    X = X * 10 + offset
    w = np.random.default_rng(1).integers(0, 4, len(y)).astype(float)
    model, oracle = fit(X, y, w, smoothing=smoothing), Oracle(X, y, w, smoothing)

    assert model.class_counts == {c: w[y == c].sum() for c in oracle.classes}
    for c in oracle.classes:
        for f in range(X.shape[1]):
            count, mean, m2 = oracle.moments(f, c)
            assert model.weight(c, f) == count
            assert model.mean(c, f) == pytest.approx(mean, rel=1e-9)
            assert model.variance(c, f) == pytest.approx(m2 / (count - 1), rel=tolerance)
    expected = oracle.probabilities(X)
    np.testing.assert_allclose(model.predict_proba_many(X[:, model.features]), expected, tolerance)
    np.testing.assert_allclose(
        [list(model.predict_proba_one(x).values()) for x in dicts(X)], expected, tolerance
    )
    np.testing.assert_allclose(
        list(model.joint_log_likelihood(dicts(X)[0]).values()), oracle.joint(X[0])[0], tolerance
    )


@pytest.mark.parametrize(("features", "classes"), [(1, 2), (4, 2), (9, 3), (33, 7), (200, 40), (1100, 3)])
@pytest.mark.parametrize("scale", [1e-60, 1.0, 1e60])
def test_any_shape_and_scale_agrees_with_the_oracle(features, classes, scale):
    X, y = stream(rows=4 * classes + 30, features=features, classes=classes)
    model = Plain()
    model.learn_many(X * scale, y)
    if features * classes < 1000 or scale == 1:
        expected = Oracle(X, y).probabilities(X[:5])
    else:  # The oracle is slow, and is right about scale 1.
        model.learn_many(X[:0], y[:0])
        expected = trained(zip(dicts(X), y, strict=True)).predict_proba_many(X[:5])
    np.testing.assert_allclose(model.predict_proba_many(X[:5] * scale), expected, 1e-9)


@pytest.mark.parametrize("missing", [0.0, 0.2])
def test_predict_then_learn_gives_what_the_oracle_would_at_each_row(missing):
    X, y = stream(rows=60, classes=4, missing=missing)
    predicted = Plain().predict_then_learn_many(X, y)
    expected = [None]
    for i in range(1, len(y)):
        oracle = Oracle(X[:i], y[:i])
        expected.append(oracle.classes[oracle.joint(X[i]).argmax()])
    assert predicted.tolist() == expected


def test_priors_are_renormalised_over_the_classes_seen():
    X, y = stream()
    priors = {0: 0.1, 1: 0.2, 2: 0.3, 3: 0.4}
    model = Plain(priors=priors)
    model.learn_many(X, y)
    oracle = Oracle(X, y, priors=priors)
    np.testing.assert_allclose(model.predict_proba_many(X), oracle.probabilities(X), 1e-9)
    np.testing.assert_allclose(
        list(model.joint_log_likelihood({}).values()), np.log([1 / 6, 2 / 6, 3 / 6]), 1e-9
    )


def test_nothing_is_predicted_before_learning():
    model = Plain()
    assert model.predict_one({"a": 1}) is None
    assert model.predict_proba_one({"a": 1}) == model.joint_log_likelihood({"a": 1}) == {}
    assert model.predict_many(np.ones((2, 3))).tolist() == [None, None]
    assert model.predict_proba_many(np.ones((2, 3))).shape == (2, 0)
    assert model.features == model.classes == []


def test_one_row_gives_its_class():
    assert trained([({"u": 2}, "a")]).predict_proba_one({"u": 70}) == {"a": 1.0}


def test_one_row_per_class_shares_the_overall_variance():
    model = trained([({"u": 0}, "a"), ({"u": 2}, "b")])  # V = W = 1
    assert model.predict_proba_one({"u": 1.5})["b"] == pytest.approx(1 / (1 + math.exp(-1)), rel=1e-12)


@pytest.mark.parametrize("far", [1e5, 1e50, -1e100])
def test_far_beyond_the_wide_class_is_still_the_wide_class(far):
    model = trained(
        [({"u": u}, "narrow") for u in (9, 10, 11)] + [({"u": u}, "wide") for u in (100, 300, 700)]
    )
    assert model.predict_proba_one({"u": far}) == {"narrow": 0.0, "wide": 1.0}


@pytest.mark.parametrize("smoothing", [0, 1])
def test_a_constant_within_one_class_is_narrow_but_not_a_spike(smoothing):
    X, y = [[0], [0], [0], [2], [6], [7]], [0, 0, 0, 1, 1, 1]
    probabilities = trained(zip(dicts(X), y, strict=True), smoothing=smoothing).predict_proba_one({0: 0.05})
    expected = Oracle(X, y, smoothing=smoothing).probabilities([0.05])[0]
    np.testing.assert_allclose(list(probabilities.values()), expected, 1e-9)
    assert 0.5 < probabilities[0] < 0.999


def test_a_constant_feature_is_skipped_also_after_a_merge():
    X, y = stream(features=2)
    w = np.random.default_rng(0).uniform(0.1, 3, len(y))
    model = split_then_merged(np.c_[X, np.full(len(y), 0.1)], y, w)
    assert model.predict_proba_one({0: 1, 1: 0, 2: 55}) == pytest.approx(
        model.predict_proba_one({0: 1, 1: 0})
    )


@pytest.mark.parametrize("extra", [{1: None}, {1: math.nan}, {"unknown": 7}, {"unknown": None}])
def test_a_missing_or_unknown_feature_is_skipped(extra):
    X, y = stream(features=2)
    model = trained(zip(dicts(X), y, strict=True))
    expected = Oracle(X, y).probabilities([0.5, np.nan])[0]
    np.testing.assert_allclose(list(model.predict_proba_one({0: 0.5} | extra).values()), expected, 1e-9)


def test_an_empty_query_gives_the_priors():
    model = trained([({"u": 1}, "a"), ({"u": 2}, "a"), ({"u": 9}, "b")])
    assert model.predict_proba_one({}) == pytest.approx({"a": 2 / 3, "b": 1 / 3})


def test_none_nan_and_an_absent_key_teach_the_same():
    models = [trained([({"u": 1} | v, "a"), ({"u": 2} | v, "a")]) for v in ({}, {"v": None}, {"v": math.nan})]
    assert len({model.to_bytes() for model in models}) == 1


def test_a_class_that_never_saw_a_feature_uses_the_overall_gaussian():
    X, y = stream(features=2)
    X[y == 0, 1] = np.nan
    model = trained(zip(dicts(X), y, strict=True))
    expected = Oracle(X, y).probabilities([0.2, 1.5])[0]
    np.testing.assert_allclose(list(model.predict_proba_one({0: 0.2, 1: 1.5}).values()), expected, 1e-9)
    assert math.isnan(model.mean(0, 1))


@pytest.mark.parametrize("huge", [1e4, 1e12, 1e100])
def test_a_huge_term_that_classes_share_does_not_swallow_the_others(huge):
    model = trained(({"u": u + 5 * c, "z": z}, c) for c in (0, 1) for u, z in [(1, 0), (2, 2), (4, 4)])
    expected = model.predict_proba_one({"u": 6})
    assert model.predict_proba_one({"u": 6, "z": huge}) == pytest.approx(expected, rel=1e-9)
    assert model.explain_one({"u": 6, "z": huge}).log_odds == pytest.approx(
        math.log(expected[1] / expected[0])
    )


@pytest.mark.parametrize("categorical", [None, [0]])
def test_a_large_query_with_outliers_gives_what_its_rows_give_alone(categorical):
    X, y = stream(rows=700, features=40, missing=0.1)
    X[:, 0] = np.round(X[:, 0])
    model = Plain(categorical=categorical)
    model.learn_many(X, y)
    X[::9, 3], X[::14, 5] = 1e3, -1e90
    expected = [list(model.predict_proba_one(x).values()) for x in dicts(X)]
    np.testing.assert_allclose(model.predict_proba_many(X), expected, 1e-9)
    assert model.predict_many(X).tolist() == list(map(model.predict_one, dicts(X)))


def test_a_weight_of_three_is_the_row_three_times():
    rows = [({"u": 1}, "a"), ({"u": 4}, "b"), ({"u": 6}, "b")]
    weighted, repeated = trained(rows), trained(rows + 3 * [({"u": 3}, "a")])
    weighted.learn_one({"u": 3}, "a", w=3)
    assert weighted.predict_proba_one({"u": 4}) == pytest.approx(
        repeated.predict_proba_one({"u": 4}), rel=1e-12
    )


def test_a_weight_of_zero_changes_nothing():
    model = trained([({"u": 1}, "a")])
    before = model.to_bytes()
    model.learn_one({"u": 5, "new": 1}, "new", w=0)
    assert model.to_bytes() == before


@pytest.mark.parametrize("label", [0, False, "", 0.0])
def test_a_false_label_is_a_label(label):
    prediction = trained([({"u": 1}, label), ({"u": 9}, "other")]).predict_one({"u": 0})
    assert (prediction, type(prediction)) == (label, type(label))


@pytest.mark.parametrize("labels", [["a", "b"], ["b", "a"], ["a", 3], [3, "a"]])
def test_ties_break_by_label(labels):
    model = trained(({"u": u}, label) for label in labels for u in (1, 2))
    assert model.predict_one({"u": 1.2}) == (3 if 3 in labels else "a")


def test_few_of_many_features_agree_with_the_oracle():
    X, y = stream(rows=300, features=150, missing=0.95)
    model = trained(zip(dicts(X), y, strict=True))
    actual = [list(model.predict_proba_one(x).values()) for x in dicts(X[:20])]
    np.testing.assert_allclose(actual, Oracle(X, y).probabilities(X[:20]), 1e-9)


class TestCategories:
    ROWS = (("red", "a"), ("red", "a"), ("blue", "a"), ("blue", "b"), ("green", "b"), (None, "b"))

    def model(self, rows=ROWS, **settings):
        return trained((({"colour": colour}, y) for colour, y in rows), categorical=["colour"], **settings)

    @pytest.mark.parametrize("smoothing", [0, 1, 9])
    def test_a_value_is_counted_with_additive_smoothing(self, smoothing):
        joint = self.model(smoothing=smoothing).joint_log_likelihood({"colour": "red"})
        assert joint == pytest.approx({"a": math.log(0.5 * 3 / 6), "b": math.log(0.5 * 1 / 5)})
        assert self.model().predict_proba_one({"colour": "red"})["a"] == pytest.approx(0.5 / 0.7)

    def test_an_unseen_value_is_skipped(self):
        assert self.model().predict_proba_one({"colour": "pink"}) == {"a": 0.5, "b": 0.5}

    def test_counts_merge_exactly_and_are_saved(self):
        merged = self.model(self.ROWS[3:]).merge(self.model(self.ROWS[:3]))
        loaded = StreamingGNB.from_bytes(merged.to_bytes())
        assert loaded.category_counts("a", "colour") == {"red": 2, "blue": 1, "green": 0}
        assert loaded.predict_proba_one({"colour": "red"}) == self.model().predict_proba_one(
            {"colour": "red"}
        )

    def test_hundreds_of_categories_do_not_underflow(self):
        names = [f"c{i}" for i in range(400)]
        model = trained(((dict.fromkeys(names, v), v % 2) for v in range(30)), categorical=names)
        assert model.predict_proba_one(dict.fromkeys(names, 1))[0] == pytest.approx(
            2.0**-400, rel=1e-9, abs=0
        )


class TestExplanations:
    def test_shares_and_prior_sum_to_the_log_odds(self):
        X, y = stream()
        model = trained(zip(dicts(X), y, strict=True))
        oracle, why = Oracle(X, y), model.explain_one(dicts(X)[0])
        joint = oracle.joint(X[0])[0]
        assert [why.prediction, why.runner_up] == np.argsort(-joint)[:2].tolist()
        assert why.log_odds == pytest.approx(joint[why.prediction] - joint[why.runner_up], rel=1e-9)
        assert why.prior + sum(why.features.values()) == pytest.approx(why.log_odds, rel=1e-9)
        alone = oracle.joint([np.nan, np.nan, X[0, 2], np.nan, np.nan])[0]
        assert why.features[2] == pytest.approx(alone[why.prediction] - alone[why.runner_up] - why.prior)
        assert list(why.features.values()) == sorted(why.features.values(), key=abs, reverse=True)

    def test_a_category_has_a_share_and_a_missing_feature_none(self):
        model = trained([({"c": "x", "u": 1}, "a"), ({"c": "y", "u": 2}, "b")], categorical=["c"])
        assert model.explain_one({"c": "x", "u": None}).features == pytest.approx({"c": math.log(2)})

    def test_one_class_has_nothing_to_explain(self):
        assert trained([({"u": 1}, "a")]).explain_one({"u": 1}) is None
