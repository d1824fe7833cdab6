"""Predict a row, then learn it, as the calibrated model. One row and a batch both run `step`."""

import math
from collections.abc import Callable

from stream_gnb.model import layout as at
from stream_gnb.model.kernels.adaptive.mixer import adapt_prediction, adapt_to_label, explain_adaptation
from stream_gnb.model.kernels.adaptive.samples import row_key
from stream_gnb.model.kernels.calibrated.columns import (
    columns_of,
    gather_classes,
    load_row,
    put_back,
    width_of,
)
from stream_gnb.model.kernels.calibrated.joint import learn_comoments, settle, widen
from stream_gnb.model.kernels.calibrated.scales import has_young_feature, put_on_scales, watch_first_values
from stream_gnb.model.kernels.calibrated.weighing import explain_calibrated, prior_shift, score_row, train
from stream_gnb.model.kernels.choosing import highest, write_prediction
from stream_gnb.model.kernels.explaining import start_explanation, write_reasons
from stream_gnb.model.kernels.forgetting import advance_clock, current_decay
from stream_gnb.model.kernels.gaussians import find_variances
from stream_gnb.model.kernels.jit import apart
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.kernels.learning import accumulate_with_pool, count_row
from stream_gnb.model.kernels.loading import asked_of
from stream_gnb.model.layout import TINY


def calibrated_step(adaptive: bool) -> Callable[[int, int, int], int]:
    def step(job: int, rows: int, wanted: int) -> int:
        """Return the last row's prediction, or TOO_LARGE on meeting such a value."""
        state, work, calibrated, _, inputs = load_job(job)
        memo, scores, totals = calibrated.memo[0], work.scores[at.SCORE], state.counts.totals
        linear, winner, key = calibrated.values[at.LINEAR], -1, 0.0
        for i in range(rows):
            queried, label = asked_of(inputs, i, wanted)
            if label < 0 and not queried:
                continue
            if not load_row(job, i):
                return at.TOO_LARGE
            columns, width, decay = columns_of(job), width_of(job), current_decay(state)
            cells = columns.cells[at.LINEAR]
            if not memo.scored:  # Else this is the row that was just predicted.
                put_on_scales(columns.cells, work.features[at.ROW], calibrated.values, width, decay)
                if totals[-1] > TINY and (queried or inputs.trains):
                    score_row(job, i, decay)
            if adaptive:
                key = row_key(job, i, columns.unclipped, memo.width, memo.gathered)

            if queried:
                for c in range(len(scores)):
                    scores[c] = (
                        calibrated.scores[c] + prior_shift(state, c) if totals[c] > TINY else -math.inf
                    )
                winner, mixed = highest(scores), False
                if adaptive:
                    find_variances(cells, work.features, width, decay)
                    winner, mixed = adapt_prediction(
                        job, cells, linear, memo.width, memo.gathered, key, wanted
                    )
                winner = write_prediction(scores, winner, inputs, i, wanted)
                explains = wanted == at.EXPLANATION or inputs.reasons.size > 0
                if explains and start_explanation(job, i, columns.unclipped, memo.width, winner):
                    if adaptive:
                        explain_adaptation(job, memo.width, mixed)
                    explain_calibrated(job)
                    write_reasons(job, i, memo.gathered)

            if label >= 0:
                weight = inputs.weights[i] if inputs.weights.size else 1.0
                if memo.scored and inputs.trains:
                    train(job, i, label, weight)
                _learn(job, i, label, weight)
                if adaptive:
                    adapt_to_label(job, cells, linear, memo.width, memo.gathered, key, label, weight)
        return winner

    return step


@apart
def _learn(job: int, i: int, label: int, weight: float) -> None:
    state, work, calibrated, _, inputs = load_job(job)
    columns, memo, joint = columns_of(job), calibrated.memo[0], state.evidence.joint[0]
    pooled, width = len(state.counts.totals) - 1, width_of(job)
    memo.scored = memo.tabulated = False
    if state.constants.decay_rate:
        weight *= advance_clock(job, i)
        if memo.gathered:  # The clock may have aged the cells.
            gather_classes(job, 0, pooled + 1)
    if weight <= TINY:
        return
    decay, is_new_class = current_decay(state), state.counts.totals[label] <= TINY
    if not joint.ended:
        widen(job, width, label)

    accumulate_with_pool(columns.unclipped, label, work.features[at.ROW], width, weight)
    if memo.gathered:
        put_back(job, state.counts.cells, columns.unclipped, label)
        put_back(job, state.counts.cells, columns.unclipped, pooled)
    for scale in range(len(at.SCALES)):
        cells, values = columns.cells[scale], calibrated.values[scale]
        if not joint.ended:
            learn_comoments(job, scale, label, weight)
        is_young = has_young_feature(cells[pooled], values, width, decay)
        accumulate_with_pool(cells, label, values, width, weight)
        if is_young:
            watch_first_values(job, cells, scale, width, weight, decay)
        for c in range(pooled + 1 if memo.gathered else 0):
            if is_young | (c == label) | (c == pooled):
                put_back(job, state.evidence.cells[scale], cells, c)
    count_row(state.counts, inputs.codes, i, label, weight)

    joint.labels += 1
    if not joint.ended and (is_new_class or joint.labels >= joint.settle_at):
        settle(job, decay)
