"""A group's one model is its base plus a shard for each partition, which counts only that one's rows.

Trust does not add up as counts do. Each worker learns it from all of its partitions, and leaves a copy in
each shard that it works on. A restore or an export takes the mean of those copies.
"""

from collections.abc import Iterable, Mapping

from stream_gnb.errors import Fault
from stream_gnb.model import Predictions, Rows, StreamingGNB, Threshold

MOST_STEPS_BEHIND = 500  # A worker keeps its own trust until another's is this far ahead.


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
    return base.merge(*shards, trust_of=trusted)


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
    if shard is not None:
        model.take_short_memories(shard)  # Each partition has its own.
    predictions, refused = model.process_rows(rows, skipped, reasons=reasons, threshold=threshold)
    if shard is not None:
        shard.follow(model, rows, refused)
    return predictions, refused
