"""A half-life. It is lazy: new rows are stored heavier instead of old rows being made lighter."""

import numpy as np

from stream_gnb.model.kernels.jit import apart, exact
from stream_gnb.model.kernels.jobs import load_job
from stream_gnb.model.layout import COUNT, M2, TINY, Floats, State

LARGEST_AGE = 64.0  # In half-lives: how far stored weights may run ahead of true ones.


@exact
def current_decay(state: State) -> float:
    """What turns a stored weight into a true one."""
    rate, clock = state.constants.decay_rate, state.counts.clock[0]
    return np.exp2((clock.origin - clock.now) * rate) if rate else 1.0


@apart
def advance_clock(job: int, i: int) -> float:
    """Move the clock to row `i`, and give the stored weight of a true weight of 1 at that time."""
    state, _, _, _, inputs = load_job(job)
    rate, clock = state.constants.decay_rate, state.counts.clock[0]
    time = inputs.times[i] if inputs.times.size else clock.now + 1.0
    if not state.counts.totals[-1]:
        clock.now = clock.origin = time
    clock.now = max(clock.now, time)
    if (clock.now - clock.origin) * rate > LARGEST_AGE:
        counts, evidence, decay = state.counts, state.evidence, current_decay(state)
        _age_cells(counts.cells, decay)
        for scale in range(len(evidence.cells)):
            _age_cells(evidence.cells[scale], decay)
        _age(counts.tallies, decay)
        _age(counts.category_totals, decay)
        for c in range(len(counts.totals)):
            counts.totals[c] = counts.totals[c] * decay if counts.totals[c] * decay > TINY else 0.0
        for scale in range(len(evidence.comoments)):
            for c in range(evidence.comoments.shape[1]):
                _age(evidence.comoments[scale, c], decay)
        clock.origin = clock.now
    return np.exp2((time - clock.origin) * rate)


@apart
def _age_cells(cells: Floats, decay: float) -> None:
    for c in range(len(cells)):
        for f in range(cells.shape[2]):
            kept = decay if cells[c, COUNT, f] * decay > TINY else 0.0
            cells[c, COUNT, f] *= kept
            cells[c, M2, f] *= kept


@apart
def _age(table: Floats, decay: float) -> None:
    for row in range(table.shape[0]):
        for column in range(table.shape[1]):
            table[row, column] *= decay
