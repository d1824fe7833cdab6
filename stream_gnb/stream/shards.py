"""A group's one model is its base plus a shard for each partition, which counts only that one's rows.

Trust does not add up as counts do. Each worker learns it from all of its partitions, and leaves a copy in
each shard that it works on. A restore or an export takes the mean of those copies.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from stream_gnb.errors import Fault
from stream_gnb.model import Label, Predictions, Rows, StreamingGNB, Threshold

MOST_STEPS_BEHIND = 500  # A worker keeps its own trust until another's is this far ahead.
BEYOND_CHANCE = 4.0  # Standard errors. A partition nearer than this to its share of a class has no skew.


class GroupModel(StreamingGNB):
    shards: Sequence[StreamingGNB] = ()

    def skews_of(self, shard: StreamingGNB) -> dict[Label, float]:
        """The log of how much commoner each class is in one partition than in the topic."""
        everywhere: dict[Label, float] = defaultdict(float)
        for part in self.shards:
            for label, count in part.class_counts.items():
                everywhere[label] += count
        here = shard.class_counts
        share = sum(here.values()) / (sum(everywhere.values()) or 1.0)
        pairs = ((label, here.get(label, 0.0), count * share) for label, count in everywhere.items())
        return {
            label: math.log(max(found / expected, 1e-12))
            for label, found, expected in pairs
            if abs(found - expected) > BEYOND_CHANCE * math.sqrt(expected) > 0
        }


def group_model(
    base: StreamingGNB, shards: Iterable[StreamingGNB], previous: StreamingGNB | None = None
) -> StreamingGNB:
    """`previous` is the model that a running worker has had until now."""
    shards = list(shards)
    # Shards go on from the base's trust, so they replace it. A partition that went quiet has an old copy.
    trusted = [shard for shard in shards if shard.classes] or [base]
    most = max(model.steps for model in trusted)
    trusted = [model for model in trusted if 2 * model.steps >= most]
    if previous is not None and most - previous.steps <= min(MOST_STEPS_BEHIND, previous.steps):
        trusted = [previous]
    model = GroupModel.from_settings(base.settings).merge(base, *shards, trust_of=trusted)
    model.shards = shards
    return model


def process_with_shard(
    model: StreamingGNB,
    shard: StreamingGNB | None,
    rows: Rows,
    skipped: Mapping[int, Fault],
    *,
    reasons: int = 0,
    threshold: Threshold | None = None,
) -> tuple[Predictions, dict[int, Fault]]:
    """`StreamingGNB.process_rows`, with the shard learning all that the model does."""
    if shard is None:
        return model.process_rows(rows, skipped, reasons=reasons, threshold=threshold)
    model.take_short_memories(shard)  # Each partition has its own.
    skews = model.skews_of(shard) if isinstance(model, GroupModel) and model.calibrated else None
    predictions, refused = model.process_rows(
        rows, skipped, reasons=reasons, threshold=threshold, skews=skews
    )
    shard.follow(model, rows, refused)
    return predictions, refused
