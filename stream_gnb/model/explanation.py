"""The shares that the kernels find, under their features' names."""

import math

from stream_gnb.model.accumulator import Accumulator
from stream_gnb.model.layout import Inputs
from stream_gnb.model.rows import Explanation


def explanation_of(model: Accumulator, sparse: bool) -> Explanation | None:
    """Of the row that was just explained."""
    work, calibrated, _ = model.scratch
    winner, runner_up, prior, width = work.explained.item()
    if runner_up < 0:
        return None
    gathered = calibrated.memo["gathered"][0] if model.settings.calibrated else sparse
    columns = work.columns[:width].tolist() if gathered else range(width)
    names = [*model.slots, *map(model.column_names.__getitem__, columns)]
    shares = [*work.category_shares[: len(model.slots)].tolist(), *work.feature_shares[:width].tolist()]
    features = [(name, share) for name, share in zip(names, shares, strict=True) if not math.isnan(share)]
    classes = list(model.classes)
    return Explanation(
        prediction=classes[winner],
        runner_up=classes[runner_up],
        log_odds=math.fsum([prior, *(share for _, share in features)]),
        prior=prior,
        features=dict(sorted(features, key=lambda pair: -abs(pair[1]))),
    )


def reasons_of(model: Accumulator, inputs: Inputs) -> list[dict[str, float]]:
    names = [*map(str, model.slots), *map(str, model.column_names), ""]
    ranks = [
        zip(map(names.__getitem__, places), shares, strict=True)
        for places, shares in zip(inputs.reasons.T.tolist(), inputs.reason_shares.T.tolist(), strict=True)
    ]
    reasons = list(map(dict, zip(*ranks, strict=True)))
    for row in (
        (inputs.reasons[:, -1] < 0).nonzero()[0].tolist()
    ):  # It has fewer features than were asked for.
        pairs = zip(inputs.reasons[row].tolist(), inputs.reason_shares[row].tolist(), strict=True)
        reasons[row] = {names[place]: share for place, share in pairs if place >= 0}
    return reasons
