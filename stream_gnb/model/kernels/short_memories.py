"""Adaptive mode: two moving means per class and feature, and a row's score under each."""

import math

import numpy as np

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.gaussians import (
    BIAS,
    BLOCK,
    carry,
    freedom_of,
    log_peak,
    prior_of,
    split_float,
    term_of,
)
from stream_gnb.model.kernels.jit import exact, summing
from stream_gnb.model.layout import COUNT, MEAN, Floats, State, Work

MID_DECAY, FAST_DECAY = 2 ** (-1 / 16), 2 ** (-1 / 2)


@exact
def remember(cells: Floats, c: int, row: Floats, width: int, weight: float) -> None:
    """The short memories: two moving means, and the faster one's recent squared error."""
    for f in range(width):
        x, count, mean = row[f], cells[c, at.FAST_COUNT, f], cells[c, at.FAST_MEAN, f]
        error = cells[c, at.FAST_ERROR, f]
        miss = weight * (x - mean) * (x - mean) if count > 0.0 else 0.0
        grown = FAST_DECAY * count + weight
        cells[c, at.FAST_ERROR, f] = MID_DECAY * error + miss + 1e-300 if x == x else error
        cells[c, at.FAST_MEAN, f] = _tracked(mean, x, weight / grown) if x == x else mean
        cells[c, at.FAST_COUNT, f] = grown if x == x else count
    for f in range(width):
        x, count, mean = row[f], cells[c, at.MID_COUNT, f], cells[c, at.MID_MEAN, f]
        grown = MID_DECAY * count + weight
        cells[c, at.MID_MEAN, f] = _tracked(mean, x, weight / grown) if x == x else mean
        cells[c, at.MID_COUNT, f] = grown if x == x else count


@exact
def _tracked(mean: float, x: float, share: float) -> float:
    moved = mean + (x - mean) * share
    return moved if abs(moved) > 1e-140 else 0.0  # Decaying into denormal numbers would be slow.


@summing
def score_short_memories(state: State, cells: Floats, work: Work, width: int) -> None:
    features, scores, pooled = work.features, work.scores, len(cells) - 1
    for start in range(0, width, BLOCK):
        stop = min(start + BLOCK, width)
        for c in range(pooled):
            product, exponent, distance, mid_distance = 1.0, BIAS * (start - stop), 0.0, 0.0
            for f in range(np.uint64(start), np.uint64(stop)):
                x, overall, within = features[at.QUERY, f], features[at.OVERALL, f], features[at.WITHIN, f]
                count, error = cells[c, at.MID_COUNT, f], cells[c, at.FAST_ERROR, f]
                fast_mean, mid_mean = cells[c, at.FAST_MEAN, f], cells[c, at.MID_MEAN, f]
                # With no short memory (after a merge, or for a feature new to the class) use the long one.
                seen, long_mean, overall_mean = (
                    cells[c, COUNT, f] > 0.0,
                    cells[c, MEAN, f],
                    cells[pooled, MEAN, f],
                )
                fallback = long_mean if seen else overall_mean
                precision = (freedom_of(count) + 1.0) / (error + within if seen else overall)
                mantissa, power = split_float(precision if x == x else 1.0)
                product *= mantissa
                exponent += power
                distance += term_of(x, fast_mean if count > 0.0 else fallback, precision)
                mid_distance += term_of(x, mid_mean if count > 0.0 else fallback, 1.0 / within)
            carry(scores, c, product, exponent, distance, start == 0)
            scores[at.MID, c] = mid_distance + (scores[at.MID, c] if start else 0.0)
    for c in range(pooled):
        prior = prior_of(state, c)
        scores[at.FAST, c] = scores[at.SHARED, c] + log_peak(scores, c, prior) - 0.5 * scores[at.DISTANCE, c]
        scores[at.MID, c] = scores[at.SHARED, c] + math.log(prior) - 0.5 * scores[at.MID, c]
