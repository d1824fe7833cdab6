"""A file through the processor, with its labels as late as they would be in production."""

import math
from collections.abc import Iterator

import numpy as np

from stream_gnb.errors import InvalidSetting
from stream_gnb.formats.records import Records
from stream_gnb.model import Floats
from stream_gnb.model.limits import MOST_CLASSES
from stream_gnb.plan.batch import Batch
from stream_gnb.stream.clock import LOOKAHEAD_RECORDS, Clock, Timing
from stream_gnb.stream.delay import Delay
from stream_gnb.stream.join import LabelJoin
from stream_gnb.stream.late_labels import LateLabels
from stream_gnb.stream.outcome import Outcome, picked
from stream_gnb.stream.processor import Processor

MOST_PROBABILITIES = 500_000  # In one outcome, so that memory does not grow with the number of classes.


class Replay:
    """Give it each batch, and then `finish`.

    With a wait in `late_labels`, the file's label records find their events as a topic's would. The clock is
    the file's time column. If it has none, every wait ends with the file. A record's outcome comes once the
    stamps after it have been seen, unless the input `is_piped`, when it cannot wait for them.

    With `delay`, each row's own label is held back until that many more rows have been predicted.
    """

    def __init__(
        self,
        processor: Processor,
        late_labels: LateLabels | None = None,
        delay: int = 0,
        *,
        is_piped: bool = False,
    ) -> None:
        has_wait = late_labels is not None and late_labels.wait_seconds is not None
        if delay and has_wait:
            raise InvalidSetting(
                "`delay` holds back each row's own label, and `label_wait_seconds` waits for label records. "
                "Give one of the two."
            )
        self.processor = processor
        self._join = LabelJoin(late_labels) if late_labels and has_wait else Delay(delay) if delay else None
        self._clock, self._is_piped = Clock(), is_piped
        self._held: list[Batch] = []

    @property
    def waiting(self) -> int:
        """Events without a label so far, and labels without an event."""
        return self._join.waiting if isinstance(self._join, LabelJoin) else 0

    def process(self, batch: Batch) -> Iterator[Outcome]:
        self._held.append(batch)
        is_timed = isinstance(self._join, LabelJoin) and batch.rows.times is not None
        return self._process_all_but(LOOKAHEAD_RECORDS if is_timed and not self._is_piped else 0)

    def finish(self) -> Iterator[Outcome]:
        """What is still due at the end of the file. An event whose wait is not over stays unlearned."""
        yield from self._process_all_but(0)
        if isinstance(self._join, Delay):
            self._join.end()
        elif self._join:
            if not self._clock.leads:
                self._join.clock = math.inf
            yield self.processor.expire(self._join)
        yield from self._expire_the_rest()

    def _process_all_but(self, lookahead: int) -> Iterator[Outcome]:
        """The last records stay held, to confirm the stamps of those before them."""
        count, done = sum(map(len, self._held)) - lookahead, 0
        times = self._read_clock(count) if isinstance(self._join, LabelJoin) and count > 0 else None
        while done < count:
            batch = self._held.pop(0)
            if len(batch) > count - done:
                self._held.insert(0, _part(batch, slice(count - done, None)))
                batch = _part(batch, slice(0, count - done))
            labels = batch.rows.labels.values if batch.rows.labels else ()
            classes = min(len(self.processor.model.classes) + len(labels), MOST_CLASSES)
            for part in parts(batch, MOST_PROBABILITIES // max(classes, 1)):
                span, done = slice(done, done + len(part)), done + len(part)
                timing = times and Timing(times[0][span], times[1][span], caught_up=False)
                yield self.processor.process(part, join=self._join, timing=timing)
                yield from self._expire_the_rest()

    def _read_clock(self, count: int) -> tuple[Floats, Floats]:
        """The stamps of the records that are held, and the clock at each. No real time passes in a file."""
        stamps = np.concatenate(
            [np.full(len(b), np.nan) if b.rows.times is None else b.rows.times for b in self._held]
        )
        clock, learning_times = self._clock.read(stamps, now=0.0)
        self._clock = self._clock.after(stamps[:count], clock[:count], learning_times[:count], now=0.0)
        return stamps, clock

    def _expire_the_rest(self) -> Iterator[Outcome]:
        while self._join and self._join.is_overdue:
            yield self.processor.expire(self._join)


def parts(batch: Batch, size: int) -> Iterator[Batch]:
    """Runs of at most `size` records."""
    return (_part(batch, slice(start, start + size)) for start in range(0, len(batch), size))


def _part(batch: Batch, span: slice) -> Batch:
    indices = range(len(batch))[span]
    if len(indices) == len(batch):
        return batch
    records, chosen = batch.records, np.array(indices)
    if records is not None:
        headers = records.headers and {name: column[span] for name, column in records.headers.items()}
        records = Records(*(picked(column, chosen) for column in records[:-1]))._replace(headers=headers)
    return Batch(
        batch.rows.take(chosen),
        batch.positions[span],
        batch.kinds[span],
        {index - span.start: fault for index, fault in batch.faults.items() if index in indices},
        picked(batch.ids, chosen),
        {path: column[span] for path, column in batch.kept.items()},
        {} if span.start else batch.unused,
        records,
    )
