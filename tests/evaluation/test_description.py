import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_iris

from stream_gnb import StreamingGNB
from stream_gnb.evaluation.description import describe


@pytest.mark.parametrize("offset", [0, 1e9])
def test_separation_is_the_share_of_variance_between_classes(offset):
    X, y = load_iris(return_X_y=True)
    model = StreamingGNB()
    model.learn_many(X + offset, y)
    f = stats.f_oneway(*(X[y == c] for c in range(3))).statistic

    features = describe(model).features

    assert [feature.name for feature in features] == [2, 3, 0, 1]
    assert [feature.separation for feature in features] == pytest.approx(
        sorted(f / (f + 147 / 2))[::-1], 1e-5
    )
    assert features[0].classes[1].deviation == pytest.approx(X[y == 1, 2].std(ddof=1), 1e-5)


def test_a_categorys_separation_is_cramers_v_squared():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=500)
    kind = y + rng.integers(3, size=500)
    model = StreamingGNB(categorical=["kind"])
    model.learn_many(pd.DataFrame({"kind": kind}), y)

    (feature,) = describe(model).features

    assert feature.separation == pytest.approx(
        stats.contingency.association(pd.crosstab(y, kind).values) ** 2
    )
    assert [cell.count for cell in feature.classes] == np.bincount(y).tolist()


def test_a_constant_or_a_feature_of_one_class_separates_nothing():
    model = StreamingGNB(categorical=["kind"])
    for label in "aabbb":
        model.learn_one({"constant": 0.1, "kind": "same", f"only {label}": len(model.features)}, label)

    assert [feature.separation for feature in describe(model).features] == [0, 0, 0, 0]
