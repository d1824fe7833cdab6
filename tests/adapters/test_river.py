import datetime as dt
import doctest
import pickle
import random

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import (
    checks,
    datasets,
    ensemble,
    evaluate,
    feature_extraction,
    metrics,
    multiclass,
    naive_bayes,
    preprocessing,
)

from stream_gnb import StreamingGNB
from stream_gnb.adapters import river as adapter
from stream_gnb.adapters.river import RiverGNB

SEGMENTS = list(datasets.ImageSegments().take(600))
BACKENDS = [
    (pd.DataFrame, pd.Series),
    (pl.DataFrame, pl.Series),
    (pa.table, lambda values: pa.chunked_array([values])),
]


def accuracy(model, **options):
    return evaluate.progressive_val_score(SEGMENTS, model, metrics.Accuracy(), **options).get()


@pytest.mark.parametrize(
    "settings",
    [{}, {"adaptive": True}, {"half_life": 100, "categorical": []}, {"calibrated": False}],
    ids=str,
)
def test_passes_rivers_checks_with_none_skipped(settings):
    random.seed(0)
    model = RiverGNB(**settings)

    assert not model._unit_test_skips()
    checks.check_estimator(model)


def test_the_docstrings_example_runs():
    assert doctest.testmod(adapter) == (0, 2)


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("delay", [None, 50])
def test_progressive_validation_scores_what_the_plain_model_predicts(adaptive, delay):
    plain, lag, right = StreamingGNB(adaptive=adaptive), (delay or 1) - 1, []
    for i, (x, y) in enumerate(SEGMENTS):
        if (prediction := plain.predict_one(x)) is not None:
            right.append(prediction == y)
        if i >= lag:
            plain.learn_one(*SEGMENTS[i - lag])

    assert accuracy(RiverGNB(adaptive=adaptive), delay=delay) == pytest.approx(np.mean(right))


@pytest.mark.parametrize(
    "model",
    [
        preprocessing.StandardScaler() | RiverGNB(),
        ensemble.BaggingClassifier(RiverGNB(), n_models=3, seed=1),
        ensemble.ADWINBaggingClassifier(RiverGNB(), n_models=3, seed=1),
        ensemble.AdaBoostClassifier(RiverGNB(), n_models=3, seed=1),
        ensemble.SRPClassifier(RiverGNB(), n_models=3, seed=1),
        ensemble.VotingClassifier([RiverGNB(), RiverGNB(adaptive=True), RiverGNB(half_life=200)]),
        multiclass.OneVsRestClassifier(RiverGNB()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_learns_seven_classes_inside_rivers_wrappers(model):
    assert accuracy(model) > 0.6


def test_weights_and_times_in_a_stream_reach_the_model_through_a_pipeline():
    model = RiverGNB(half_life=10)
    stream = [({"x": 1.0}, "a", {"w": 4.0, "t": 0, "other": 1}), ({"x": 2.0}, "b", {"w": 1.0, "t": 10})]

    evaluate.progressive_val_score(stream, preprocessing.MinMaxScaler() | model, metrics.Accuracy())

    assert model.class_counts == pytest.approx({"a": 2.0, "b": 1.0})


def test_a_date_meant_for_another_step_is_ignored_without_a_half_life():
    model = RiverGNB()
    model.learn_one({"x": 1.0}, "a", t=dt.datetime(2024, 1, 1))

    assert model.predict_one({"x": 1.0}) == "a"


@pytest.mark.parametrize("moment", [dt.datetime.fromisoformat, np.datetime64, pd.Timestamp])
def test_a_half_life_may_be_a_duration_and_a_time_a_date(moment):
    model = RiverGNB(half_life=dt.timedelta(days=1)).clone()
    for day in (1, 2):
        model.learn_one({"x": 1.0}, "a", t=moment(f"2024-01-0{day}"))
    model.learn_many(pl.DataFrame({"x": [1.0]}), pl.Series(["a"]), t=pl.Series([dt.datetime(2024, 1, 3)]))

    assert model.class_counts == pytest.approx({"a": 1.75})


def test_random_features_named_by_tuples_are_learned():
    model = feature_extraction.RBFSampler(n_components=5, seed=0) | RiverGNB()

    assert evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.85


def test_p_class_and_joint_log_likelihood_many_are_as_in_rivers_model():
    ours, theirs = RiverGNB(smoothing=0), naive_bayes.GaussianNB()
    X, y = pd.DataFrame({"x": [0.0, 1.0, 2.0, 3.0, 5.0]}), pd.Series(["a", "a", "a", "b", "b"])
    for model in (ours, theirs):
        model.learn_many(X, y)

    assert [ours.p_class(c) for c in "abz"] == pytest.approx([theirs.p_class(c) for c in "abz"])
    by_row = pd.DataFrame([ours.joint_log_likelihood({"x": x}) for x in X["x"]])
    pd.testing.assert_frame_equal(ours.joint_log_likelihood_many(X), by_row)
    assert list(by_row.columns) == list(theirs.joint_log_likelihood_many(X).columns)


@pytest.mark.parametrize("labels", [["a", "a", "b", "b"], [0, 0, 1, 1], [False, False, True, True]], ids=str)
@pytest.mark.parametrize(("frame", "series"), BACKENDS, ids=["pandas", "polars", "pyarrow"])
def test_batches_come_back_in_the_callers_library(frame, series, labels):
    X, y = frame({"x": [0.0, 1.0, 10.0, 11.0], "kind": ["p", "p", "q", "p"]}), series(labels)
    model = RiverGNB(categorical=["kind"])
    model.learn_many(X, y)

    predictions, probabilities = model.predict_many(X), model.predict_proba_many(X)

    assert (type(predictions), type(probabilities)) == (type(y), type(X))
    predictions, probabilities = nw.from_native(predictions, series_only=True), nw.from_native(probabilities)
    assert predictions.to_list() == labels
    assert predictions.dtype == nw.from_native(y, series_only=True).dtype
    assert list(map(str, probabilities.columns)) == [str(labels[0]), str(labels[-1])]
    assert probabilities.row(0) == pytest.approx(
        tuple(model.predict_proba_one({"x": 0.0, "kind": "p"}).values())
    )


@pytest.mark.parametrize("frame", [frame for frame, _ in BACKENDS], ids=["pandas", "polars", "pyarrow"])
def test_an_untrained_model_predicts_nothing_for_a_batch(frame):
    X = frame({"x": [0.0, 1.0]})

    assert nw.from_native(RiverGNB().predict_many(X), series_only=True).null_count() == 2
    assert nw.from_native(RiverGNB().predict_proba_many(X)).columns == []


def test_a_pandas_index_is_kept():
    X = pd.DataFrame({"x": [0.0, 9.0]}, index=["first", "second"])
    model = preprocessing.StandardScaler() | RiverGNB()
    model.learn_many(X, pd.Series(["a", "b"], index=X.index))

    assert model.predict_many(X).to_dict() == {"first": "a", "second": "b"}
    assert model.predict_proba_many(X).idxmax(axis=1).to_dict() == {"first": "a", "second": "b"}


def test_a_loaded_model_is_wrapped_with_its_settings_and_cloned_untrained(tmp_path):
    trained = RiverGNB(smoothing=0.5, priors={"a": 0.9, "b": 0.1}, categorical=["kind"])
    trained.learn_one({"x": 1.0, "kind": "p"}, "a")
    trained.model.save(tmp_path / "model.gnb")

    loaded = RiverGNB.from_model(StreamingGNB.load(tmp_path / "model.gnb"))

    assert pickle.loads(pickle.dumps(loaded)).predict_one({"x": 1.0}) == "a"
    assert loaded.clone().model.settings == trained.model.settings
    assert loaded.clone().predict_one({"x": 1.0}) is None
