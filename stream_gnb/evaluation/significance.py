"""Whether two models' accuracies differ by more than chance.

Neighbouring rows of a stream are not independent, so a test over rows finds differences that are not
there. Long blocks nearly are, so this is a paired t-test over blocks: the method of batch means.
"""

import math

import msgspec
import numpy as np
from scipy import special

from stream_gnb.evaluation.scorecard import Timeline

BLOCKS = 20
FEWEST_ROWS = 5 * BLOCKS
LEVEL = 0.05


class Difference(msgspec.Struct, frozen=True):
    """One accuracy minus another, with its 95% interval."""

    accuracy: float
    low: float
    high: float
    p_value: float
    significant: bool


def difference(model: Timeline, reference: Timeline) -> Difference | None:
    """Both were scored on the same rows. None if those are too few to test."""
    if model.rows < FEWEST_ROWS:
        return None
    rows, hits = model.totals()
    lead = hits - reference.totals()[1]
    edges = np.linspace(0, len(rows) - 1, BLOCKS + 1).round().astype(int)
    mean = float(lead[-1] / model.rows)
    surprises = np.diff(lead[edges]) - mean * np.diff(rows[edges])
    error = math.sqrt(surprises @ surprises * BLOCKS / (BLOCKS - 1)) / model.rows
    p_value = float(2 * special.stdtr(BLOCKS - 1, -abs(mean) / error) if error else mean == 0)
    margin = float(special.stdtrit(BLOCKS - 1, 1 - LEVEL / 2)) * error
    return Difference(mean, mean - margin, mean + margin, p_value, p_value < LEVEL)
