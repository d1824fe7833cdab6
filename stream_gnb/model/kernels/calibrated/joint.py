"""A signal for all numbers together, on each scale: their log density under a class's full covariance.

A class's covariance is shrunk towards the pooled one, and that towards its diagonal. This is Friedman's
regularised discriminant analysis (1989). Past `joint_fits` no covariances are kept, and the signal takes
the features as independent.
"""

import math
from typing import Any

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.gaussians import find_variances, freedom_of
from stream_gnb.model.kernels.jit import apart, exact, fused
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.lanes import Number, lanes, sqrt, total, where
from stream_gnb.model.kernels.loading import padded
from stream_gnb.model.layout import COUNT, M2, MEAN, TINY, CalibratedWork, Floats, State, joint_fits

# How many rows' worth of the simpler covariance is added, for each feature.
CLASS_SHRINKAGE = 0.5
POOLED_SHRINKAGE = 0.2
RIDGE = 1e-6  # With copies of a feature, this keeps rounding errors to 1e-9 however many rows there are.
# Overall deviations. A value further out came too early to be clipped. It counts as missing, or through its
# correlations it would overrule every other feature.
FURTHEST = 40.0
LONGEST_WAIT = 1000  # The copies are renewed after a tenth as many labels again, or after this many.

exact(joint_fits)


@exact
def find_joint_densities(job: int, scale: int, width: int) -> None:
    """Each class's log density, and that taken apart by feature. It follows `find_densities`."""
    state, _, calibrated, _, _ = load_job(job)
    joint = state.evidence.joint[0]
    for c in range(calibrated.densities.shape[1]):
        if state.counts.totals[c] <= TINY:
            calibrated.densities[scale, c] = -math.inf
        elif joint.ended:
            calibrated.densities[scale, c] = _independent(job, scale, c, width)
        else:
            calibrated.densities[scale, c] = _correlated(job, scale, c, joint.width)


@exact
def _independent(job: int, scale: int, c: int, width: int) -> float:
    _, work, calibrated, _, _ = load_job(job)
    density = 0.0
    for f in lanes(width):
        # Against the best class, so that a huge term which classes share cancels.
        term = calibrated.feature_signals[scale, c, f] - work.features[at.BEST, f]
        calibrated.terms[scale, c, f] = term
        density += term
    return total(density)


@fused
def _correlated(job: int, scale: int, c: int, width: int) -> float:
    """A missing value counts as the class's mean. The quadratic form splits as d[f] * (inverse @ d)[f]."""
    state, _, calibrated, _, _ = load_job(job)
    terms, inverse, d = calibrated.terms[scale, c], calibrated.inverses[scale, c], calibrated.vector
    for f in lanes(width):
        constants = joint_constants(state, calibrated, scale, c, f)
        d[f], terms[f] = joint_parts(calibrated.values[scale, f], constants)
    density = 0.0
    for f in lanes(width):
        product = 0.0
        for block in range((width + 3) // 4):  # Four rows at a time, so that the sums overlap.
            g = 4 * block
            product += (inverse[g, f] * d[g] + inverse[g + 1, f] * d[g + 1]) + (
                inverse[g + 2, f] * d[g + 2] + inverse[g + 3, f] * d[g + 3]
            )
        terms[f] = -0.5 * (d[f] * product + terms[f])
        density += terms[f]
    return total(density)


@exact
def joint_constants(
    state: State, calibrated: CalibratedWork, scale: int, c: int, f: Any
) -> tuple[Number, ...]:
    settled = state.evidence.settled_cells[scale]
    return (
        settled[len(settled) - 1, MEAN, f],
        calibrated.units[scale, f],
        calibrated.gaussians[scale, c, at.CENTRE, f],
        calibrated.log_variances[scale, c, f],
    )


@fused
def joint_parts(x: Number, constants: tuple[Number, ...]) -> tuple[Number, Number]:
    """A value's distance from a class's mean, in overall deviations, and its part of the log determinant."""
    overall_mean, unit, centre, log_variance = constants
    far = (x - overall_mean) * unit
    counts = far * far < FURTHEST * FURTHEST
    return where(counts, (x - centre) * unit, 0.0), where(counts, log_variance, 0.0)


@fused
def learn_comoments(job: int, scale: int, c: int, weight: float) -> None:
    """Welford's update, for pairs. The class's cells have yet to learn the row."""
    state, _, calibrated, _, _ = load_job(job)
    cells, comoments = state.evidence.cells[scale, c], state.evidence.comoments[scale, c]
    deltas, width = calibrated.vector, state.evidence.joint[0].width
    for f in lanes(width):
        count = cells[COUNT, f]
        delta = (calibrated.values[scale, f] - cells[MEAN, f]) * sqrt(weight * (count / (count + weight)))
        deltas[f] = where(delta == delta, delta, 0.0)
    for f in lanes(width):
        delta = deltas[f]
        for g in range(width):
            comoments[g, f] += deltas[g] * delta


@exact
def widen(job: int, width: int, label: int) -> None:
    """Take in a row's new features and class, or end the covariances for good if they no longer fit."""
    state, work, _, _, _ = load_job(job)
    joint, totals, classes = state.evidence.joint[0], state.counts.totals, 0
    for f in range(joint.width, width):
        if work.features[at.ROW, f] == work.features[at.ROW, f]:
            joint.width = f + 1
    for c in range(len(totals) - 1):
        classes += totals[c] > TINY or c == label
    if not joint_fits(classes, joint.width):
        joint.ended, joint.width = True, 0


@apart
def settle(job: int, decay: float) -> None:
    """Renew the copies that the signal reads. Labels set the schedule, so batch size changes no answer."""
    state, _, calibrated, _, _ = load_job(job)
    evidence, joint = state.evidence, state.evidence.joint[0]
    joint.settle_at = joint.labels + min(joint.labels // 10, LONGEST_WAIT)
    calibrated.memo[0].inverted = False
    for scale in range(len(evidence.cells)):
        for c in range(evidence.cells.shape[1]):
            cells, settled = evidence.cells[scale, c], evidence.settled_cells[scale, c]
            for f in lanes(joint.width):
                settled[COUNT, f], settled[M2, f] = cells[COUNT, f] * decay, cells[M2, f] * decay
                settled[MEAN, f] = cells[MEAN, f]
        for c in range(evidence.comoments.shape[1]):
            for g in range(joint.width):
                for f in lanes(joint.width):
                    evidence.settled_comoments[scale, c, g, f] = evidence.comoments[scale, c, g, f] * decay


@apart
def forget_feature(job: int, scale: int, column: int) -> None:
    state, _, _, _, _ = load_job(job)
    comoments, joint = state.evidence.comoments[scale], state.evidence.joint[0]
    joint.settle_at = 0
    for c in range(len(comoments)):
        for f in range(joint.width):
            comoments[c, column, f] = comoments[c, f, column] = 0.0


@apart
def invert_covariances(job: int, scale: int) -> None:
    """From the settled copies. Features are in overall deviations, and one that does not vary is left out."""
    state, work, calibrated, _, _ = load_job(job)
    cells, comoments = state.evidence.settled_cells[scale], state.evidence.settled_comoments[scale]
    features, units, inverses = work.features, calibrated.units[scale], calibrated.inverses[scale]
    width, pooled, roots, varying = (
        padded(state.evidence.joint[0].width),
        inverses[-1],
        calibrated.vector,
        0.0,
    )
    find_variances(cells, features, width, 1.0)
    for f in range(width):
        units[f] = 1.0 / math.sqrt(features[at.OVERALL, f]) if features[at.OVERALL, f] > TINY else 0.0
        varying += units[f] > 0.0

    # Each feature has its own degrees of freedom, since it may often be missing.
    extra = POOLED_SHRINKAGE * max(varying, 1.0)
    for f in lanes(width):
        roots[f] = units[f] / sqrt(features[at.FREEDOM_SUM, f] + extra)
    for g in range(width):
        for f in lanes(width):
            summed = 0.0
            for c in range(len(comoments)):
                summed += comoments[c, g, f]
            pooled[g, f] = summed * roots[g] * roots[f]
        pooled[g, g] += extra * features[at.WITHIN, g] * roots[g] * roots[g] if units[g] else 0.0

    extra = CLASS_SHRINKAGE * max(varying, 1.0)
    for c in range(len(comoments)):
        if state.counts.totals[c] <= TINY:
            continue
        covariance = inverses[c]
        for f in lanes(width):
            roots[f] = 1.0 / sqrt(freedom_of(cells[c, COUNT, f]) + extra)
        for g in range(width):
            for f in lanes(width):
                own = comoments[c, g, f] * units[g] * units[f]
                covariance[g, f] = (own + extra * pooled[g, f]) * roots[g] * roots[f]
            covariance[g, g] = covariance[g, g] * (1.0 + RIDGE) if units[g] else 1.0
        # A missing value must take its part of the log determinant with it. A feature's part is the log of
        # its variance given the others, plus an equal share of what those leave over.
        left_over = _invert(covariance, width)
        for f in range(width):
            left_over += math.log(covariance[f, f])
        for f in range(width):
            part = left_over / varying - math.log(covariance[f, f])
            calibrated.log_variances[scale, c, f] = part if units[f] else 0.0


@fused
def _invert(matrix: Floats, width: int) -> float:
    """Gauss-Jordan elimination in place, which needs no pivoting here. Return the log determinant."""
    log_determinant = 0.0
    for k in range(width):
        pivot = max(matrix[k, k], 1e-100)
        log_determinant += math.log(pivot)
        matrix[k, k] = 1.0
        for f in lanes(width):
            matrix[k, f] = matrix[k, f] / pivot
        for g in range(width):
            factor = matrix[g, k]
            if g != k and factor:
                matrix[g, k] = 0.0
                for f in lanes(width):
                    matrix[g, f] -= factor * matrix[k, f]
    return log_determinant
