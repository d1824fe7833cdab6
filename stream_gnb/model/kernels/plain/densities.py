"""Plain Naive Bayes' score in full, term by term: for `joint_log_likelihood`, and for explanations."""

import math

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.forgetting import current_decay
from stream_gnb.model.kernels.gaussians import find_variances, gaussian, term_of
from stream_gnb.model.kernels.jit import apart, exact
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.loading import gather, load_dense, load_sparse
from stream_gnb.model.kernels.logarithm import log
from stream_gnb.model.kernels.plain.scoring import category_likelihood, prior_of
from stream_gnb.model.layout import Floats


def joint_log_likelihoods(job: int, rows: int) -> None:
    """Write each row's log P(class) plus its log densities, in place of its probabilities."""
    state, work, _, _, inputs = load_job(job)
    features, classes, decay = work.features, work.scores.shape[1], current_decay(state)
    sparse, all_priors = inputs.starts.size > 0, 0.0
    cells = work.gathered if sparse else state.counts.cells
    for c in range(classes):
        all_priors += prior_of(state, c)
    for i in range(rows):
        if sparse:
            width, _ = load_sparse(inputs, i, features[at.ROW], work.columns)
            gather(state.counts.cells, cells, work.columns, 0, classes + 1, width)
        else:
            width, _ = load_dense(inputs, i, features[at.ROW])
        find_variances(cells, features, width, decay)
        for c in range(classes):
            total = math.log(prior_of(state, c)) - math.log(all_priors)
            for category in range(inputs.codes.shape[1]):
                total += math.log(
                    category_likelihood(state.counts, c, category, inputs.codes[i, category], decay)
                )
            for f in range(width):
                total += _log_density(cells, features, c, f, decay, state.constants.smoothing)
            inputs.probabilities[i, c] = total


@apart
def explain_plain(job: int, i: int, cells: Floats, width: int) -> None:
    state, work, _, _, inputs = load_job(job)
    features, smoothing, decay = work.features, state.constants.smoothing, current_decay(state)
    for c in range(work.scores.shape[1]):
        factor = work.factors[0, c]
        if factor:
            work.explained[0].prior += factor * math.log(prior_of(state, c))
            for category in range(inputs.codes.shape[1]):
                likelihood = category_likelihood(state.counts, c, category, inputs.codes[i, category], decay)
                work.category_shares[category] += factor * math.log(likelihood)
            for f in range(width):
                share = factor * _log_density(cells, features, c, f, decay, smoothing)
                work.feature_shares[f] += share if features[at.OVERALL, f] > at.TINY else math.nan


@exact
def _log_density(cells: Floats, features: Floats, c: int, f: int, decay: float, smoothing: float) -> float:
    x = features[at.QUERY, f]
    centre, precision = gaussian(cells, features, c, f, decay, smoothing)
    density = 0.5 * (log(min(precision, 1e300) / (2.0 * math.pi)) - term_of(x, centre, precision))
    return density if x == x else 0.0
