"""What callers may pass, and what happens to what they may not."""

import enum
import math
from collections import Counter, defaultdict
from decimal import Decimal
from fractions import Fraction
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from stream_gnb import InvalidObservation, InvalidSetting, StreamGNBError, StreamingGNB
from stream_gnb.model import limits
from tests.model.oracle import Oracle, stream

FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]


@pytest.fixture
def model():
    model = StreamingGNB()
    for u, v, y in [(1, 10, "a"), (2, 14, "a"), (5, 11, "b"), (8, 19, "b")]:
        model.learn_one({"u": u, "v": v}, y)
    return model


@pytest.mark.parametrize(
    "value",
    [
        "12 EUR",
        "12",
        b"1",
        [1],
        {},
        1j,
        np.datetime64("2024"),
        np.timedelta64(3, "s"),
        np.datetime64(5, "ns"),
        np.timedelta64(3, "ns"),
        np.timedelta64(3),
        np.complex128(1 + 2j),
        np.array(1j),
        np.str_("12"),
        np.ones(2),
        math.inf,
        -1e101,
        10**400,
        Decimal("1e999"),
    ],
    ids=lambda value: repr(value)[:20],
)
@pytest.mark.parametrize("name", ["v", "new"])
@pytest.mark.parametrize("label", ["a", "new"])
def test_a_bad_value_is_refused_by_name_and_changes_nothing(model, value, name, label):
    model.predict_one({"u": 3, "v": 12})  # So that the short way is ready.
    before = model.to_bytes()
    with pytest.raises(InvalidObservation, match=f'"{name}" is'):
        model.learn_one({"u": 3, name: value}, label)
    for ask in (model.predict_one, model.predict_proba_one, model.explain_one):
        with pytest.raises(InvalidObservation, match=f'"{name}" is'):
            ask({"u": 3, name: value})
    assert model.to_bytes() == before


@pytest.mark.parametrize(
    "arguments",
    [(None,), (math.nan,), ([1],), (("a",),), (2**70,), ("\ud800",), ("x" * 300,)]
    + [("a", weight) for weight in (-1, math.nan, math.inf, "2", None, 10**400)],
    ids=lambda value: ascii(value)[:20],
)
def test_a_bad_label_or_weight_changes_nothing(model, arguments):
    before = model.to_bytes()
    with pytest.raises(InvalidObservation):
        model.learn_one({"u": 3, "v": 12}, *arguments)
    assert model.to_bytes() == before


@pytest.mark.parametrize("x", [[1, 2], None, "uv", {("a", None): 2.0}, {1.5: 2.0}])
@pytest.mark.parametrize("categorical", [None, ["c"]])
def test_a_row_must_map_names_to_values(x, categorical):
    model = StreamingGNB(categorical=categorical)
    model.learn_one({"u": 1}, "a")
    with pytest.raises(InvalidObservation):
        model.learn_one(x, "a")


def test_a_dict_that_changes_between_calls_is_read_again(model):
    x = {"u": 1.0, "v": 12.0}
    assert model.predict_one(x) == "a"
    x["u"] = 8.0
    assert model.predict_one(x) == "b"
    assert [model.predict_one({"u": 1.0}), model.predict_one(x)] == ["a", "b"]


def test_a_nan_weight_is_refused_after_a_numpy_one(model):
    model.learn_one({"u": 3, "v": 12}, "a", np.float64(2))
    with pytest.raises(InvalidObservation):
        model.learn_one({"u": 3, "v": 12}, "a", math.nan)


@pytest.mark.parametrize("rows", [3, 1000])
@pytest.mark.parametrize("order", "CF")
def test_a_query_with_an_infinite_value_is_refused_by_row(model, rows, order):
    X = np.ones((rows, 2), order=order)
    X[rows - 2, 1] = np.inf
    with pytest.raises(InvalidObservation, match=f'Row {rows - 2}: "v" is inf'):
        model.predict_many(X)


def test_an_empty_model_checks_a_query_too():
    with pytest.raises(InvalidObservation, match='"u" is inf'):
        StreamingGNB().predict_one({"u": math.inf})


def test_a_label_outside_the_priors_is_refused():
    with pytest.raises(InvalidObservation, match='"c" is not among the priors'):
        StreamingGNB(priors={"a": 0.5, "b": 0.5}).learn_one({"u": 1}, "c")


@pytest.mark.parametrize("one", [True, np.True_, Decimal(1), Fraction(1), np.float32(1), np.uint8(1)])
def test_other_kinds_of_number_are_numbers(model, one):
    assert model.predict_proba_one({"u": one, "v": 12}) == model.predict_proba_one({"u": 1.0, "v": 12})
    fresh = StreamingGNB()
    fresh.learn_one({"u": one}, "a", w=one)
    assert fresh.mean("a", "u") == 1


@pytest.mark.parametrize("kind", [Counter, lambda x: defaultdict(float, x), MappingProxyType, pd.Series])
def test_other_mappings_do_not_invent_values(model, kind):
    assert model.predict_proba_one(kind({"u": 4, "other": 1})) == model.predict_proba_one({"u": 4})


def test_labels_become_plain_python_values():
    model = StreamingGNB()
    for label in (np.int64(3), np.False_, np.str_("s"), enum.StrEnum("Verdict", ["ok"]).ok):
        model.learn_one({"u": 1}, label)
    assert [(c, type(c)) for c in model.classes] == [(False, bool), (3, int), ("ok", str), ("s", str)]


@pytest.mark.parametrize(
    "change",
    [
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X.astype(">f8"),
        lambda X: X.astype(object),
        lambda X: np.ma.masked_array(np.nan_to_num(X), np.isnan(X)),
        np.ndarray.tolist,
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype("Float64"),
        lambda X: pd.DataFrame(X)[[3, 1, 0, 2, 4]],
    ],
)
def test_any_layout_gives_the_same_answers(change):
    X, y = stream(missing=0.1)
    model = StreamingGNB(calibrated=False)
    model.learn_many(change(X), y)
    np.testing.assert_allclose(model.predict_proba_many(change(X)), Oracle(X, y).probabilities(X), 1e-9)


@pytest.mark.parametrize("frame", FRAMES)
def test_a_frame_is_read_by_column_name(frame):
    columns = {
        "n": [1, None, 3, 9],
        "flag": [True, False, None, True],
        "c": ["x", None, "y", "x"],
        "k": [1, 2, None, 1],
    }
    labels = ["a", "a", "b", "b"]
    by_frame, by_row = (StreamingGNB(categorical=["c", "k"]) for _ in range(2))
    by_frame.learn_many(frame(columns), frame({"y": labels})["y"])
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for x, y in zip(rows, labels, strict=True):
        by_row.learn_one(x, y)
    expected = [list(by_row.predict_proba_one(x).values()) for x in rows]
    np.testing.assert_allclose(
        by_frame.predict_proba_many(frame(dict(reversed(columns.items())))), expected, 1e-9
    )
    assert by_frame.features == list(columns)


@pytest.mark.parametrize("frame", FRAMES)
def test_a_frame_with_few_of_the_features_is_right(frame):
    X, y = stream(features=30)
    model = StreamingGNB(calibrated=False)
    model.learn_many(frame({f"f{j}": X[:, j] for j in range(30)}), y)
    query = np.full_like(X, np.nan)
    query[:, [7, 2]] = X[:, [7, 2]]
    actual = model.predict_proba_many(frame({"f7": X[:, 7], "other": X[:, 0], "f2": X[:, 2]}))
    np.testing.assert_allclose(actual, Oracle(X, y).probabilities(query), 1e-9)


@pytest.mark.parametrize("labels", [[True, False], [-100, 100], [1.5, 2.5], ["x", "y"], [2**60, 3]])
def test_predicted_labels_keep_their_type(labels):
    model = StreamingGNB()
    model.learn_many([[0], [9]] * 150, np.array(labels * 150, np.int8 if -100 in labels else None))
    assert [(p, type(p)) for p in model.predict_many([[0], [9]]).tolist()] == [(c, type(c)) for c in labels]


@pytest.mark.parametrize(
    ("X", "y", "w", "message"),
    [
        ([[1, 2], [3, math.inf]], ["a", "c"], None, 'Row 1: "v" is inf'),
        ([[1, 2], [3, "x"]], ["a", "c"], None, 'Row 1: "v" is "x"'),
        ([[1, 2], [3, 4]], ["c", None], None, "Row 1: The label is missing"),
        ([[1, 2], [3, 4]], ["c", "a"], [1, -2], "Row 1: The weight is -2"),
        ([[1, 2], [3, 4]], ["c"], None, "one value per row"),
        ([[1, 2, 3]], ["c"], None, '3 columns, but the model has 2 features: "u", "v"'),
        ([1, 2], ["a", "b"], None, "2-D"),
        (pd.DataFrame([[1, 2]], columns=["u", "u"]), ["a"], None, "same name"),
        (pd.DataFrame({"u": pd.to_datetime(["2024-01-01"])}), ["a"], None, "not a number"),
    ],
)
def test_a_batch_with_one_fault_changes_nothing(model, X, y, w, message):
    before = model.to_bytes()
    for method in (model.learn_many, model.predict_then_learn_many):
        with pytest.raises(InvalidObservation, match=message):
            method(X, y, w)
    assert model.to_bytes() == before


@pytest.mark.parametrize("columns", [{"U": [1.0], "V": [2.0]}, {"U": [1.0], "v": [None]}])
def test_names_that_do_not_match_are_an_error_that_lists_both(model, columns):
    with pytest.raises(InvalidObservation, match=r'The data has "U".*; the model has "u", "v"'):
        model.predict_many(pl.DataFrame(columns))


@pytest.mark.parametrize(
    "settings",
    [
        {"smoothing": -1},
        {"smoothing": "1"},
        {"half_life": 0},
        {"half_life": math.nan},
        {"priors": {"a": 0}},
        {"priors": [0.5, 0.5]},
        {"priors": {None: 1}},
        {"categorical": "colour"},
        {"adaptive": "no"},
    ],
)
def test_a_bad_setting_is_refused_by_name(settings):
    with pytest.raises(InvalidSetting, match=next(iter(settings))[:5]):
        StreamingGNB(**settings)


def test_asking_for_an_unknown_class_lists_the_known_ones(model):
    with pytest.raises(StreamGNBError, match=r'no class "z"\. It has "a", "b"'):
        model.mean("z", "u")


@pytest.mark.parametrize(("limit", "message"), [("MOST_CLASSES", "5 classes"), ("MOST_CELLS", "limit of 5")])
def test_a_class_past_a_limit_is_refused_and_known_ones_go_on(monkeypatch, limit, message):
    monkeypatch.setattr(limits, limit, 5)
    model = StreamingGNB()
    for label in range(5):
        model.learn_one({"u": 1}, label)
    with pytest.raises(InvalidObservation, match=message):
        model.learn_one({"u": 1}, 5)
    model.learn_one({"u": 1}, 0)
    assert sum(model.class_counts.values()) == 6


@pytest.mark.parametrize(
    ("limit", "row", "kept"),
    [
        ("MOST_FEATURES", lambda i: {"u": 1, i: 1}, 4),
        ("MOST_VALUES_PER_CATEGORY", lambda i: {"u": 1, "c": i}, 5),
        ("MOST_CELLS", lambda i: {"u": 1, "c": i}, 3),
    ],
)
def test_a_name_past_a_limit_is_left_out_and_its_row_is_learned(monkeypatch, caplog, limit, row, kept):
    monkeypatch.setattr(limits, limit, 5)
    model = StreamingGNB(categorical=["c"])
    for i in range(30):
        model.learn_one(row(i), "a")
    assert model.weight("a", "u") == 30
    assert [*model.category_counts("a", "c"), *(f for f in model.features if f not in ("u", "c"))] == list(
        range(kept)
    )
    assert caplog.text.count("reached a limit") == 1


def test_a_tuple_names_a_feature_also_in_a_saved_model():
    model = StreamingGNB()
    for value, label in [(1, "a"), (2, "a"), (8, "b"), (9, "b")]:
        model.learn_one({("x", 0): value, (("not", "bad"), 1): 1}, label)
    loaded = StreamingGNB.from_bytes(model.to_bytes())
    assert loaded.features == [("x", 0), (("not", "bad"), 1)]
    assert loaded.predict_one({("x", 0): 9}) == "b"


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_weight_too_small_to_count_teaches_nothing(calibrated):
    model = StreamingGNB(calibrated=calibrated)
    model.learn_one({"a": 1}, "x", w=1e-300)
    assert model.to_bytes() == StreamingGNB(calibrated=calibrated).to_bytes()
    assert model.predict_proba_many([[1.0]]).shape == (1, 0)
