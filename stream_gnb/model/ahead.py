"""Predicts a large batch with the calibrated model, across rows and on several threads."""

from itertools import pairwise
from threading import Thread

from stream_gnb.model import layout as at
from stream_gnb.model.accumulator import Accumulator
from stream_gnb.model.arrays import allocate
from stream_gnb.model.compiled import LoadedJob, ahead_kernel, usable_cores
from stream_gnb.model.layout import Axis

FEWEST_ROWS = 64
MOST_THREADS = 8
TERMS_PER_THREAD = 200_000  # Rows times features times classes. They take several times a thread's start.


def predict_ahead(model: Accumulator, job: LoadedJob, rows: int, wanted: int) -> bool:
    """False if a value is too large. The answers do not depend on the number of threads."""
    terms = rows * len(model.features) * len(model.classes)
    count = max(1, min(usable_cores(), MOST_THREADS, terms // TERMS_PER_THREAD))
    # The features that have no covariances take turns in one more place.
    sizes = {**model.capacity, Axis.JOINT: model.capacity[Axis.JOINT] + 1}
    kernel, results = ahead_kernel(), []

    def predict(block: at.AheadWork, first: int, stop: int) -> None:
        results.append(kernel(job.address, block, first, stop, wanted))

    spans = pairwise(rows * part // count for part in range(count + 1))
    own, *others = ((allocate(at.AheadWork, sizes), *span) for span in spans)
    # Not a pool from concurrent.futures, which refuses work once the main thread has ended.
    threads = [Thread(target=predict, args=share) for share in others]
    for thread in threads:
        thread.start()
    predict(*own)
    for thread in threads:
        thread.join()
    return results == [True] * count
