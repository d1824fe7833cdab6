"""The calibrated model: its formulas against an oracle, and what it is for."""

import math

import numpy as np
import pytest
from river import compose, evaluate, feature_extraction, metrics, preprocessing
from sklearn.datasets import load_digits

from stream_gnb import StreamingGNB
from stream_gnb.adapters.river import RiverGNB
from stream_gnb.model import Coded, Rows, Threshold
from tests.model.calibrated_oracle import CalibratedOracle
from tests.model.oracle import dicts, stream


def prequential(X, y, **settings):
    """Each row's probabilities before it is learned. Classes are numbers from 0."""
    rows = Rows(range(X.shape[1]), X, labels=Coded(range(y.max() + 1), y))
    return StreamingGNB(**settings).process_rows(rows, {})[0].probabilities


def error(X, y, **settings):
    return np.mean(prequential(X, y, **settings).argmax(axis=1) != y)


def payments(rows, share, seed=0):
    """A skewed amount with two near copies, and a shop. The last column says nothing."""
    random = np.random.default_rng(seed)
    y = (random.random(rows) < share).astype(int)
    amount = np.exp(random.normal(3 + 1.5 * y))
    copies = amount[:, None] * random.uniform(0.95, 1.05, (rows, 2))
    shop = np.where(random.random(rows) < 0.5 * y, 0, random.integers(60, size=rows))
    return np.c_[amount, copies, random.normal(size=rows)], shop, y


@pytest.mark.parametrize(
    ("features", "missing", "weighted", "priors"),
    [
        (1, 0, False, None),
        (5, 0, False, None),
        (6, 0.3, True, {0: 0.7, 1: 0.2, 2: 0.1}),
        (130, 0.8, True, None),
        (110, 0.2, False, None),
    ],
)
def test_every_prediction_agrees_with_the_oracle(features, missing, weighted, priors):
    X, y = stream(rows=90, features=features, missing=missing)
    random = np.random.default_rng(1)
    X[:, ::2] = np.exp(X[:, ::2])
    X[0], X[60, 0], y[70:85] = 1.0, 1e9, 1  # All features at once; one to clip; a run too long for chance.
    words = [[random.choice([None, "a", "b", f"c{label}"])] for label in y]
    weights = random.uniform(0.5, 3, len(y)) if weighted else np.ones(len(y))
    model, oracle = StreamingGNB(categorical=["c"], priors=priors), CalibratedOracle(features, 1, 3, priors)
    for i, x in enumerate(dicts(X)):
        x["c"] = words[i][0]
        if i:
            assert model.predict_proba_one(x) == pytest.approx(
                oracle.probabilities(X[i], words[i]), rel=1e-6
            ), i
        model.learn_one(x, y[i], weights[i])
        oracle.learn(X[i], words[i], y[i], weights[i])
    assert 60 < model.steps < 85


def test_it_is_the_default_but_for_the_textbook_model():
    settings = [{}, {"smoothing": 0}, {"smoothing": 0, "calibrated": True}, {"calibrated": False}]
    assert [StreamingGNB(**each).calibrated for each in settings] == [True, False, True, False]


@pytest.mark.parametrize("features", [6, 130])
def test_predicting_changes_no_state_and_no_later_answer(features):
    X, y = stream(rows=200, features=features, missing=0.3)
    asked, unasked = StreamingGNB(), StreamingGNB()
    for x, other, label in zip(dicts(X), dicts(X[::-1]), y, strict=True):
        for query in (other, x)[: 1 + label % 2]:
            asked.predict_proba_one(query)
        asked.learn_one(x, label)
        unasked.learn_one(x, label)
    asked.explain_one(other), asked.predict_many(X[:, asked.features])
    assert asked.to_bytes() == unasked.to_bytes()


@pytest.mark.parametrize("size", [1, 7, 400])
def test_batch_size_changes_nothing_while_the_model_outgrows_its_covariances(size):
    X, y = stream(rows=400, features=140, missing=0.5)
    X[np.arange(140) > np.arange(400)[:, None] / 2] = np.nan
    rows, batched = Rows(range(140), X, labels=Coded(range(3), y)), StreamingGNB()
    parts = [
        batched.process_rows(rows.take(np.arange(i, min(i + size, 400))), {})[0] for i in range(0, 400, size)
    ]
    single, expected = StreamingGNB(), []
    for x, label in zip(dicts(X), y, strict=True):
        expected.append(single.predict_proba_one(x).get(0, 0))
        single.learn_one(x, label)
    actual = [
        dict(zip(part.classes, row, strict=True)).get(0, 0) for part in parts for row in part.probabilities
    ]
    np.testing.assert_allclose(actual, expected, 1e-9)
    assert batched.features == single.features


@pytest.mark.parametrize("features", [5, 130])
@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize(
    "mode", [{}, {"adaptive": True}, {"half_life": 50}, {"priors": {0: 5, 1: 1, 2: 1}}], ids=str
)
def test_an_explanation_sums_to_the_log_odds_of_the_prediction(features, calibrated, mode):
    X, y = stream(rows=150, features=features, missing=0.3)
    model = StreamingGNB(calibrated=calibrated, categorical=["c"], **mode)
    for i, (x, label) in enumerate(zip(dicts(X), y, strict=True)):
        x = x | {"c": (label + i % 2) % 3} if i % 40 else {}
        why, probabilities = model.explain_one(x), model.predict_proba_one(x)
        if len(probabilities) > 1 and probabilities[why.runner_up] > 0:
            assert why.prediction == model.predict_one(x)
            odds = probabilities[why.prediction] / probabilities[why.runner_up]
            assert why.prior + sum(why.features.values()) == pytest.approx(math.log(odds), abs=1e-9)
            assert set(why.features) <= set(x)
        if i < 120:  # After that, adaptive mode falls back to its long memory.
            model.learn_one(x, label)


@pytest.mark.parametrize("calibrated", [False, True])
def test_reasons_are_the_largest_shares_for_the_class_that_a_threshold_chose(calibrated):
    X, y = stream(rows=300, classes=2)
    model = StreamingGNB(calibrated=calibrated)
    model.learn_many(X, y)
    made, _ = model.process_rows(Rows(range(5), X), {}, reasons=2, threshold=Threshold(1, 0.2))
    assert made.best.tolist() == (made.probabilities[:, 1] >= 0.2).tolist()
    for x, best, reasons in zip(dicts(X), made.best, made.reasons.dicts(), strict=True):
        why = model.explain_one(x)
        sign = 1 if why.prediction == best else -1
        assert reasons == pytest.approx({str(f): sign * share for f, share in list(why.features.items())[:2]})
    assert (made.best != made.probabilities.argmax(axis=1)).any()


def test_a_row_that_says_nothing_gets_the_classes_shares_or_the_priors():
    X, y = stream(rows=500)
    by_share, by_prior = StreamingGNB(), StreamingGNB(priors={0: 0.5, 1: 0.3, 2: 0.2})
    for model in (by_share, by_prior):
        model.learn_many(X, y)
    assert list(by_share.predict_proba_one({"other": 1}).values()) == pytest.approx(np.bincount(y) / 500)
    assert by_prior.predict_proba_one({0: None}) == pytest.approx(by_prior.priors)


def test_a_half_life_follows_a_reversal():
    X, y = stream(rows=6000, classes=2)
    y[3000:] = 1 - y[3000:]
    assert error(X, y, half_life=100) < error(X[:3000], y[:3000]) + 0.05


def test_probabilities_of_a_rare_class_mean_what_they_say():
    X, _, y = payments(40_000, 0.02)
    plain, calibrated = (prequential(X, y, calibrated=c)[10_000:, 1] for c in (False, True))
    y = y[10_000:]
    assert y[plain > 0.9].mean() < 0.35
    for low, high in [(0, 0.02), (0.02, 0.1), (0.1, 1)]:
        picked = (low <= calibrated) & (calibrated <= high)
        assert calibrated[picked].mean() == pytest.approx(y[picked].mean(), rel=0.25)
    assert len(set(calibrated)) == len(calibrated)


def test_near_constant_columns_do_not_decide():
    X, shop, y = payments(3000, 0.05)
    X = np.c_[X, shop[:, None] == np.arange(60)]
    assert error(X, y) < y.mean() + 0.005 < 0.2 < error(X, y, calibrated=False)


@pytest.mark.parametrize("absurd", [999_999_999, 1e18, -1e18])
@pytest.mark.parametrize("row", [0, 4, 12, 900])
def test_one_absurd_row_costs_little_wherever_it_comes(absurd, row):
    X, y = stream(rows=2000, features=8)
    spoilt = X.copy()
    spoilt[row] = absurd
    assert error(spoilt, y) < error(X, y) + 0.02 < error(spoilt, y, calibrated=False)


def test_zeros_may_be_left_out():
    X, y = load_digits(return_X_y=True)
    X = (X > 8).astype(float)
    assert (
        error(np.where(X == 0, np.nan, X), y)
        < 0.25
        < 0.8
        < error(np.where(X == 0, np.nan, X), y, calibrated=False)
    )


def test_words_are_learned_from_a_bag_of_words():
    random = np.random.default_rng(0)
    y = random.integers(2, size=1500).tolist()
    texts = [
        " ".join(f"w{n}" for n in [*random.integers(400, size=8), *random.integers(30, size=3) + 30 * c])
        for c in y
    ]
    model = feature_extraction.BagOfWords() | RiverGNB()
    assert evaluate.progressive_val_score(zip(texts, y, strict=True), model, metrics.Accuracy()).get() > 0.93


def test_rows_sorted_by_class_leave_a_model_as_good_as_the_plain_one():
    X, y = stream(rows=6000, features=8)
    order, errors = np.argsort(y[:4000], kind="stable"), []
    for calibrated in (False, True):
        model = StreamingGNB(calibrated=calibrated)
        model.learn_many(X[order], y[order])
        errors.append(np.mean(model.predict_many(X[4000:]) != y[4000:]))
    assert errors[1] < errors[0] + 0.03


def test_a_rare_class_of_independent_gaussians_is_caught_nearly_as_often_as_by_the_plain_model():
    caught = np.zeros(2)
    for seed, (features, distance) in enumerate([(2, 5), (4, 12), (5, 5), (10, 6), (20, 7)]):
        random = np.random.default_rng(seed)
        y = (random.random(40_000) < 0.001).astype(int)
        X = random.normal(size=(40_000, features)) + y[:, None] * distance / features**0.5
        caught += [prequential(X, y, calibrated=c).argmax(axis=1)[y == 1].sum() for c in (False, True)]
    assert caught[1] >= 0.9 * caught[0] > 150


@pytest.mark.parametrize(("amount", "label"), [(45, "ok"), (450, "fraud"), (5_000, "fraud"), (1e50, "fraud")])
def test_a_handful_of_rows_gives_the_clear_answer(amount, label):
    model = StreamingGNB()
    model.learn_many([[30], [44], [47], [53], [61], [350], [520], [700]], ["ok"] * 5 + ["fraud"] * 3)
    assert model.predict_one({0: amount}) == label


@pytest.mark.parametrize("huge", [1e12, 1e100])
def test_a_huge_value_that_is_as_far_from_every_class_leaves_the_others_to_decide(huge):
    model = StreamingGNB()
    model.learn_many(
        [[u + 5 * c, z] for c in (0, 1) for u, z in [(1, 0), (2, 2), (4, 4)]], [0, 0, 0, 1, 1, 1]
    )
    assert [model.predict_one({0: u, 1: huge}) for u in (2, 8)] == [0, 1]


def test_merging_adds_the_evidence_and_averages_the_trust():
    X, _, y = payments(12_000, 0.2)
    whole, *parts = (StreamingGNB() for _ in range(5))
    whole.learn_many(X[:10_000], y[:10_000])
    for start, part in enumerate(parts):
        part.learn_many(X[start:10_000:4], y[start:10_000:4])
    merged = parts[0].merge(*parts[1:])
    losses = [
        -m.predict_log_proba_many(X[10_000:])[np.arange(2000), y[10_000:]].mean() for m in (whole, merged)
    ]
    assert losses[1] == pytest.approx(losses[0], rel=0.03)
    assert StreamingGNB().merge(whole).to_bytes() == whole.to_bytes()


def test_covariances_merge_exactly_whatever_the_order_of_the_features():
    X, y = stream(rows=300)
    whole, first, second = (StreamingGNB() for _ in range(3))
    whole.learn_many(X, y)
    first.learn_many(X[:100], y[:100])
    for x, label in zip(dicts(X[100:]), y[100:], strict=True):
        second.learn_one(dict(reversed(x.items())), label)
    np.testing.assert_allclose(
        first.merge(second)._model.state.evidence.comoments[0], whole._model.state.evidence.comoments[0], 1e-9
    )


def test_behind_a_scaler_adaptive_mode_still_follows_drift():
    random = np.random.default_rng(0)
    y = random.integers(2, size=3000)
    angle = np.arange(3000) / 100 + np.pi * y
    rows = list(
        zip(
            dicts(2 * np.c_[np.cos(angle), np.sin(angle)] + random.normal(size=(3000, 2))),
            y.tolist(),
            strict=True,
        )
    )
    bare, scaled, default = (
        evaluate.progressive_val_score(rows, model, metrics.Accuracy()).get()
        for model in (
            RiverGNB(adaptive=True),
            compose.Pipeline(preprocessing.StandardScaler(), RiverGNB(adaptive=True)),
            RiverGNB(),
        )
    )
    assert scaled > bare - 0.02 > default + 0.03


@pytest.mark.parametrize("features", [1, 12])
def test_behind_a_scaler_a_late_label_is_not_taken_for_the_last_predictions(features):
    X, y = stream(rows=4000, features=features, classes=2)
    rows = list(zip(dicts(np.c_[X * 5 + 3, np.zeros(4000)]), y.tolist(), strict=True))
    default, adaptive = (
        evaluate.progressive_val_score(
            rows, preprocessing.StandardScaler() | RiverGNB(adaptive=each), metrics.LogLoss(), delay=50
        ).get()
        for each in (False, True)
    )
    assert adaptive < 1.03 * default


def test_with_labels_pending_adaptive_mode_gives_the_defaults_probabilities():
    X, _, y = payments(6000, 0.02)
    adaptive, default = StreamingGNB(adaptive=True), StreamingGNB()
    for model in (adaptive, default):
        model.predict_then_learn_many(X[:5000], y[:5000])
    np.testing.assert_allclose(
        adaptive.predict_proba_many(X[5000:])[20:], default.predict_proba_many(X[5020:]), 1e-9
    )
