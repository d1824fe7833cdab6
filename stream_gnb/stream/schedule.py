"""The order in which a batch's events are predicted, and events that have waited are learned."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from stream_gnb.errors import Fault
from stream_gnb.formats.records import Reject
from stream_gnb.model import Coded, Feature, Ints, Label, Predictions, Rows, StreamingGNB
from stream_gnb.plan.batch import Batch
from stream_gnb.plan.values import canonical
from stream_gnb.stream import packing, unpacking
from stream_gnb.stream.outcome import Counts, Outcome, only
from stream_gnb.stream.waiting import EarlyLabel, WaitingEvent


class Lesson(msgspec.Struct, gc=False):
    """An event that has waited, and can now be learned."""

    event: WaitingEvent
    label: Label
    source: int | EarlyLabel | None  # The label's index in the batch, or the label, or None for the default.


@dataclass(slots=True)
class Schedule:
    batch: Batch
    # A record by its index, or a lesson by its own index plus the length of the batch.
    steps: list[int] = field(default_factory=list)
    lessons: list[Lesson] = field(default_factory=list)
    new_events: dict[int, WaitingEvent] = field(default_factory=dict)  # By index: those that began to wait.
    unlabelled: list[int] = field(default_factory=list)  # Records that are not learned with their own labels.
    rejects: list[Reject] = field(default_factory=list)  # Of records from earlier batches.
    counts: Counts = field(default_factory=Counts)

    def learn(self, event: WaitingEvent, label: Label, source: int | EarlyLabel | None) -> None:
        self.steps.append(len(self.batch.positions) + len(self.lessons))
        self.lessons.append(Lesson(event, label, source))

    def reject(self, label: EarlyLabel, fault: Fault) -> None:
        self.rejects.append(
            Reject(label.position, *fault, label.key, label.value, label.from_label_topic, label.headers)
        )

    def rows(self, model: StreamingGNB, is_dropped: Callable[[Feature], bool]) -> Rows:
        """A row for each step."""
        rows = replace(self.batch.rows, labels=self._own_labels())
        if self.lessons:
            events = [lesson.event for lesson in self.lessons]
            labels = unpacking.appended(rows.labels, len(rows), [lesson.label for lesson in self.lessons])
            rows = unpacking.with_events(rows, events, model.categorical, is_dropped)
            # The model may have been replaced while they waited, by one that spells its values otherwise.
            classes, values = model.vocabulary()
            rows.categories = {n: canonical(column, values[n], ()) for n, column in rows.categories.items()}
            rows.labels = canonical(labels, classes, ())
        steps = np.array(self.steps, np.int64)
        if self.lessons or len(steps) < len(rows):
            rows = rows.take(steps)
        rows.queried = steps < len(self.batch)
        return rows

    def outcome(
        self, rows: Rows, predictions: Predictions, refused: dict[int, Fault]
    ) -> tuple[Outcome, Ints]:
        """Given what the model made of `rows`. Also gives the indices of the records that were predicted."""
        batch, steps = self.batch, np.array(self.steps, np.int64)
        is_event, is_done = steps < len(batch), np.ones(len(steps), np.bool_)
        for row, fault in refused.items():
            is_done[row] = False
            self._refuse(self.steps[row], fault)

        if self.new_events:
            places = np.flatnonzero(is_event)[np.searchsorted(steps[is_event], list(self.new_events))]
            packing.keep_predictions(list(self.new_events.values()), predictions, places)

        published = np.flatnonzero(is_event & is_done)
        outcome = Outcome.of(batch, steps[published], predictions.take(published), self._own_labels())
        outcome.rejects[:0] = self.rejects
        outcome.counts += self.counts
        if len(learned := np.flatnonzero(~is_event & is_done)):
            assert rows.labels is not None
            events = [self.lessons[lesson].event for lesson in (steps[learned] - len(batch)).tolist()]
            labels = Coded(rows.labels.values, rows.labels.codes[learned])
            has_probabilities = np.array([bool(event.probabilities) for event in events])  # Not in format 1.
            outcome.score(unpacking.published(events, labels, predictions.classes), has_probabilities)
        return outcome, steps[published]

    def _own_labels(self) -> Coded:
        assert self.batch.rows.labels is not None
        if not self.unlabelled:
            return self.batch.rows.labels
        kept = np.ones(len(self.batch), np.bool_)
        kept[self.unlabelled] = False
        return only(self.batch.rows.labels, kept)

    def _refuse(self, step: int, fault: Fault) -> None:
        """All was screened before it waited, so this is a label that would be one class too many."""
        source = step if step < len(self.batch) else self.lessons[step - len(self.batch)].source
        if isinstance(source, EarlyLabel):
            self.reject(source, fault)
        elif source is not None:
            self.batch.faults[source] = fault
        else:
            self.counts.defaulted -= 1
            self.counts.expired += 1
