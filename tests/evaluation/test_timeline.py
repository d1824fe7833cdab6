import numpy as np
import pytest

from stream_gnb.evaluation.timeline import MOST_BLOCKS, Timeline
from stream_gnb.model import Coded
from stream_gnb.stream.scorecard import Scored


@pytest.mark.parametrize("length", [1, 7, 128, 129, 100_003])
@pytest.mark.parametrize("pieces", [1, 37])
def test_blocks_are_few_and_even_and_hold_their_own_rows(length, pieces):
    labels = np.random.default_rng(0).integers(2, size=length)
    timeline = Timeline()
    for piece in np.array_split(labels, pieces):
        timeline.record(
            Scored([0], np.ones((len(piece), 1)), np.zeros(len(piece), int), Coded([0, 1], piece))
        )

    sizes = [block.rows for block in timeline.blocks]
    assert min(length // 4, MOST_BLOCKS // 2) <= len(sizes) <= MOST_BLOCKS
    assert set(sizes[:-1]) <= {sizes[0]}
    assert sum(sizes) == timeline.whole.rows == length
    expected = [1 - block.mean() for block in np.split(labels, np.cumsum(sizes)[:-1])]
    assert [block.quality().accuracy for block in timeline.blocks] == pytest.approx(expected)
