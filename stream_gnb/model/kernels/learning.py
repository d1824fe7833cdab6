"""Adding a row to the accumulators, and forgetting.

Forgetting is lazy. New rows are stored heavier instead of old rows being made lighter, and
`current_decay` turns a stored weight into a true one.
"""

import numpy as np

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.jit import apart, exact
from stream_gnb.model.layout import COUNT, M2, MEAN, TINY, Floats, Ints, State

LARGEST_AGE = 64.0  # In half-lives: how far stored weights may run ahead of true ones.


@exact
def welford(count: float, mean: float, m2: float, x: float, weight: float) -> tuple[float, float, float]:
    """Welford's update of count, mean and M2, for a value of any weight."""
    delta = x - mean
    inverse = 1.0 / (count + weight)
    old_share = count * inverse
    # Step from the heavier side, so that the rounding of a forgotten mean is forgotten too.
    mean = x - delta * old_share if old_share < 0.5 else mean + delta * (weight * inverse)
    return count + weight, mean, m2 + delta * delta * weight * old_share


@exact
def accumulate(cells: Floats, c: int, row: Floats, width: int, weight: float) -> None:
    for f in range(width):
        x, old = row[f], (cells[c, COUNT, f], cells[c, MEAN, f], cells[c, M2, f])
        new = welford(old[COUNT], old[MEAN], old[M2], x, weight)
        cells[c, COUNT, f], cells[c, MEAN, f], cells[c, M2, f] = new if x == x else old


@apart
def pool_classes(cells: Floats, width: int) -> None:
    """Make the pooled row afresh: each class counts as its mean, with its M2 on top."""
    for f in range(width):
        count = mean = m2 = 0.0
        for c in range(len(cells) - 1):
            if cells[c, COUNT, f] > TINY:
                count, mean, m2 = welford(
                    count, mean, m2 + cells[c, M2, f], cells[c, MEAN, f], cells[c, COUNT, f]
                )
        cells[-1, COUNT, f], cells[-1, MEAN, f], cells[-1, M2, f] = count, mean, m2


@exact
def count_categories(tallies: Floats, codes: Ints, i: int, c: int, weight: float) -> None:
    for feature in range(codes.shape[1]):
        slot = codes[i, feature]
        if slot >= 0:
            tallies[c, feature] += weight
            tallies[c, slot] += weight
            tallies[-1, feature] += 1.0 - tallies[-1, slot]
            tallies[-1, slot] = 1.0


@exact
def current_decay(scalars: Floats) -> float:
    rate = scalars[at.DECAY_RATE]
    return np.exp2((scalars[at.ORIGIN] - scalars[at.NOW]) * rate) if rate else 1.0


@apart
def _settle(cells: Floats, weights: Floats, tallies: Floats, scalars: Floats) -> None:
    """Apply the decay that is due, so that stored weights are true ones."""
    decay = current_decay(scalars)
    for c in range(len(weights)):
        weights[c] = weights[c] * decay if weights[c] * decay > TINY else 0.0
        for f in range(cells.shape[2]):
            kept = decay if cells[c, COUNT, f] * decay > TINY else 0.0
            cells[c, COUNT, f] *= kept
            cells[c, M2, f] *= kept
    for c in range(len(weights) - 1):
        for slot in range(tallies.shape[1]):
            tallies[c, slot] *= decay
    scalars[at.ORIGIN] = scalars[at.NOW]


@exact
def advance_clock(state: State, times: Floats, i: int) -> float:
    """Move the clock to row `i`, and give the stored weight of a true weight of 1 at that time."""
    scalars = state.scalars
    time = times[i] if times.size else scalars[at.NOW] + 1.0
    if not state.weights[-1]:
        scalars[at.NOW] = scalars[at.ORIGIN] = time
    scalars[at.NOW] = max(scalars[at.NOW], time)
    if (scalars[at.NOW] - scalars[at.ORIGIN]) * scalars[at.DECAY_RATE] > LARGEST_AGE:
        _settle(state.cells, state.weights, state.tallies, scalars)
    return np.exp2((time - scalars[at.ORIGIN]) * scalars[at.DECAY_RATE])
