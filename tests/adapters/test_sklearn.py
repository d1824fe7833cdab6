import importlib
import sys

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.datasets import load_iris, make_circles
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from stream_gnb import InvalidObservation, InvalidSetting, StreamingGNB
from stream_gnb.adapters.sklearn import SklearnGNB
from tests.model.oracle import Oracle

X, Y = load_iris(return_X_y=True)


@pytest.mark.parametrize("settings", [{"calibrated": False}, {"smoothing": 0}], ids=str)
def test_passes_scikit_learns_checks(settings):
    results = estimator_checks.check_estimator(SklearnGNB(**settings), on_skip=None)

    # That one runs only where scipy was imported with SCIPY_ARRAY_API=1.
    assert {r["check_name"] for r in results if r["status"] != "passed"} <= {"check_array_api_input"}
    estimator_checks.check_dataframe_column_names_consistency("SklearnGNB", SklearnGNB(**settings))


@pytest.mark.parametrize("settings", [{}, {"adaptive": True}, {"half_life": 100}], ids=str)
def test_a_model_that_depends_on_order_fails_only_the_check_that_shuffles_repeated_rows(settings):
    results = estimator_checks.check_estimator(SklearnGNB(**settings), on_skip=None, on_fail=None)

    failed = [result["check_name"] for result in results if result["status"] == "failed"]
    assert failed == ["check_sample_weight_equivalence_on_dense_data"]


def test_partial_fits_equal_one_fit_and_the_plain_model():
    plain, pieces = StreamingGNB(calibrated=False), SklearnGNB(calibrated=False)
    plain.learn_many(X, Y)
    for rows in np.array_split(np.arange(150)[::-1], 5):
        pieces.partial_fit(X[rows], Y[rows])

    np.testing.assert_allclose(pieces.predict_proba(X), plain.predict_proba_many(X), rtol=1e-9)
    np.testing.assert_array_equal(SklearnGNB(calibrated=False).fit(X, Y).predict(X), plain.predict_many(X))


def test_fit_learns_trust_from_rows_that_are_sorted_by_class():
    assert SklearnGNB().fit(X, Y).model_.steps > 140


@pytest.mark.parametrize("calibrated", [False, True])
def test_normalised_weights_fit_as_weights_of_one_do(calibrated):
    points, labels = make_circles(400, noise=0.05, factor=0.5, random_state=0)
    normalised = SklearnGNB(calibrated=calibrated).fit(points, labels, np.full(400, 1 / 400))

    assert normalised.score(points, labels) > 0.98
    np.testing.assert_allclose(
        normalised.predict_proba(points),
        SklearnGNB(calibrated=calibrated).fit(points, labels).predict_proba(points),
    )


@pytest.mark.parametrize("calibrated", [False, True])
def test_log_probabilities_are_finite_far_from_every_class(calibrated):
    model, rows = SklearnGNB(calibrated=calibrated).fit(X, Y), np.r_[X[:3], X[:3] * 1e6]

    assert np.isfinite(model.predict_log_proba(rows)).all()
    np.testing.assert_allclose(np.exp(model.predict_log_proba(rows)), model.predict_proba(rows), atol=1e-12)


def test_the_joint_log_probability_is_plain_naive_bayes():
    np.testing.assert_allclose(SklearnGNB().fit(X, Y).predict_joint_log_proba(X), Oracle(X, Y).joint(X), 1e-9)


def test_saves_and_loads_in_mlflows_default_format():
    model = SklearnGNB().fit(X, Y)
    data = skops.io.dumps(model)

    loaded = skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))

    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_a_declared_class_without_rows_has_a_column_of_zeros():
    model = SklearnGNB().partial_fit([[0.0], [1.0], [9.0]], ["b", "b", "c"], classes=["c", "a", "b"])

    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.predict_proba([[9.0]])[0] == pytest.approx([0, 0, 1], abs=0.01)


def test_priors_may_be_listed_in_the_order_of_the_classes():
    model = SklearnGNB(priors=[0.2, 0.3, 0.5]).fit(X, Y)

    assert model.predict_proba(np.full((1, 4), np.nan))[0] == pytest.approx([0.2, 0.3, 0.5])
    with pytest.raises(InvalidSetting, match="one prior each"):
        SklearnGNB(priors=[0.5, 0.5]).fit(X, Y)


@pytest.mark.parametrize("categorical", [["kind"], [0]])
def test_a_frames_categories_are_named_or_numbered(categorical):
    frame = pd.DataFrame({"kind": ["p", "p", "q", None], "x": [1.0, 2.0, 1.0, 2.0]})

    model = SklearnGNB(categorical=categorical).fit(frame, ["a", "a", "b", "b"])

    assert model.model_.features == ["kind", "x"]
    assert model.predict(frame[:3]).tolist() == ["a", "a", "b"]


def test_a_mistyped_category_is_refused():
    with pytest.raises(InvalidSetting, match='names "knid", but X has "kind"'):
        SklearnGNB(categorical=["knid"]).fit(pd.DataFrame({"kind": [1, 2]}), [0, 1])


def test_a_refused_batch_changes_nothing():
    model = SklearnGNB().fit(X, Y)
    with pytest.raises(InvalidObservation):
        model.partial_fit(X[:2], [7, 8], sample_weight=[1, -1])

    assert model.classes_.tolist() == model.model_.classes == [0, 1, 2]


def test_works_in_a_grid_search_over_a_pipeline():
    search = GridSearchCV(make_pipeline(StandardScaler(), SklearnGNB()), {"sklearngnb__smoothing": [0, 1]})

    assert search.fit(X, Y).best_score_ > 0.9


def test_without_scikit_learn_the_import_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "stream_gnb.adapters.sklearn")

    with pytest.raises(ImportError, match=r"pip install 'stream-gnb\[sklearn\]'"):
        importlib.import_module("stream_gnb.adapters.sklearn")
