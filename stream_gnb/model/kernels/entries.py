"""What Python calls. One row and a batch both run `step`."""

import math
from collections.abc import Callable

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.ahead import predict_ahead
from stream_gnb.model.kernels.gaussians import (
    add_to_sums,
    category_likelihood,
    gaussian,
    pool_variances,
    prior_of,
    sum_classes,
    term_of,
)
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.learning import (
    accumulate,
    advance_clock,
    count_categories,
    current_decay,
    pool_classes,
)
from stream_gnb.model.kernels.loading import gather, load_dense, load_sparse, pad, scatter
from stream_gnb.model.kernels.mixer import adapt_prediction, adapt_to_label, row_key
from stream_gnb.model.kernels.predicting import predict, write_prediction
from stream_gnb.model.kernels.short_memories import remember
from stream_gnb.model.layout import TINY, Floats


def stepper(sparse: bool, adaptive: bool) -> Callable[[int, int, int, int], int]:
    """`step` for one kind of rows and model. numba leaves out the branches that it does not need."""

    def step(job: int, first: int, stop: int, wanted: int) -> int:
        """Predict each row, then learn it. Return the last winner, or TOO_LARGE on meeting such a value."""
        state, work, inputs = load_job(job)
        features, scores, row = work.features, work.scores, work.features[at.ROW]
        classes, forgets = scores.shape[1], state.scalars[at.DECAY_RATE] > 0.0
        cells = work.gathered if sparse else state.cells
        width, decay, key, winner = pad(work, inputs.width), 1.0, 0.0, -1
        summed = False  # Whether the sums over classes still hold.
        pool_later = wanted == at.NOTHING and stop - first > 4 * classes and not (sparse or adaptive)
        ahead = False
        if not (sparse or adaptive):
            ahead = stop - first >= 32 and not inputs.labels.size and wanted != at.NOTHING
            if ahead and predict_ahead(state, work, inputs, first, stop, wanted):
                return inputs.winners[stop - 1]
        for i in range(first, stop):
            if ahead and inputs.winners[i] >= 0:
                continue
            label = inputs.labels[i] if inputs.labels.size else -1
            queried = wanted != at.NOTHING and (inputs.queried[i] if inputs.queried.size else True)
            if label < 0 and not queried:
                continue
            if sparse:
                present, too_large = load_sparse(inputs, i, work)
                gather(state.cells, work, 0 if queried else classes, classes + 1, present)
                width, summed = pad(work, present), False
            else:
                present, too_large = load_dense(inputs, i, work)
            if too_large:
                return at.TOO_LARGE
            if adaptive:
                key = row_key(state, cells, work, inputs, i, width)

            if queried:
                if not summed:
                    decay, summed = current_decay(state.scalars), True
                    sum_classes(cells, features, width, decay)
                winner = predict(state, cells, work, inputs, i, width, decay)
                if adaptive:
                    winner = adapt_prediction(state, cells, work, width, key, winner)
                write_prediction(scores, winner, inputs, i, wanted)

            if label >= 0:
                weight = inputs.weights[i] if inputs.weights.size else 1.0
                if forgets:
                    weight *= advance_clock(state, inputs.times, i)
                # Only one class changes, so the sums are mended where that is less work than making them.
                summed = summed and classes > 2 and not (sparse or forgets)
                if weight <= TINY:
                    continue
                if summed:
                    add_to_sums(cells, features, label, width, 1.0, -1.0)
                if sparse:
                    gather(state.cells, work, label, label + 1, present)
                    gather(state.cells, work, classes, classes + 1, present)  # The clock may have settled it.
                accumulate(cells, label, row, width, weight)
                if not pool_later:
                    accumulate(cells, classes, row, width, weight)
                if adaptive:
                    adapt_to_label(state, scores, key, label, weight)
                    remember(cells, label, row, width, weight)
                if sparse:
                    scatter(state.cells, work, label, present)
                    scatter(state.cells, work, classes, present)
                if summed:
                    add_to_sums(cells, features, label, width, 1.0, 1.0)
                state.weights[label] += weight
                state.weights[classes] += weight
                count_categories(state.tallies, inputs.codes, i, label, weight)
        if pool_later:
            pool_classes(cells, width)
        return winner

    return step


def dissector() -> Callable[[int, int, Floats], int]:
    def log_densities(job: int, i: int, out: Floats) -> int:
        """Write `out[class]`: the log of the unnormalised prior, of each category's likelihood, then of
        each value's density, with 0 for a skipped feature. Return the number of values.
        """
        state, work, inputs = load_job(job)
        width, _ = load_sparse(inputs, i, work) if inputs.starts.size else load_dense(inputs, i, work)
        cells, features, decay = state.cells, work.features, current_decay(state.scalars)
        if inputs.starts.size:
            gather(cells, work, 0, len(cells), width)
            cells = work.gathered
        sum_classes(cells, features, width, decay)
        pool_variances(cells, features, width, decay)
        categories = inputs.codes.shape[1]
        for c in range(len(out)):
            out[c, 0] = math.log(prior_of(state, c))
            for feature in range(categories):
                likelihood = category_likelihood(state.tallies, c, feature, inputs.codes[i, feature], decay)
                out[c, 1 + feature] = math.log(likelihood)
            for f in range(width):
                x = features[at.QUERY, f]
                centre, precision = gaussian(cells, features, c, f, decay, state.scalars[at.SMOOTHING])
                density = 0.5 * (
                    math.log(min(precision, 1e300) / (2.0 * math.pi)) - term_of(x, centre, precision)
                )
                out[c, 1 + categories + f] = density if x == x else 0.0
        return width

    return log_densities
