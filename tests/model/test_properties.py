"""Seeded property tests."""

import contextlib
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_gnb import ModelFileError, StreamingGNB
from stream_gnb.model.file_format import HEADER, MAGIC, VERSION
from tests.model.oracle import dicts, stream

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
seeds = st.integers(0, 2**32 - 1)
forgetting = st.sampled_from(
    [{}, {"smoothing": 0}, {"half_life": 0.02}, {"half_life": 7}, {"adaptive": True}]
)
modes = st.builds(lambda mode, calibrated: mode | {"calibrated": calibrated}, forgetting, st.booleans())
wild_values = st.none() | st.floats(-1e100, 1e100) | st.sampled_from([0.0, 1e-160, 5e-324, 1e100, -1e100])
wild_rows = st.fixed_dictionaries(
    {}, optional={"a": wild_values, 1: wild_values, "c": st.sampled_from("xyz")}
)
labels = st.sampled_from([0, True, 2.5, "a", "7"])
histories = st.lists(
    st.tuples(wild_rows, labels, st.sampled_from([1.0, 0.3, 1e-300, 1e-270, 1e30])), max_size=14
)


def lived_through(history, mode):
    model = StreamingGNB(categorical=["c"], **mode)
    for x, y, w in history:
        model.predict_one(x)
        model.learn_one(x, y, w)
    return model


@seeded
@given(seeds, st.integers(1, 6), st.booleans())
def test_any_split_and_order_of_rows_merges_to_the_same_counts_means_and_variances(seed, parts, calibrated):
    X, y = stream(rows=50, missing=0.2, seed=seed)
    X[:, 0] = np.round(X[:, 0])
    rows, random = dicts(X), np.random.default_rng(seed)
    whole, *shards = (StreamingGNB(categorical=[0], calibrated=calibrated) for _ in range(parts + 1))
    whole.learn_many(X, y)
    for i in random.permutation(len(y)):
        shards[random.integers(parts)].learn_one(rows[i], y[i])
    merged = shards[0].merge(*shards[1:])
    assert merged.class_counts == whole.class_counts
    for c in whole.classes:
        assert merged.category_counts(c, 0) == whole.category_counts(c, 0)
        assert merged.variance(c, 1) == pytest.approx(whole.variance(c, 1), rel=1e-9, nan_ok=True)
    answer = StreamingGNB.joint_log_likelihood_many if calibrated else StreamingGNB.predict_proba_many
    np.testing.assert_allclose(answer(merged, X[:, merged.features]), answer(whole, X), 1e-9)


@seeded
@given(seeds, st.integers(1, 80), modes)
def test_batch_size_changes_nothing(seed, size, mode):
    X, y = stream(rows=80, classes=4, seed=seed)
    X[1:][np.random.default_rng(seed).random((79, 5)) < 0.1] = np.nan
    X[:, 0] = np.round(X[:, 0])
    batched, single = (StreamingGNB(categorical=[0], **mode) for _ in range(2))
    actual = [
        p
        for i in range(0, 80, size)
        for p in batched.predict_then_learn_many(X[i : i + size], y[i : i + size])
    ]
    expected = []
    for x, label in zip(dicts(X), y, strict=True):
        expected.append(single.predict_one(x))
        single.learn_one(x, label)
    assert actual == expected
    np.testing.assert_allclose(batched.predict_proba_many(X[:5]), single.predict_proba_many(X[:5]), 1e-9)


@seeded
@given(seeds, st.sampled_from([{}, {"smoothing": 0}, {"half_life": 30}, {"adaptive": True}]), st.booleans())
def test_units_change_nothing_and_nor_do_offsets_for_the_plain_model(seed, mode, calibrated):
    X, y = stream(rows=60, seed=seed)
    random, mode = np.random.default_rng(seed), mode | {"calibrated": calibrated}
    changed = X if calibrated else (X + random.uniform(-100, 100, 5)) * random.choice([-1, 1], 5)
    changed = changed * 10.0 ** random.uniform(-40, 40, 5)
    plain, other = StreamingGNB(**mode), StreamingGNB(**mode)
    plain.predict_then_learn_many(X, y)
    other.predict_then_learn_many(changed, y)
    np.testing.assert_allclose(other.predict_proba_many(changed), plain.predict_proba_many(X), 1e-9, 1e-12)


@settings(seeded, max_examples=400)
@given(histories, wild_rows, modes)
def test_probabilities_are_finite_and_sum_to_one(history, query, mode):
    model = lived_through([({}, 0, 1.0), *history, (query, 0, 1.0)], mode)
    for x in (query, {"a": 1e100, 1: -1e100}):
        probabilities = list(model.predict_proba_one(x).values())
        assert min(probabilities) >= 0 and sum(probabilities) == pytest.approx(1, abs=1e-12)


@settings(seeded, max_examples=200)
@given(histories, wild_rows, modes)
def test_save_and_load_is_the_identity(history, query, mode):
    model = lived_through(history, mode)
    loaded = StreamingGNB.from_bytes(model.to_bytes())
    assert loaded.to_bytes() == model.to_bytes()
    assert list(map(type, loaded.classes)) == list(map(type, model.classes))
    assert loaded.predict_proba_one(query) == model.predict_proba_one(query)


@settings(seeded, max_examples=400)
@given(
    modes,
    st.lists(
        st.tuples(st.integers(0, 5000), st.binary(max_size=3), st.integers(0, 3)), min_size=1, max_size=3
    ),
)
def test_any_bytes_give_a_model_or_our_own_error(mode, edits):
    body = bytearray(
        lived_through([({"a": 1, "c": "x"}, 0, 1), ({"a": 2}, "a", 1)], mode).to_bytes()[HEADER.size :]
    )
    for start, new, length in edits:
        body[start % len(body) : start % len(body) + length] = new
    # The checksum is right, so that what lies behind it is tried.
    with contextlib.suppress(ModelFileError):
        model = StreamingGNB.from_bytes(HEADER.pack(MAGIC, VERSION, len(body), zlib.crc32(body)) + body)
        assert StreamingGNB.from_bytes(model.to_bytes()).classes == model.classes
        assert set(model.predict_proba_one({})) <= set(model.classes)
    with pytest.raises(ModelFileError):
        StreamingGNB.from_bytes(bytes(body))
