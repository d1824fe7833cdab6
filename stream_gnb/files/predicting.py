"""Take a file's batches through the processor."""

from collections.abc import Iterator

from stream_gnb.events import Batch, MappingCheck, Outcome, Processor
from stream_gnb.model.limits import MOST_CLASSES

_MOST_PROBABILITIES = 500_000  # in one outcome, so that memory does not grow with the number of classes


def predict_batch(batch: Batch, processor: Processor, check: MappingCheck) -> Iterator[Outcome]:
    labels = batch.rows.labels.values if batch.rows.labels else ()
    classes = min(len(processor.model.classes) + len(labels), MOST_CLASSES)
    for part in batch.parts(_MOST_PROBABILITIES // max(classes, 1)):
        outcome = processor.process(part)
        check.observe(outcome)
        yield outcome
