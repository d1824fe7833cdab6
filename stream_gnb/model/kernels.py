"""All of the estimator's arithmetic. One row and a batch both run `step`, at the end of the file.

Rules of this file:

- Kernels that call each other stay together here: numba's cache misses an edit in another file.
- Nothing allocates, so reference counting is off and a call costs little.
- A loop over features has selects but no branches, so that it vectorises. NaN is a missing value,
  and pads a row to a whole number of vectors.
- Forgetting is lazy. New rows are stored heavier instead of old rows being made lighter, and
  `_decay` turns a stored weight into a true one.

docs/model.md has the formulas.
"""

import math

import numpy as np
from numba.extending import register_jitable

from stream_gnb.model import layout as at
from stream_gnb.model.layout import COUNT, M2, MEAN, TINY, Floats, Inputs, Ints, State, Work

HUGE_DISTANCE = 1e4  # Past this, rounding in the sum of a row's terms would show in the probabilities.
LARGEST_TERM = 1e290
LARGEST_AGE = 64.0  # In half-lives: how far stored weights may run ahead of true ones.
BLOCK = 512  # This many mantissas multiply without overflow.

MID_DECAY, FAST_DECAY, TRANSITION_DECAY = 2 ** (-1 / 16), 2 ** (-1 / 2), 2 ** (-1 / 32)
EVIDENCE_DECAY = 0.999

OPTIONS = {"_nrt": False, "error_model": "numpy"}
exact = register_jitable(**OPTIONS, forceinline=True, fastmath=False)
summing = register_jitable(**OPTIONS, forceinline=True, fastmath={"reassoc", "contract"})
apart = register_jitable(**OPTIONS, fastmath=False)  # Not inlined: the usual path does not run it.


# Learning


@exact
def welford(cells: Floats, c: int, row: Floats, width: int, weight: float) -> None:
    """Welford's update of count, mean and M2, for a row of any weight."""
    for f in range(width):
        count, mean, m2 = cells[c, COUNT, f], cells[c, MEAN, f], cells[c, M2, f]
        x = row[f]
        delta = x - mean
        inverse = 1.0 / (count + weight)
        old_share = count * inverse
        # Step from the heavier side, so that the rounding of a forgotten mean is forgotten too.
        moved = x - delta * old_share if old_share < 0.5 else mean + delta * (weight * inverse)
        cells[c, COUNT, f] = count + weight if x == x else count
        cells[c, MEAN, f] = moved if x == x else mean
        cells[c, M2, f] = m2 + delta * delta * weight * old_share if x == x else m2


@exact
def _count_categories(tallies: Floats, codes: Ints, i: int, c: int, weight: float) -> None:
    for feature in range(codes.shape[1]):
        slot = codes[i, feature]
        if slot >= 0:
            tallies[c, feature] += weight
            tallies[c, slot] += weight
            tallies[-1, feature] += 1.0 - tallies[-1, slot]
            tallies[-1, slot] = 1.0


# Forgetting


@exact
def _decay(scalars: Floats) -> float:
    rate = scalars[at.DECAY_RATE]
    return math.exp2((scalars[at.ORIGIN] - scalars[at.NOW]) * rate) if rate else 1.0


@apart
def settle(cells: Floats, weights: Floats, tallies: Floats, scalars: Floats) -> None:
    """Apply the decay that is due, so that stored weights are true ones."""
    decay = _decay(scalars)
    for c in range(len(weights)):
        weights[c] = weights[c] * decay if weights[c] * decay > TINY else 0.0
        for f in range(cells.shape[2]):
            kept = decay if cells[c, COUNT, f] * decay > TINY else 0.0
            cells[c, COUNT, f] *= kept
            cells[c, M2, f] *= kept
    for c in range(len(weights) - 1):
        for slot in range(tallies.shape[1]):
            tallies[c, slot] *= decay
    scalars[at.ORIGIN] = scalars[at.NOW]


@exact
def _advance_clock(state: State, times: Floats, i: int) -> float:
    """Move the clock to row `i`, and give the stored weight of a true weight of 1 at that time."""
    scalars = state.scalars
    time = times[i] if times.size else scalars[at.NOW] + 1.0
    if not state.weights[-1]:
        scalars[at.NOW] = scalars[at.ORIGIN] = time
    scalars[at.NOW] = max(scalars[at.NOW], time)
    if (scalars[at.NOW] - scalars[at.ORIGIN]) * scalars[at.DECAY_RATE] > LARGEST_AGE:
        settle(state.cells, state.weights, state.tallies, scalars)
    return math.exp2((time - scalars[at.ORIGIN]) * scalars[at.DECAY_RATE])


# Scoring


@exact
def _freedom(count: float) -> float:
    return count - 1.0 if count > 1.0 else 0.0


@exact
def _add_to_sums(cells: Floats, features: Floats, c: int, width: int, decay: float, sign: float) -> None:
    for f in range(width):
        features[at.FREEDOM_SUM, f] += sign * _freedom(cells[c, COUNT, f] * decay)
        features[at.M2_SUM, f] += sign * cells[c, M2, f]


@exact
def _sum_classes(cells: Floats, features: Floats, width: int, decay: float) -> None:
    for f in range(width):
        features[at.FREEDOM_SUM, f] = features[at.M2_SUM, f] = 0.0
    for c in range(len(cells) - 1):
        _add_to_sums(cells, features, c, width, decay, 1.0)


@exact
def _pool(cells: Floats, features: Floats, width: int, decay: float) -> None:
    """Each feature's overall variance V and pooled within-class variance W."""
    pooled = len(cells) - 1
    for f in range(width):
        freedom, m2 = features[at.FREEDOM_SUM, f], features[at.M2_SUM, f]
        overall = cells[pooled, M2, f] / cells[pooled, COUNT, f]
        features[at.OVERALL, f] = overall if overall > TINY else 0.0
        features[at.WITHIN, f] = (m2 * decay + overall) / (freedom + 1.0)


@exact
def _gaussian(cells: Floats, features: Floats, c: int, f: int, decay: float, k: float) -> tuple[float, float]:
    """A class's mean and inverse smoothed variance for a feature. The latter is 0 for a feature to skip."""
    count, mean, m2 = cells[c, COUNT, f], cells[c, MEAN, f], cells[c, M2, f] * decay
    overall, within = features[at.OVERALL, f], features[at.WITHIN, f]
    overall_mean = cells[len(cells) - 1, MEAN, f]
    freedom = _freedom(count * decay)
    k = k if (k > 0.0) | ((freedom > 0.0) & (m2 > 0.0)) else 1.0
    precision = (freedom + k if count > 0.0 else 1.0) / (m2 + k * within if count > 0.0 else overall)
    precision = precision if precision < 1e300 else 1e300
    return mean if count > 0.0 else overall_mean, precision if overall > 0.0 else 0.0


@exact
def _term(x: float, centre: float, precision: float) -> float:
    """A value's squared distance from a class, in variances."""
    term = (x - centre) * (x - centre) * precision
    return (LARGEST_TERM if term > LARGEST_TERM else term) if x == x else 0.0


@exact
def _split(value: float) -> tuple[float, int]:
    """A positive number as a mantissa in [1, 2) and a power of two.

    A product kept in this form never leaves the range of a float, so a class needs only one `log`.
    """
    bits = np.float64(value).view(np.int64)
    mantissa = np.int64((bits & 0xFFFFFFFFFFFFF) | 0x3FF0000000000000).view(np.float64)
    return mantissa, (bits >> 52) - 1023


@exact
def _prior(state: State, c: int) -> float:
    """Not normalised; 0 for a class with no weight."""
    if state.weights[c] <= TINY:
        return 0.0
    return state.priors[c] if state.priors.size else state.weights[c]


@exact
def _carry(scores: Floats, c: int, product: float, exponent: int, distance: float, first: bool) -> None:
    """Add a block of features to a class's running product and sums."""
    if not first:
        mantissa, power = _split(scores[at.PRODUCT, c])
        product, exponent = product * mantissa, exponent + power + int(scores[at.EXPONENT, c])
        distance += scores[at.DISTANCE, c]
    scores[at.PRODUCT, c], scores[at.EXPONENT, c], scores[at.DISTANCE, c] = product, exponent, distance


@exact
def _log_peak(scores: Floats, c: int, prior: float) -> float:
    """The log of the prior times the density at the class's mean, less a constant that classes share."""
    mantissa, power = _split(prior)
    product, exponent = scores[at.PRODUCT, c] * mantissa * mantissa, scores[at.EXPONENT, c] + 2 * power
    return 0.5 * (math.log(product) + exponent * math.log(2.0)) if prior else -math.inf


@summing
def _score(state: State, cells: Floats, work: Work, width: int, decay: float) -> None:
    """Each class's PEAK and DISTANCE, from the accumulators."""
    features, scores, smoothing = work.features, work.scores, state.scalars[at.SMOOTHING]
    for start in range(0, max(width, 1), BLOCK):
        for c in range(scores.shape[1]):
            product, exponent, distance = 1.0, 0, 0.0
            for f in range(np.uint64(start), np.uint64(min(start + BLOCK, width))):
                x = features[at.ROW, f]
                centre, precision = _gaussian(cells, features, c, f, decay, smoothing)
                mantissa, power = _split(precision if (precision > 0.0) & (x == x) else 1.0)
                product *= mantissa
                exponent += power
                distance += _term(x, centre, precision)
            _carry(scores, c, product, exponent, distance, start == 0)
    for c in range(scores.shape[1]):
        scores[at.PEAK, c] = _log_peak(scores, c, _prior(state, c))


@apart
def _freeze(cells: Floats, work: Work, width: int, decay: float, smoothing: float) -> None:
    """Keep what `_score` derived for a complete row. It holds until the next row is learned."""
    for c in range(len(work.gaussians)):
        work.scores[at.FROZEN_PEAK, c] = work.scores[at.PEAK, c]
        for f in range(width):
            centre, precision = _gaussian(cells, work.features, c, f, decay, smoothing)
            work.gaussians[c, at.CENTRE, f], work.gaussians[c, at.PRECISION, f] = centre, precision


@summing
def _score_frozen(work: Work, width: int) -> None:
    features, gaussians, scores = work.features, work.gaussians, work.scores
    for c in range(len(gaussians)):
        distance = 0.0
        for f in range(width):
            distance += _term(features[at.ROW, f], gaussians[c, at.CENTRE, f], gaussians[c, at.PRECISION, f])
        scores[at.PEAK, c], scores[at.DISTANCE, c] = scores[at.FROZEN_PEAK, c], distance


@exact
def _category_likelihood(tallies: Floats, c: int, feature: int, slot: int, decay: float) -> float:
    if slot < 0 or not tallies[-1, slot]:
        return 1.0
    return (tallies[c, slot] * decay + 1.0) / (tallies[c, feature] * decay + tallies[-1, feature])


@apart
def _score_categories(tallies: Floats, codes: Ints, i: int, decay: float, scores: Floats) -> None:
    for c in range(scores.shape[1]):
        score, product = 0.0, 1.0
        for feature in range(codes.shape[1]):
            product *= _category_likelihood(tallies, c, feature, codes[i, feature], decay)
            if product < 1e-150:
                score, product = score + math.log(product), 1.0
        scores[at.SHARED, c] = score + math.log(product)
        scores[at.PEAK, c] += scores[at.SHARED, c]


@exact
def _highest(scores: Floats, which: int) -> int:
    """Classes are sorted, so taking the first of equals breaks a tie by label."""
    winner, best = -1, -math.inf
    for c in range(scores.shape[1]):
        score = scores[which, c]
        winner = c if score > best else winner
        best = score if score > best else best
    return winner


@apart
def _rescore(cells: Floats, work: Work, width: int, decay: float, smoothing: float, winner: int) -> int:
    """Score against the winner feature by feature, so that a huge term which classes share cancels."""
    features, scores = work.features, work.scores
    for c in range(scores.shape[1]):
        distance = 0.0
        for f in range(width):
            centre, precision = _gaussian(cells, features, c, f, decay, smoothing)
            rival_centre, rival_precision = _gaussian(cells, features, winner, f, decay, smoothing)
            x = features[at.ROW, f]
            distance += _term(x, centre, precision) - _term(x, rival_centre, rival_precision)
        scores[at.SCORE, c] = scores[at.PEAK, c] - 0.5 * distance
    return _highest(scores, at.SCORE)


@exact
def _softmax(scores: Floats, winner: int, out: Floats, i: int) -> None:
    total, best = 0.0, scores[at.SCORE, winner]
    for c in range(scores.shape[1]):
        gap = scores[at.SCORE, c] - best
        out[i, c] = 1.0 if c == winner else math.exp(gap) if gap > -700.0 else 0.0
        total += out[i, c]
    for c in range(scores.shape[1]):
        out[i, c] /= total


# Adaptive mode


@exact
def _tracked(mean: float, x: float, share: float) -> float:
    moved = mean + (x - mean) * share
    return moved if abs(moved) > 1e-140 else 0.0  # Decaying into denormal numbers would be slow.


@exact
def _remember(cells: Floats, c: int, row: Floats, width: int, weight: float) -> None:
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


@summing
def _score_short_memories(state: State, cells: Floats, work: Work, width: int) -> None:
    features, scores, pooled = work.features, work.scores, len(cells) - 1
    for c in range(pooled):
        scores[at.MID, c] = 0.0
    for start in range(0, max(width, 1), BLOCK):
        for c in range(pooled):
            product, exponent, distance, mid_distance = 1.0, 0, 0.0, 0.0
            for f in range(np.uint64(start), np.uint64(min(start + BLOCK, width))):
                x, overall, within = features[at.ROW, f], features[at.OVERALL, f], features[at.WITHIN, f]
                count, error = cells[c, at.MID_COUNT, f], cells[c, at.FAST_ERROR, f]
                fast_mean, mid_mean = cells[c, at.FAST_MEAN, f], cells[c, at.MID_MEAN, f]
                # With no short memory (after a merge, or for a feature new to the class) use the long one.
                long_mean, overall_mean, seen = (
                    cells[c, MEAN, f],
                    cells[pooled, MEAN, f],
                    cells[c, COUNT, f] > 0.0,
                )
                fallback = long_mean if seen else overall_mean
                precision = (_freedom(count) + 1.0) / (error + within if seen else overall)
                x = x if overall > 0.0 else math.nan
                mantissa, power = _split(precision if x == x else 1.0)
                product *= mantissa
                exponent += power
                distance += _term(x, fast_mean if count > 0.0 else fallback, precision)
                mid_distance += _term(x, mid_mean if count > 0.0 else fallback, 1.0 / within)
            _carry(scores, c, product, exponent, distance, start == 0)
            scores[at.MID, c] += mid_distance
    for c in range(pooled):
        prior = _prior(state, c)
        scores[at.FAST, c] = scores[at.SHARED, c] + _log_peak(scores, c, prior) - 0.5 * scores[at.DISTANCE, c]
        scores[at.MID, c] = scores[at.SHARED, c] + math.log(prior) - 0.5 * scores[at.MID, c]


@summing
def _row_key(state: State, cells: Floats, work: Work, inputs: Inputs, i: int, width: int) -> float:
    """A 52-bit hash of the row's known values, by which a label finds its prediction."""
    key, sparse = 0, inputs.starts.size > 0
    for f in range(width):
        x, column = work.features[at.ROW, f], work.columns[f]
        mixed = _mix_bits(np.float64(x).view(np.int64), column if sparse else f)
        key += mixed if (x == x) & (cells[len(cells) - 1, COUNT, f] > 0.0) else 0
    for feature in range(inputs.codes.shape[1]):
        slot = inputs.codes[i, feature]
        key += _mix_bits(slot, -1) if slot >= 0 and state.tallies[-1, slot] else 0
    return float(key & (2**52 - 1))


@exact
def _mix_bits(bits: int, salt: int) -> int:
    mixed = ((bits ^ (bits >> 32)) + salt * 0x1E3779B97F4A7C15) * 0x3F58476D1CE4E5B9
    return mixed ^ (mixed >> 29)


@exact
def _overdue(scalars: Floats, waiting: float) -> bool:
    """Whether so many predictions without a label is far more than the usual lag."""
    return waiting > 4.0 * scalars[at.LAG] + 16.0


@exact
def _count_prediction(state: State, key: float) -> int:
    """Return the place in the ring where this prediction is kept, or -1. The ring spans the backlog."""
    scalars, samples = state.scalars, state.samples
    if key == scalars[at.LAST_KEY]:  # The same row again, as from predict_one and predict_proba_one.
        return -1
    scalars[at.LAST_KEY] = key
    scalars[at.PREDICTED] += 1.0
    scalars[at.BACKLOG] += 1.0
    scalars[at.IDLE] += 1.0
    newest = int(scalars[at.NEWEST])
    if scalars[at.PREDICTED] - samples[at.PREDICTED_AT, newest] < 3.0 * scalars[at.BACKLOG] / at.SAMPLES:
        return -1
    scalars[at.NEWEST] = place = (newest + 1) % at.SAMPLES
    samples[at.KEY, place] = key
    samples[at.PREDICTED_AT, place] = scalars[at.PREDICTED]
    samples[at.LEARNED_AT, place] = scalars[at.LEARNED]
    return place


@exact
def _blend(state: State, scores: Floats, place: int, long_winner: int) -> int:
    """Turn the signals into each class's SCORE, and keep them at `place`. Return the winner."""
    scalars, classes = state.scalars, scores.shape[1]
    last = int(scalars[at.LAST_LABEL])
    for c in range(classes):
        scores[at.LONG, c] = scores[at.SCORE, c]
        followed = state.transitions[last, c] if last >= 0 else 0.0
        scores[at.NEXT_LABEL, c] = math.log(followed + 0.1) if followed else math.log(0.1)
    for signal in range(at.NEXT_LABEL):
        best = scores[signal, _highest(scores, signal)]
        for c in range(classes):
            gap = best - scores[signal, c]
            scores[signal, c] = -2.0 * math.log(1.0 + 0.5 * min(gap, 1e6)) if gap > 0.0 else 0.0
    for c in range(classes):
        mixed = 0.0
        for signal in range(at.SIGNALS):
            mixed += scalars[at.MIX + signal] * scores[signal, c]
        scores[at.SCORE, c] = mixed if state.weights[c] > TINY else -math.inf
    mixed_winner = _highest(scores, at.SCORE)
    if place >= 0:
        for c in range(classes):
            for signal in range(at.SIGNALS):
                state.sample_scores[c, signal, place] = scores[signal, c]
            state.sample_scores[c, at.KNOWN, place] = state.weights[c] > TINY
            state.sample_scores[c, at.LEAD, place] = int(c == mixed_winner) - int(c == long_winner)
    trust = 0.0 if _overdue(scalars, scalars[at.IDLE]) else scalars[at.TRUST]
    for c in range(classes):
        if state.weights[c] > TINY:
            scores[at.SCORE, c] = trust * scores[at.SCORE, c] + (1.0 - trust) * scores[at.LONG, c]
    return _highest(scores, at.SCORE)


@apart
def _adapt_prediction(state: State, cells: Floats, work: Work, width: int, key: float, winner: int) -> int:
    place = _count_prediction(state, key)
    if winner < 0:
        return winner
    _score_short_memories(state, cells, work, width)
    return _blend(state, work.scores, place, winner)


@exact
def _find_sample(state: State, key: float) -> int:
    """Of the kept predictions for this row, the one nearest to being due; or -1."""
    samples, newest = state.samples, int(state.scalars[at.NEWEST])
    due = state.scalars[at.PREDICTED] + 1.0 - state.scalars[at.BACKLOG]
    if samples[at.KEY, newest] == key and samples[at.PREDICTED_AT, newest] <= due:
        return newest
    found, nearest = -1, math.inf
    for place in range(at.SAMPLES):
        if samples[at.KEY, place] == key and abs(samples[at.PREDICTED_AT, place] - due) < nearest:
            found, nearest = place, abs(samples[at.PREDICTED_AT, place] - due)
    return found


@exact
def _measure_lag(state: State, place: int) -> float:
    scalars = state.scalars
    age = scalars[at.PREDICTED] - state.samples[at.PREDICTED_AT, place]
    scalars[at.BACKLOG] += 0.25 * (age + 1.0 - scalars[at.BACKLOG])
    lag = max(age, scalars[at.LEARNED] - state.samples[at.LEARNED_AT, place], scalars[at.BACKLOG] - 1.0)
    usual = scalars[at.LAG] + 0.25 * (lag - scalars[at.LAG])
    scalars[at.LAG] = usual if usual > 1e-3 else 0.0
    return lag


@exact
def _improve_mix(state: State, scores: Floats, place: int, label: int, weight: float, lag: float) -> None:
    """A gradient step on the log loss, from the scores as they were at prediction time."""
    scalars, kept, classes = state.scalars, state.sample_scores, scores.shape[1]
    for c in range(classes):
        mixed = 0.0
        for signal in range(at.SIGNALS):
            mixed += scalars[at.MIX + signal] * kept[c, signal, place]
        scores[at.SCORE, c] = mixed if kept[c, at.KNOWN, place] else -math.inf
    _softmax(scores, _highest(scores, at.SCORE), scores, at.PRODUCT)
    for signal in range(at.SIGNALS):
        gradient = 0.0
        for c in range(classes):
            gradient += weight * scores[at.PRODUCT, c] * (kept[c, signal, place] - kept[label, signal, place])
        energy = scalars[at.MIX_ENERGY + signal] = (
            0.999 * scalars[at.MIX_ENERGY + signal] + 0.001 + gradient**2
        )
        change = 0.2 * gradient / math.sqrt(energy * (1.0 + lag / 10.0))
        scalars[at.MIX + signal] = max(0.0, scalars[at.MIX + signal] - change)


@exact
def _update_trust(scalars: Floats, win: float) -> None:
    """Once labels lag, trust the mix only as far as it beats the long memory significantly."""
    run = EVIDENCE_DECAY * scalars[at.RUN]  # A run of one label counts as one observation.
    wins = EVIDENCE_DECAY * scalars[at.WINS] + win
    spread = EVIDENCE_DECAY**2 * scalars[at.WINS_SPREAD] + win * (win + 2.0 * run)
    if spread < 1e-100:
        wins = spread = run = win = 0.0
    scalars[at.WINS], scalars[at.WINS_SPREAD], scalars[at.RUN] = wins, spread, run + win
    significance = wins / math.sqrt(spread + 1.0)
    scalars[at.TRUST] = 1.0 if scalars[at.LAG] < 1.0 else min(max(significance - 1.0, 0.0), 1.0)


@apart
def _adapt_to_label(state: State, scores: Floats, key: float, label: int, weight: float) -> None:
    scalars, last = state.scalars, int(state.scalars[at.LAST_LABEL])
    if _overdue(scalars, scalars[at.BACKLOG]):  # What was earned at a shorter lag proves nothing now.
        scalars[at.WINS] = scalars[at.WINS_SPREAD] = scalars[at.RUN] = scalars[at.TRUST] = 0.0
    if label != last:
        scalars[at.RUN] = 0.0
    place = _find_sample(state, key)
    if place >= 0:
        lag = _measure_lag(state, place)
        if state.sample_scores[label, at.KNOWN, place]:
            _improve_mix(state, scores, place, label, weight, lag)
            _update_trust(scalars, weight * state.sample_scores[label, at.LEAD, place])
    scalars[at.BACKLOG] = max(0.0, scalars[at.BACKLOG] - 1.0)
    scalars[at.LEARNED] += 1.0
    scalars[at.IDLE], scalars[at.LAST_KEY], scalars[at.LAST_LABEL] = 0.0, -1.0, label
    if last >= 0:
        for c in range(len(state.transitions)):
            followed = state.transitions[last, c] * TRANSITION_DECAY
            state.transitions[last, c] = followed if followed > 1e-12 else 0.0
        state.transitions[last, label] += weight


# Moving rows in and out


@exact
def _load(inputs: Inputs, i: int, work: Work) -> tuple[int, bool, bool]:
    """Copy and pad a row. Give its width, whether a value is missing, and whether one is too large."""
    features, width = work.features, 0
    missing = too_large = False
    if inputs.starts.size:
        for entry in range(inputs.starts[i], inputs.starts[i + 1]):
            x = inputs.values[entry]
            too_large |= abs(x) > at.LARGEST_VALUE
            if inputs.columns[entry] >= 0 and x == x:
                features[at.ROW, width], work.columns[width] = x, inputs.columns[entry]
                width += 1
    else:
        width = inputs.width
        for f in range(width):
            x = features[at.ROW, f] = inputs.values[np.uint64(i * inputs.row_step + f * inputs.column_step)]
            too_large |= abs(x) > at.LARGEST_VALUE
            missing |= x != x
    return width, missing, too_large


@exact
def _pad(work: Work, width: int) -> int:
    padded = 4 if width <= 4 else (width + 7) & ~7
    for f in range(width, padded):
        work.features[at.ROW, f] = math.nan
    return padded


@apart
def _gather(cells: Floats, work: Work, first: int, stop: int, width: int) -> None:
    for c in range(first, stop):
        for plane in range(cells.shape[1]):
            for f in range(width):
                work.gathered[c, plane, f] = cells[c, plane, np.uint64(work.columns[f])]


@apart
def _scatter(cells: Floats, work: Work, c: int, width: int) -> None:
    for plane in range(cells.shape[1]):
        for f in range(width):
            cells[c, plane, np.uint64(work.columns[f])] = work.gathered[c, plane, f]


# Entry points


def step(state: State, work: Work, inputs: Inputs, first: int, stop: int, wanted: int) -> int:
    """Predict each row, then learn it. Return ACCEPTED, or the row with a value that is too large."""
    features, scores, smoothing = work.features, work.scores, state.scalars[at.SMOOTHING]
    classes, row = scores.shape[1], features[at.ROW]
    sparse, adaptive = inputs.starts.size > 0, state.samples.size > 0
    forgets = state.scalars[at.DECAY_RATE] > 0.0
    cells = work.gathered if sparse else state.cells
    present, width, decay, key = -1, 0, 1.0, 0.0
    summed = pooled = frozen = False  # Which derived values still hold.
    for i in range(first, stop):
        label = inputs.labels[i] if inputs.labels.size else -1
        queried = wanted != at.NOTHING and (inputs.queried[i] if inputs.queried.size else True)
        if label < 0 and not queried:
            continue
        loaded, missing, too_large = _load(inputs, i, work)
        if too_large:
            return i
        if loaded != present:
            present, width = loaded, _pad(work, loaded)
        if sparse:
            _gather(state.cells, work, 0 if queried else classes, classes + 1, present)
            summed = pooled = False
        if adaptive:
            key = _row_key(state, cells, work, inputs, i, width)

        if queried:
            if not summed:
                decay = _decay(state.scalars)
                _sum_classes(cells, features, width, decay)
            if not pooled:
                _pool(cells, features, width, decay)
            summed = pooled = True
            if frozen and not missing:
                _score_frozen(work, width)
            else:
                _score(state, cells, work, width, decay)
                if not (sparse or missing or inputs.labels.size) and i + 1 < stop:
                    _freeze(cells, work, width, decay, smoothing)
                    frozen = True
            if inputs.codes.size:
                _score_categories(state.tallies, inputs.codes, i, decay, scores)
            for c in range(classes):
                scores[at.SCORE, c] = scores[at.PEAK, c] - 0.5 * scores[at.DISTANCE, c]
            winner = _highest(scores, at.SCORE)
            if winner >= 0 and scores[at.DISTANCE, winner] > HUGE_DISTANCE + 4.0 * width:
                winner = _rescore(cells, work, width, decay, smoothing, winner)
            if adaptive:
                winner = _adapt_prediction(state, cells, work, width, key, winner)
            inputs.winners[i] = winner
            if wanted == at.PROBABILITIES and winner >= 0:
                _softmax(scores, winner, inputs.probabilities, i)

        if label >= 0:
            weight = inputs.weights[i] if inputs.weights.size else 1.0
            if forgets:
                weight *= _advance_clock(state, inputs.times, i)
            if weight <= TINY:
                summed = pooled = False
                continue
            # Only one class changes, so the sums over classes are mended instead of made again.
            summed, pooled = summed and queried and not (sparse or forgets) and classes > 2, False
            if summed:
                _add_to_sums(cells, features, label, width, 1.0, -1.0)
            for side in range(2):
                c = classes if side else label
                if sparse:
                    _gather(state.cells, work, c, c + 1, present)
                welford(cells, c, row, width, weight)
                if adaptive and not side:
                    _adapt_to_label(state, scores, key, label, weight)
                    _remember(cells, c, row, width, weight)
                if sparse:
                    _scatter(state.cells, work, c, present)
                state.weights[c] += weight
            if summed:
                _add_to_sums(cells, features, label, width, 1.0, 1.0)
            _count_categories(state.tallies, inputs.codes, i, label, weight)
    return at.ACCEPTED


def log_densities(state: State, work: Work, inputs: Inputs, i: int, out: Floats) -> int:
    """Write `out[class]`: the log of the unnormalised prior, of each category's likelihood, then of each
    value's density, with 0 for a skipped feature. Return the number of values.
    """
    width, _, _ = _load(inputs, i, work)
    cells, features, decay = state.cells, work.features, _decay(state.scalars)
    if inputs.starts.size:
        _gather(cells, work, 0, len(cells), width)
        cells = work.gathered
    _sum_classes(cells, features, width, decay)
    _pool(cells, features, width, decay)
    categories = inputs.codes.shape[1]
    for c in range(len(out)):
        out[c, 0] = math.log(_prior(state, c))
        for feature in range(categories):
            likelihood = _category_likelihood(state.tallies, c, feature, inputs.codes[i, feature], decay)
            out[c, 1 + feature] = math.log(likelihood)
        for f in range(width):
            x = features[at.ROW, f]
            centre, precision = _gaussian(cells, features, c, f, decay, state.scalars[at.SMOOTHING])
            density = 0.5 * (math.log(precision / (2.0 * math.pi)) - _term(x, centre, precision))
            out[c, 1 + categories + f] = density if precision > 0.0 and x == x else 0.0
    return width


def any_too_large(values: Floats) -> bool:
    found = False
    for i in range(len(values)):
        found |= abs(values[i]) > at.LARGEST_VALUE
    return found
