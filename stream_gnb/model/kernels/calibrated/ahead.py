"""While nothing is learned the tables stand still, so lanes can run across rows, which is far faster.

This is `score_row` with its loops turned inside out, on the same formulas. It follows a `step` on a dense
row, which leaves the tables ready. It writes only to its block and its rows' outputs, so threads can share a
job.
"""

import math
from typing import Any

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.calibrated.counted import counted, signal_of
from stream_gnb.model.kernels.calibrated.joint import joint_constants, joint_parts
from stream_gnb.model.kernels.calibrated.numbers import density_of, gaussian_in
from stream_gnb.model.kernels.calibrated.scales import on_scales
from stream_gnb.model.kernels.calibrated.weighing import JOINT_REACH, prior_shift
from stream_gnb.model.kernels.choosing import highest, write_prediction
from stream_gnb.model.kernels.forgetting import current_decay
from stream_gnb.model.kernels.jit import apart, exact, fused
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.lanes import Number, lanes, where
from stream_gnb.model.kernels.loading import padded, value_at
from stream_gnb.model.kernels.logarithm import log
from stream_gnb.model.kernels.trust import softened, trust_in
from stream_gnb.model.layout import TINY, AheadWork, Floats


def predict_ahead(job: int, block: AheadWork, first: int, stop: int, wanted: int) -> bool:
    """False on meeting a value that is too large."""
    state, _, _, _, inputs = load_job(job)
    decay = current_decay(state)
    for start in range(first, stop, at.AHEAD_ROWS):
        count = min(at.AHEAD_ROWS, stop - start)
        for c in range(len(block.scores)):
            for r in lanes(count):
                block.scores[c, r] = block.joint[at.LINEAR, c, r] = block.joint[at.LOG, c, r] = 0.0
        for f in range(inputs.width):
            if not _add_number(job, block, start, count, f, decay):
                return False
        for category in range(inputs.codes.shape[1]):
            _add_category(job, block, start, count, category, decay)
        _add_joint_signals(job, block, count)
        _write_predictions(job, block, start, count, wanted)
    return True


@fused
def _add_number(job: int, block: AheadWork, start: int, count: int, f: int, decay: float) -> bool:
    state, _, calibrated, _, inputs = load_job(job)
    given, too_large = block.given, False
    for r in range(count):
        x = given[r] = value_at(inputs, start + r, f)
        too_large |= abs(x) > at.LARGEST_VALUE
    values = block.values[min(f, len(block.values) - 1)]  # Only the joint signal reads them again.
    for r in lanes(count):
        values[at.LINEAR, r], values[at.LOG, r] = on_scales(given[r], state.evidence.cells, f, decay)
    for scale in range(len(at.SCALES)):
        for c in range(len(block.scores)):
            gaussian, is_known = gaussian_in(calibrated.gaussians[scale, c], f), state.counts.totals[c] > TINY
            for r in lanes(count):
                density = density_of(values[scale, r], given[r], gaussian)
                block.densities[c, r] = where(is_known, density, -math.inf)
        _weigh_feature(job, block, count, state.calibration.features[scale], f)
        for c in range(len(block.scores) if state.evidence.joint[0].ended else 0):
            for r in lanes(count):
                block.joint[scale, c, r] += block.densities[c, r] - block.best[r]
    return not too_large


@fused
def _add_category(job: int, block: AheadWork, start: int, count: int, category: int, decay: float) -> None:
    state, _, calibrated, _, inputs = load_job(job)
    for c in range(len(block.scores)):
        for r in range(count):
            value = inputs.codes[start + r, category]
            block.given[r] = state.counts.tallies[c, value] * decay if value >= 0 else 0.0
        for r in lanes(count):
            density = log(counted(block.given[r], calibrated.rarities[c]))
            block.densities[c, r] = where(state.counts.totals[c] > TINY, density, -math.inf)
    _weigh_feature(job, block, count, state.calibration.categories, category)


@apart
def _weigh_feature(job: int, block: AheadWork, count: int, trust: Floats, f: int) -> None:
    """Add the signals of `block.densities` to the scores."""
    _find_best(block.densities, block.best, count)
    for c in range(len(block.scores)):
        level = trust_in(trust, c, f)
        for r in lanes(count if load_job(job).state.counts.totals[c] > TINY else 0):
            block.scores[c, r] += level * signal_of(block.best[r] - block.densities[c, r])


@exact
def _find_best(densities: Floats, best: Floats, count: int) -> None:
    for r in lanes(count):
        most = -math.inf
        for c in range(len(densities)):
            most = where(densities[c, r] > most, densities[c, r], most)
        best[r] = most


@fused
def _add_joint_signals(job: int, block: AheadWork, count: int) -> None:
    """Without covariances, `block.joint` already has the sums of the features' own densities."""
    state, _, _, _, _ = load_job(job)
    totals = state.counts.totals
    for r in lanes(count):
        speaks = 0.0
        for c in range(len(block.scores)):
            speaks = where(block.scores[c, r] == 0.0, speaks, 1.0)
        block.speaks[r] = speaks
    for scale in range(len(at.SCALES)):
        densities = block.joint[scale]
        for c in range(len(block.scores)):
            if totals[c] <= TINY:
                for r in lanes(count):
                    densities[c, r] = -math.inf
            elif not state.evidence.joint[0].ended:
                _correlated(job, block, count, scale, c)
        _find_best(densities, block.best, count)
        for c in range(len(block.scores)):
            level = trust_in(state.calibration.row, c, scale)
            for r in lanes(count):
                block.scores[c, r] += level * softened(block.best[r] - densities[c, r], JOINT_REACH)


@fused
def _correlated(job: int, block: AheadWork, count: int, scale: int, c: int) -> None:
    state, _, calibrated, _, _ = load_job(job)
    width, inverse = state.evidence.joint[0].width, calibrated.inverses[scale, c]
    d, densities = block.distances, block.joint[scale, c]
    for r in lanes(count):
        densities[r] = 0.0
    for f in range(width):
        constants = joint_constants(state, calibrated, scale, c, f)
        for r in lanes(count):
            d[f, r], log_variance = joint_parts(block.values[f, scale, r], constants)
            densities[r] -= 0.5 * log_variance
    # Tiles of four by four stay in registers. One below the diagonal also stands for its mirror.
    for down in range(padded(width) // 4):
        for across in range(down + 1):
            f, g, share = 4 * down, 4 * across, 0.25 if down == across else 0.5
            one, two = _mirrored(inverse, f, g), _mirrored(inverse, f + 1, g)
            three, four = _mirrored(inverse, f + 2, g), _mirrored(inverse, f + 3, g)
            for r in lanes(count):
                x = d[g, r], d[g + 1, r], d[g + 2, r], d[g + 3, r]
                products = _dot(one, x), _dot(two, x), _dot(three, x), _dot(four, x)
                densities[r] -= share * _dot(products, (d[f, r], d[f + 1, r], d[f + 2, r], d[f + 3, r]))


@exact
def _mirrored(a: Floats, f: int, g: int) -> Any:
    """Four entries, each plus its mirror. Doubling would not do: their rounding errors cancel only in sum."""
    return a[f, g] + a[g, f], a[f, g + 1] + a[g + 1, f], a[f, g + 2] + a[g + 2, f], a[f, g + 3] + a[g + 3, f]


@fused
def _dot(a: Any, b: Any) -> Number:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@exact
def _write_predictions(job: int, block: AheadWork, start: int, count: int, wanted: int) -> None:
    state, _, calibrated, _, inputs = load_job(job)
    signals, trust = calibrated.row_signals, state.calibration.row
    for c in range(len(block.scores)):
        prior, shift = signals[c, at.PRIOR], prior_shift(state, c)
        constant = trust_in(trust, c, at.PRIOR) * prior + trust_in(trust, c, at.BIAS) * signals[c, at.BIAS]
        for r in lanes(count):
            score = where(block.speaks[r] > 0.0, block.scores[c, r] + constant, prior) + shift
            block.scores[c, r] = where(state.counts.totals[c] > TINY, score, -math.inf)
    for r in range(count):
        for c in range(len(block.row)):
            block.row[c] = block.scores[c, r]
        write_prediction(block.row, highest(block.row), inputs, start + r, wanted)
