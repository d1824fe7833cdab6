"""The demo's race: each model goes over rows that are already in memory, the quickest way it has."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from river.naive_bayes import GaussianNB

from stream_gnb.events import Batch, Counts, Processor
from stream_gnb.model import Coded, Rows, StreamingGNB


class Finish(NamedTuple):
    rows: int
    accuracy: float  # Of the rows that had a prediction.
    seconds: float


Samples = list[tuple[dict[Any, Any], Any]]
Advance = Callable[[int], None]  # Told how many more rows are done.
Racer = Callable[[Samples, Advance], Finish]


def race_ours(samples: Samples, advance: Advance, adaptive: bool) -> Finish:
    """Batches through the `Processor`, as in `run` and `serve`."""
    Processor(StreamingGNB(adaptive=adaptive)).process(_batch(samples[:9]))  # Compiling is not timed.
    processor, counts, seconds = Processor(StreamingGNB(adaptive=adaptive)), Counts(), 0.0
    for batch in map(_batch, _stretches(samples, 10_000)):
        started = time.perf_counter()
        counts += processor.process(batch).counts
        seconds += time.perf_counter() - started
        advance(len(batch.rows))
    return Finish(counts.predicted, counts.correct / counts.scored, seconds)


def race_river(samples: Samples, advance: Advance) -> Finish:
    """A row at a time: River's batch methods cannot learn between predictions."""
    model, right, seconds = GaussianNB(), [], 0.0
    for stretch in _stretches(samples, 500):
        started = time.perf_counter()
        for x, y in stretch:
            if (prediction := model.predict_one(x)) is not None:
                right.append(prediction == y)
            model.learn_one(x, y)
        seconds += time.perf_counter() - started
        advance(len(stretch))
    return Finish(len(samples), sum(right) / len(right), seconds)


def _stretches(samples: Samples, size: int) -> Iterator[Samples]:
    return (samples[start : start + size] for start in range(0, len(samples), size))


def _batch(samples: Samples) -> Batch:
    features, labels = zip(*samples, strict=True)
    names = list(features[0])
    values = np.array([[x[name] for name in names] for x in features], np.float64)
    return Batch(Rows(names, values, labels=Coded.of(labels)), np.arange(len(samples)))
