import numpy as np
import pytest
from scipy import stats

from stream_gnb.evaluation.scorecard import Timeline
from stream_gnb.evaluation.significance import BLOCKS, difference


def timeline(right):
    result = Timeline()
    result.extend(np.asarray(right))
    return result


def test_equal_blocks_give_the_paired_t_test():
    rng = np.random.default_rng(0)
    one, other = rng.random(2000) < 0.8, rng.random(2000) < 0.75
    expected = stats.ttest_rel(*(right.reshape(BLOCKS, -1).mean(axis=1) for right in (one, other)))

    found = difference(timeline(one), timeline(other))

    assert found.significant
    assert found.p_value == pytest.approx(expected.pvalue)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()))


def test_errors_that_come_in_runs_do_not_make_equal_models_differ():
    rng = np.random.default_rng(0)
    pairs = [np.repeat(rng.random((2, 200)) < 0.7, 50, axis=1) for _ in range(200)]

    by_blocks = np.mean([difference(*map(timeline, pair)).significant for pair in pairs])
    by_rows = np.mean([stats.ttest_rel(*pair.astype(float)).pvalue < 0.05 for pair in pairs])

    assert by_blocks < 0.1
    assert by_rows > 0.5


def test_the_same_answers_do_not_differ_and_opposite_ones_do():
    right, wrong = timeline([True] * 200), timeline([False] * 200)

    assert difference(right, right).p_value == 1
    assert difference(wrong, right).significant
    assert difference(wrong, right).accuracy == -1


def test_a_few_rows_get_no_verdict():
    assert difference(timeline([True] * 99), timeline([False] * 99)) is None
