"""Take a file's batches through the processor."""

from collections.abc import Iterable, Iterator

import numpy as np

from stream_gnb.events import Batch, MappingCheck, Outcome, Processor
from stream_gnb.model.limits import MOST_CLASSES

_MOST_PROBABILITIES = 500_000  # in one outcome, so that memory does not grow with the number of classes


def predict_batch(batch: Batch, processor: Processor, check: MappingCheck) -> Iterator[Outcome]:
    labels = batch.rows.labels.values if batch.rows.labels else ()
    classes = min(len(processor.model.classes) + len(labels), MOST_CLASSES)
    for part in _parts(batch, _MOST_PROBABILITIES // max(classes, 1)):
        outcome = processor.process(part)
        check.observe(outcome)
        yield outcome


def _parts(batch: Batch, size: int) -> Iterable[Batch]:
    count = len(batch.positions)
    if count <= size:
        yield batch
        return
    for start in range(0, count, size):
        stop = min(start + size, count)
        part = batch.take(np.arange(start, stop))
        first = batch.positions[start] if start else 0
        end = batch.positions[stop] if stop < count else np.inf
        part.rejects = [reject for reject in batch.rejects if first <= reject.position < end]
        yield part
