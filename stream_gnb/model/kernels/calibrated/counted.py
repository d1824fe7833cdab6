"""The signal of something that is counted: a category's value, or a number being positive."""

from stream_gnb.model.kernels.jit import exact, fused
from stream_gnb.model.kernels.lanes import Number, lanes
from stream_gnb.model.layout import TINY, Floats

FEATURE_REACH = 8.0  # A feature's signal never goes below minus this, however sure the feature is.


@exact
def find_rarities(totals: Floats, rarities: Floats, decay: float) -> None:
    """The inverse of each class's share, over the number of classes: 1 if all are equally common."""
    classes = 0.0
    for c in range(len(rarities)):
        classes += totals[c] > TINY
    for c in range(len(rarities)):
        rarities[c] = (totals[-1] * decay / classes + 0.5) / (totals[c] * decay + 0.5)


@fused
def counted(count: Number, rarity: float) -> Number:
    """A class's rate of something, times a constant. It is pulled towards the other classes' rate."""
    return count * rarity + 1.0


@fused
def signal_of(gap: Number) -> Number:
    return -FEATURE_REACH * gap / (FEATURE_REACH + gap)


@fused
def to_signals(densities: Floats, totals: Floats, best: Floats, width: int) -> None:
    """Replace `densities[class, feature]` with how far each is behind the best class's, softened."""
    for c in range(len(densities)):
        for f in lanes(width if totals[c] > TINY else 0):
            densities[c, f] = signal_of(best[f] - densities[c, f])
