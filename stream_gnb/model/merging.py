"""Joining models. Counts, means and variances merge exactly; trust can only be averaged."""

from collections.abc import Sequence

import numpy as np

from stream_gnb.errors import IncompatibleModels
from stream_gnb.model import arrays
from stream_gnb.model import layout as at
from stream_gnb.model.accumulator import Accumulator
from stream_gnb.model.arrays import Places, index_of
from stream_gnb.model.layout import COUNT, M2, MEAN, Axis, Floats

_SCALES, _MOMENTS = range(len(at.SCALES)), range(len(at.MOMENTS))


def absorb(model: Accumulator, other: Accumulator) -> None:
    """Add all that `other` has counted and measured to `model`."""
    _check_mergeable(model, other)
    if not other.classes:
        return
    places = model.make_room_for(other, with_values=True)
    age = _catch_up(model, other)
    if model.settings.calibrated and other.state.counts.totals[-1]:
        _add_evidence(model, other, places, age)
    for name, theirs, ours, here in arrays.paired(other.state.counts, model.state.counts, places):
        if name == "cells":
            ours[here] = _combined(ours[here], theirs, age)
        elif name in ("totals", "tallies", "category_totals"):
            ours[here] += theirs * age
        elif name == "seen":
            ours[here] = np.maximum(ours[here], theirs)
    counts = model.state.counts
    counts.distinct[: len(model.slots)] = [
        counts.seen[list(slots.values())].sum() for slots in model.slots.values()
    ]
    model.forget_derived()


def steps_of(model: Accumulator) -> int:
    return int(model.state.calibration.progress["steps"].sum())


def average_trust(model: Accumulator, others: Sequence[Accumulator]) -> None:
    """Give `model` the mean of the others' trust, each counting by its steps, where it has the name."""
    learned = sorted((other for other in others if other.classes), key=steps_of)
    if not (learned and model.settings.calibrated):
        return
    for other in learned:
        model.grow(other.classes, other.features)
    calibration = model.state.calibration
    arrays.copy(learned[-1].state.calibration, calibration, model.make_room_for(learned[-1]))
    trained = [other for other in learned if steps_of(other)]
    if len(trained) > 1:
        steps = {
            name: np.zeros_like(getattr(calibration, name)) for name in ("features", "categories", "row")
        }
        for other in trained:
            places = model.make_room_for(other)
            for name, theirs, ours, here in arrays.paired(other.state.calibration, calibration, places):
                if name in steps:
                    steps[name][here] += steps_of(other)
                    ours[here] += (theirs - ours[here]) * (steps_of(other) / steps[name][here])
    model.forget_derived()


def copy_short_memories(model: Accumulator, other: Accumulator) -> None:
    places = model.make_room_for(other)
    model.forget_short_memories()
    arrays.copy(other.state.adaptation, model.state.adaptation, places)


def _check_mergeable(model: Accumulator, other: Accumulator) -> None:
    if differences := model.settings.differences(other.settings):
        phrases = (f"{name} is {ours} in one and {theirs} in the other" for name, ours, theirs in differences)
        advice = " A model of format 1 has calibrated=False." * any(
            name == "calibrated" for name, *_ in differences
        )
        raise IncompatibleModels(f"The models have different settings: {'; '.join(phrases)}.{advice}")
    if "rows" in (model.clock, other.clock):
        raise IncompatibleModels(
            "A half-life counted in rows cannot be merged, because nothing says how the two models' rows "
            "interleave. Learn with times (t), so that the half-life is in time."
        )


def _catch_up(model: Accumulator, other: Accumulator) -> float:
    """Age `model` to the later of the two times. Return what ages the other's stored weights."""
    if other.clock is None:
        return 1.0
    counts, evidence = model.state.counts, model.state.evidence
    ours, theirs = counts.clock[0], other.state.counts.clock[0]
    if model.clock is None:
        model.clock, ours["now"], ours["origin"] = other.clock, theirs["now"], theirs["now"]
    ours["now"] = max(ours["now"], theirs["now"])
    decay = model.decay
    for cells in (counts.cells, evidence.cells):
        cells[..., COUNT::2, :] *= decay  # COUNT and M2.
    for array in (counts.totals, counts.tallies, counts.category_totals, evidence.comoments):
        array *= decay
    ours["origin"] = ours["now"]
    return float(2.0 ** ((theirs["origin"] - ours["now"]) * model.state.constants.decay_rate))


def _add_evidence(model: Accumulator, other: Accumulator, places: Places, age: float) -> None:
    ours, theirs = model.state.evidence, other.state.evidence
    joint, their_joint = ours.joint[0], theirs.joint[0]
    columns, width = places[Axis.FEATURE], max(joint["width"], max(places[Axis.JOINT], default=-1) + 1)
    joint["ended"] |= their_joint["ended"] or not at.joint_fits(len(model.classes), width)
    joint["width"] = width = 0 if joint["ended"] else width
    joint["labels"] += their_joint["labels"]
    joint["settle_at"] += their_joint["settle_at"]

    here = index_of(_SCALES, places[Axis.POOLED], _MOMENTS, columns)
    our_cells, their_cells = ours.cells[here], theirs.cells[..., : len(columns)]
    if width:
        paired = places[Axis.JOINT]
        count = len(paired)
        deltas = _weighted_gap(our_cells[:, :-1, :, :count], their_cells[:, :-1, :, :count], age)
        pairs = index_of(_SCALES, places[Axis.CLASS], paired, paired)
        ours.comoments[pairs] += (
            theirs.comoments[..., :count, :count] * age + deltas[..., None] * deltas[..., None, :]
        )
    for extreme, further in ((at.LOWEST, np.fmin), (at.HIGHEST, np.fmax)):
        one = np.where(our_cells[:, -1, COUNT] > 0, ours.extremes[:, extreme, columns], np.nan)
        two = np.where(their_cells[:, -1, COUNT] > 0, theirs.extremes[:, extreme, : len(columns)], np.nan)
        ours.extremes[:, extreme, columns] = np.nan_to_num(further(one, two))
    ours.cells[here] = _combined(our_cells, their_cells, age)

    if model.state.counts.totals[-1]:
        ours.settled_cells[..., :width] = ours.cells[..., :width]
        ours.settled_comoments[..., :width, :width] = ours.comoments[..., :width, :width]
    elif width:  # The first part keeps its own copies, so that a model merged with nothing is unchanged.
        for name, values, array, index in arrays.paired(theirs, ours, places):
            if name.startswith("settled"):
                array[index] = values


def _shares(ours: Floats, theirs: Floats, age: float) -> tuple[Floats, Floats, Floats]:
    """Their count, and each side's share of both."""
    our_count, their_count = ours[..., COUNT, :], theirs[..., COUNT, :] * age
    count = our_count + their_count
    one, two = (np.divide(n, count, out=0 * n, where=count > 0) for n in (our_count, their_count))
    return their_count, one, two


def _weighted_gap(ours: Floats, theirs: Floats, age: float) -> Floats:
    """The gap between two means, scaled so that its square is what joining them adds to M2."""
    their_count, our_share, _ = _shares(ours, theirs, age)
    return (theirs[..., MEAN, :] - ours[..., MEAN, :]) * np.sqrt(their_count * our_share)


def _combined(ours: Floats, theirs: Floats, age: float) -> Floats:
    """Chan's formula (Chan, Golub and LeVeque, 1979)."""
    their_count, our_share, their_share = _shares(ours, theirs, age)
    our_mean, their_mean = ours[..., MEAN, :], theirs[..., MEAN, :]
    delta = their_mean - our_mean
    mean = np.where(our_share < 0.5, their_mean - delta * our_share, our_mean + delta * their_share)
    m2 = ours[..., M2, :] + theirs[..., M2, :] * age + delta * delta * their_count * our_share
    return np.stack([ours[..., COUNT, :] + their_count, mean, m2], axis=-2)
