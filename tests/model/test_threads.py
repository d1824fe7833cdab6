import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stream_gnb import StreamingGNB
from tests.model.oracle import Oracle, dicts, stream


@pytest.fixture(autouse=True)
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(usual)


def test_threads_that_predict_each_get_their_own_answer():
    X, y = stream(rows=400)
    model = StreamingGNB()
    model.learn_many(X, y)
    rows = dicts(X) * 20
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda part: list(map(model.predict_proba_one, rows[part::4])), range(4)))
    assert answers == [list(map(model.predict_proba_one, rows[part::4])) for part in range(4)]


def test_threads_that_learn_save_and_merge_lose_nothing():
    X, y = stream(rows=6000, features=12, classes=20, missing=0.5)
    model, rows = StreamingGNB(), dicts(X)

    def work(part):
        for i in range(part, len(y), 4):
            model.learn_one(rows[i], y[i])
            assert sum(model.predict_proba_one(rows[i]).values()) == pytest.approx(1)
            if i % 101 == 0:
                StreamingGNB.from_bytes(model.merge(model).to_bytes())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    np.testing.assert_allclose(
        model.joint_log_likelihood_many(X[:9, model.features]), Oracle(X, y).joint(X[:9]), 1e-9
    )
