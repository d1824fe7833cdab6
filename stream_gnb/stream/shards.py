"""A group's one model is its base plus a shard for each partition, which learns only that one's rows."""

from collections.abc import Iterable, Mapping

from stream_gnb.errors import Fault
from stream_gnb.model import Predictions, Rows, StreamingGNB, Threshold


def group_model(base: StreamingGNB, shards: Iterable[StreamingGNB]) -> StreamingGNB:
    return base.merge(*shards)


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
    return model.process_rows(rows, skipped, reasons=reasons, threshold=threshold, shard=shard)
