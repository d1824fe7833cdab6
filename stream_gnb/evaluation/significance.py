"""Whether two models differ by more than chance.

Neighbouring rows of a stream are not independent, so a test over rows finds differences that are not
there. Long blocks nearly are. So the error comes from leaving out one block at a time: the jackknife.
"""

import math
from itertools import accumulate

import msgspec
import numpy as np
from scipy import special

from stream_gnb.evaluation.timeline import Timeline
from stream_gnb.model import Floats, Label
from stream_gnb.stream.scorecard import Scorecard

FEWEST_ROWS = 100
LEVEL = 0.05


class Difference(msgspec.Struct, frozen=True):
    """One model's figure minus another's, with its 95% interval."""

    figure: str  # "accuracy" or "average_precision"
    gain: float
    low: float
    high: float
    p_value: float
    significant: bool
    accuracy: float  # The gain in accuracy, whichever figure was tested.


def difference(
    model: Timeline, reference: Timeline, figure: str = "accuracy", positive: Label | None = None
) -> Difference | None:
    """None unless both were scored on the same rows, and those are enough to test."""
    ours, theirs = model.whole.quality(positive), reference.whole.quality(positive)
    if not ours or not theirs or not FEWEST_ROWS <= ours.rows == theirs.rows:
        return None
    gains = _without_each(model.blocks, figure, positive) - _without_each(reference.blocks, figure, positive)
    if np.isnan(gains).any():  # One block has all of the positive rows.
        return None
    gain, freedom = getattr(ours, figure) - getattr(theirs, figure), len(gains) - 1
    error = float(gains.std()) * math.sqrt(freedom)
    p_value = float(2 * special.stdtr(freedom, -abs(gain) / error) if error else gain == 0)
    margin = float(special.stdtrit(freedom, 1 - LEVEL / 2)) * error
    low, high = gain - margin, gain + margin
    return Difference(figure, gain, low, high, p_value, p_value < LEVEL, ours.accuracy - theirs.accuracy)


def _without_each(blocks: list[Scorecard], figure: str, positive: Label | None) -> Floats:
    if figure == "accuracy":
        rows, right = np.array([(block.rows, block.tally.correct.sum()) for block in blocks]).T
        return (right.sum() - right) / (rows.sum() - rows)
    before = list(accumulate(blocks[:-1], initial=Scorecard()))
    after = list(accumulate(blocks[:0:-1], initial=Scorecard()))[::-1]
    rest = map(Scorecard.__add__, before, after)
    return np.array([getattr(card.quality(positive), figure) for card in rest], np.float64)
