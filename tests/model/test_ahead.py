"""A large batch is predicted across rows, and must agree with its rows taken one by one."""

import numpy as np
import pandas as pd
import pytest

from stream_gnb import InvalidObservation, StreamingGNB
from stream_gnb.model import ahead
from tests.model.oracle import stream


@pytest.fixture
def spans(monkeypatch):
    """The rows that each call of the kernel was given."""
    kernel, calls = ahead.ahead_kernel(), []

    def watched(job, block, first, stop, wanted):
        calls.append((first, stop))
        return kernel(job, block, first, stop, wanted)

    monkeypatch.setattr(ahead, "ahead_kernel", lambda: watched)
    return calls


def awkward_table(seed):
    random = np.random.default_rng(seed)
    features, classes = random.choice([1, 3, 4, 7, 22, 101]), random.choice([1, 2, 3, 9])
    X, y = stream(500, features, classes, random.choice([0, 0.4]), seed)
    X[:, ::2] = np.exp(X[:, ::2])
    X[:, 1::5] = X[:, 1::5] > 0
    X[:, 6::7] = 3.0
    X[0], X[420], X[421, 0], X[422] = 1.0, np.nan, 1e90, -1e30
    frame = pd.DataFrame(X).add_prefix("f")
    for name in ["shop", "city"][: seed % 3]:
        frame[name] = [random.choice([None, "a", f"c{label}", f"rare{random.integers(400)}"]) for label in y]
    return frame, y


@pytest.mark.parametrize("seed", range(30))
def test_it_agrees_with_one_row_at_a_time(seed, spans):
    frame, y = awkward_table(seed)
    settings = [{}, {"priors": dict.fromkeys(range(9), 1 / 9)}, {"half_life": 40}, {"half_life": 0.01}][
        seed % 4
    ]
    model = StreamingGNB(categorical=frame.columns.intersection(["shop", "city"]), **settings)
    model.learn_many(frame[: (learned := [3, 40, 350][seed // 10])], y[:learned])
    saved, asked = model.to_bytes(), frame[351 + seed :].sample(frac=1, axis=1, random_state=seed)

    together = model.predict_proba_many(asked), model.predict_log_proba_many(asked), model.predict_many(asked)

    assert spans == [(0, len(asked))] * 3
    rows = asked.to_dict("records")
    singly = np.array([list(model.predict_proba_one(x).values()) for x in rows])
    assert together[0] == pytest.approx(singly, rel=1e-9, abs=1e-300)
    assert np.exp(together[1]) == pytest.approx(singly, rel=1e-9, abs=1e-300)
    assert together[2].tolist() == [model.predict_one(x) for x in rows]
    assert model.to_bytes() == saved


def test_it_agrees_where_the_covariances_are_nearly_singular(spans):
    X, y = stream(300_000, 4, 2)
    dummies = np.eye(5)[(y + np.arange(len(y)) % 4) % 5]
    X = np.c_[X, dummies, X * 3, X.sum(axis=1)]
    model = StreamingGNB()
    model.learn_many(X, y)
    singly = np.concatenate([model.predict_proba_many(X[i : i + 1]) for i in range(100)])
    assert model.predict_proba_many(X[:100]) == pytest.approx(singly, rel=1e-9)
    assert spans == [(0, 100)]


def test_threads_change_no_digit_and_miss_no_bad_value(spans, monkeypatch):
    X, y = stream(1_001, 6, 3)
    model = StreamingGNB()
    model.learn_many(X, y)
    alone = model.predict_proba_many(X)
    monkeypatch.setattr(ahead, "TERMS_PER_THREAD", 1)
    monkeypatch.setattr(ahead, "usable_cores", lambda: 3)

    assert np.array_equal(model.predict_proba_many(X), alone)
    assert sorted(spans[1:]) == [(0, 333), (333, 667), (667, 1_001)]
    X[900, 2] = np.inf
    with pytest.raises(InvalidObservation, match="Row 900"):
        model.predict_many(X)
