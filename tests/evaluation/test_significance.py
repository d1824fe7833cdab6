import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score

from stream_gnb.evaluation.significance import difference
from stream_gnb.evaluation.timeline import MOST_BLOCKS, Timeline
from stream_gnb.model import Coded
from stream_gnb.stream.scorecard import Scored


def ranking(labels, scores):
    result = Timeline()
    probabilities = np.column_stack([1 - scores, scores])
    result.record(Scored([0, 1], probabilities, probabilities.argmax(axis=1), Coded([0, 1], labels * 1)))
    return result


def timeline(right):
    return ranking(np.asarray(right), np.ones(len(right)))


def test_equal_blocks_give_the_paired_t_test():
    rng = np.random.default_rng(0)
    one, other = rng.random(2048) < 0.8, rng.random(2048) < 0.75
    expected = stats.ttest_rel(*(right.reshape(MOST_BLOCKS, -1).mean(axis=1) for right in (one, other)))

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


def test_average_precision_gets_the_jackknifes_interval():
    rng = np.random.default_rng(0)
    labels = rng.random(4096) < 0.05
    good, poor = (stats.norm.cdf(rng.normal(size=4096) + signal * labels - 2) for signal in (2, 1))

    def gain(rows):
        one, other = (average_precision_score(labels[rows], scores[rows]) for scores in (good, poor))
        return one - other

    found = difference(ranking(labels, good), ranking(labels, poor), "average_precision", 1)

    block = np.arange(4096) * MOST_BLOCKS // 4096
    error = np.std([gain(block != b) for b in range(MOST_BLOCKS)]) * np.sqrt(MOST_BLOCKS - 1)
    expected = stats.t.interval(0.95, MOST_BLOCKS - 1, gain(block >= 0), error)
    assert (found.low, found.high) == pytest.approx(expected, abs=0.002)


def test_a_class_that_came_in_one_burst_gets_no_verdict():
    one, other = (ranking(np.arange(1000) < 3, np.full(1000, score)) for score in (0.1, 0.2))

    assert difference(one, other, "average_precision", 1) is None


def test_a_few_rows_get_no_verdict():
    assert difference(timeline([True] * 99), timeline([False] * 99)) is None
