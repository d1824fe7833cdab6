"""Predict a row, then learn it, as plain Naive Bayes. One row and a batch both run `step`."""

from collections.abc import Callable

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.adaptive.mixer import adapt_prediction, adapt_to_label, explain_adaptation
from stream_gnb.model.kernels.adaptive.samples import row_key
from stream_gnb.model.kernels.choosing import write_prediction
from stream_gnb.model.kernels.explaining import start_explanation, write_reasons
from stream_gnb.model.kernels.forgetting import advance_clock, current_decay
from stream_gnb.model.kernels.gaussians import add_to_sums, sum_classes
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.learning import accumulate, count_row, pool_classes
from stream_gnb.model.kernels.loading import asked_of, gather, load_dense, load_sparse, pad, scatter
from stream_gnb.model.kernels.plain.ahead import predict_ahead
from stream_gnb.model.kernels.plain.densities import explain_plain
from stream_gnb.model.kernels.plain.scoring import predict
from stream_gnb.model.layout import TINY


def plain_step(sparse: bool, adaptive: bool) -> Callable[[int, int, int], int]:
    """`step` for one kind of rows and model. numba leaves out the branches that it does not need."""

    def step(job: int, rows: int, wanted: int) -> int:
        """Return the last row's prediction, or TOO_LARGE on meeting such a value."""
        state, work, _, _, inputs = load_job(job)
        counts, features, columns, row = state.counts, work.features, work.columns, work.features[at.ROW]
        classes, forgets = work.scores.shape[1], state.constants.decay_rate > 0.0
        cells = work.gathered if sparse else counts.cells
        width, decay, key, winner = pad(row, inputs.width), 1.0, 0.0, -1
        explains = wanted == at.EXPLANATION or inputs.reasons.size > 0
        summed = False  # Whether the sums over classes still hold.
        pool_later = wanted == at.NOTHING and rows > 4 * classes and not (sparse or adaptive)
        ahead = False
        if not (sparse or adaptive):
            ahead = rows >= 32 and not inputs.labels.size and at.WINNER <= wanted <= at.PROBABILITIES
            ahead = ahead and not (explains or inputs.threshold_class >= 0)
            if ahead and predict_ahead(job, rows, wanted):
                return inputs.winners[rows - 1]
        for i in range(rows):
            queried, label = asked_of(inputs, i, wanted)
            if (label < 0 and not queried) or (ahead and inputs.winners[i] >= 0):
                continue
            if sparse:
                present, too_large = load_sparse(inputs, i, row, columns)
                gather(counts.cells, cells, columns, 0 if queried else classes, classes + 1, present)
                width, summed = pad(row, present), False
            else:
                present, too_large = load_dense(inputs, i, row)
            if too_large:
                return at.TOO_LARGE
            if adaptive:
                key = row_key(job, i, cells, present, sparse)

            if queried:
                if not summed:
                    decay, summed = current_decay(state), True
                    sum_classes(cells, features, width, decay)
                winner = predict(state, cells, work, inputs, i, width, decay)
                mixed = False
                if adaptive:
                    winner, mixed = adapt_prediction(job, cells, row, present, sparse, key, wanted)
                winner = write_prediction(work.scores[at.SCORE], winner, inputs, i, wanted)
                if explains and start_explanation(job, i, cells, present, winner):
                    if adaptive:
                        explain_adaptation(job, present, mixed)
                    explain_plain(job, i, cells, present)
                    write_reasons(job, i, sparse)

            if label >= 0:
                weight = inputs.weights[i] if inputs.weights.size else 1.0
                if forgets:
                    weight *= advance_clock(job, i)
                # Only one class changes, so the sums are mended where that is less work than making them.
                summed = summed and classes > 2 and not (sparse or forgets)
                if weight <= TINY:
                    continue
                if summed:
                    add_to_sums(cells, features, label, width, -1.0)
                if sparse:  # The pooled row again, since the clock may have aged it.
                    gather(counts.cells, cells, columns, label, label + 1, present)
                    gather(counts.cells, cells, columns, classes, classes + 1, present)
                accumulate(cells, label, row, width, weight)
                if not pool_later:
                    accumulate(cells, classes, row, width, weight)
                if sparse:
                    scatter(counts.cells, cells, columns, label, present)
                    scatter(counts.cells, cells, columns, classes, present)
                if summed:
                    add_to_sums(cells, features, label, width, 1.0)
                if adaptive:
                    adapt_to_label(job, cells, row, present, sparse, key, label, weight)
                count_row(counts, inputs.codes, i, label, weight)
        if pool_later:
            pool_classes(cells, width)
        return winner

    return step
