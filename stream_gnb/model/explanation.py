"""The shares that the kernels find, under their features' names."""

import math

from stream_gnb.model.accumulator import Accumulator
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
