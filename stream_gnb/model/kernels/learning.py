"""Adding a row to the accumulators."""

from stream_gnb.model.kernels.jit import apart, exact
from stream_gnb.model.kernels.lanes import Number, lanes, where
from stream_gnb.model.layout import COUNT, M2, MEAN, TINY, Counts, Floats, Ints


@exact
def welford(
    count: Number, mean: Number, m2: Number, x: Number, weight: float
) -> tuple[Number, Number, Number]:
    """Welford's update of count, mean and M2, for a value of any weight."""
    delta = x - mean
    inverse = 1.0 / (count + weight)
    old_share = count * inverse
    # Step from the heavier side, so that the rounding of a forgotten mean is forgotten too.
    new_mean = where(old_share < 0.5, x - delta * old_share, mean + delta * (weight * inverse))
    return count + weight, new_mean, m2 + delta * delta * weight * old_share


@exact
def accumulate(cells: Floats, c: int, row: Floats, width: int, weight: float) -> None:
    for f in lanes(width):
        x, count, mean = row[f], cells[c, COUNT, f], cells[c, MEAN, f]
        # A missing value is learned as the mean, which moves nothing, and is not counted.
        _, cells[c, MEAN, f], cells[c, M2, f] = welford(
            count, mean, cells[c, M2, f], where(x == x, x, mean), weight
        )
        cells[c, COUNT, f] = count + where(x == x, weight, 0.0)


@exact
def accumulate_with_pool(cells: Floats, c: int, row: Floats, width: int, weight: float) -> None:
    accumulate(cells, c, row, width, weight)
    accumulate(cells, len(cells) - 1, row, width, weight)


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
def count_row(counts: Counts, codes: Ints, i: int, c: int, weight: float) -> None:
    """Add row `i` to its class's total, and its categories' values to the tallies."""
    counts.totals[c] += weight
    counts.totals[-1] += weight
    for category in range(codes.shape[1]):
        value = codes[i, category]
        if value >= 0:
            counts.tallies[c, value] += weight
            counts.category_totals[c, category] += weight
            counts.distinct[category] += 1.0 - counts.seen[value]
            counts.seen[value] = 1.0
