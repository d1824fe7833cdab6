"""While nothing is learned the Gaussians stand still, so the loops can run across rows, which is faster."""

import math

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.choosing import softmax
from stream_gnb.model.kernels.forgetting import current_decay
from stream_gnb.model.kernels.gaussians import find_variances, gaussian, term_of
from stream_gnb.model.kernels.jit import apart, exact
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.loading import any_over, value_at
from stream_gnb.model.kernels.plain.scoring import is_huge, prior_of, score_categories
from stream_gnb.model.layout import TINY, Floats, Inputs, State, Work


@apart
def predict_ahead(job: int, rows: int, wanted: int) -> bool:
    """Tell whether all rows are done. One with a huge distance or value is left with no winner."""
    state, work, _, _, inputs = load_job(job)
    scores, block, classes = work.scores, work.block, len(work.gaussians)
    decay, done = current_decay(state), True
    _tabulate(state, work, inputs.width, decay)
    for start in range(0, rows, block.shape[1]):
        count = min(block.shape[1], rows - start)
        if _score_block(work, inputs, start, count):
            return False
        for r in range(count if inputs.codes.size else 0):
            score_categories(state.counts, inputs.codes, start + r, decay, scores)
            for c in range(classes):
                block[c, r] += scores[at.TALLIED, c]
        done &= _choose_winners(block, inputs, start, count)
        for r in range(count if wanted == at.PROBABILITIES else 0):
            if inputs.winners[start + r] >= 0:
                for c in range(classes):
                    scores[at.SCORE, c] = block[c, r]
                softmax(scores[at.SCORE], inputs.winners[start + r], inputs.probabilities[start + r])
    return done


@exact
def _tabulate(state: State, work: Work, width: int, decay: float) -> None:
    cells, features, gaussians = state.counts.cells, work.features, work.gaussians
    find_variances(cells, features, width, decay)
    for c in range(len(gaussians)):
        work.scores[at.LOG_PRIOR, c] = math.log(prior_of(state, c))
        for f in range(width):
            centre, precision = gaussian(cells, features, c, f, decay, state.constants.smoothing)
            gaussians[c, at.CENTRE, f], gaussians[c, at.PRECISION, f] = centre, precision
            gaussians[c, at.LOG_PEAK, f] = math.log(min(precision * features[at.OVERALL, f], 1e300))


@exact
def _score_block(work: Work, inputs: Inputs, start: int, count: int) -> bool:
    """Fill `block[class, row]` with scores. Tell whether a value is too large."""
    gaussians, block, classes, too_large = work.gaussians, work.block, len(work.gaussians), False
    for c in range(classes):
        log_prior = work.scores[at.LOG_PRIOR, c]
        for r in range(count):
            block[c, r] = log_prior
    if inputs.row_step > 8:  # Reading long rows in order first brings them into the cache far faster.
        too_large = any_over(
            inputs.values[start * inputs.row_step :][: count * inputs.row_step], at.LARGEST_VALUE
        )
    for f in range(inputs.width):
        for r in range(count):
            x = block[classes, r] = value_at(inputs, start + r, f)
            too_large |= abs(x) > at.LARGEST_VALUE
        for c in range(classes if work.features[at.OVERALL, f] > TINY else 0):
            centre, precision = gaussians[c, at.CENTRE, f], 0.5 * gaussians[c, at.PRECISION, f]
            log_peak = 0.5 * gaussians[c, at.LOG_PEAK, f]
            for r in range(count):
                x = block[classes, r]
                block[c, r] += log_peak - term_of(x, centre, precision) if x == x else 0.0
    return too_large


@exact
def _choose_winners(block: Floats, inputs: Inputs, start: int, count: int) -> bool:
    """Tell whether every row got one."""
    classes, winners, done = len(block) - 1, inputs.winners[start:], True
    for r in range(count):
        block[classes, r] = -math.inf
    for c in range(classes):
        for r in range(count):
            score, best, winner = block[c, r], block[classes, r], winners[r]
            winners[r] = c if score > best else winner
            block[classes, r] = score if score > best else best
    for r in range(count):
        huge, winner = is_huge(-2.0 * block[classes, r], inputs.width), winners[r]
        winners[r] = -1 if huge else winner
        done &= not huge
    return done
