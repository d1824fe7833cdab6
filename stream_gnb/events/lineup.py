"""Takes a batch of events through the label join, and lines up the rows to predict and to learn."""

from typing import Any

import numpy as np

from stream_gnb.errors import Fault, quoted
from stream_gnb.events import stored_rows
from stream_gnb.events.batch import Counts, Reject
from stream_gnb.events.decoder import Events, key_text
from stream_gnb.events.join import LabelJoin, Waiting
from stream_gnb.events.values import id_text, label_of
from stream_gnb.model import Coded, Ints, Predictions, Rows


class Lineup:
    """Rows are lined up in record order, so that batch size changes nothing.

    A row is named by its record's index or, counting on from the last record, by its place among the lessons.
    """

    def __init__(self, join: LabelJoin, events: Events) -> None:
        self.counts = Counts()
        self.rejects: list[Reject] = []
        self._join, self._events, self._count = join, events, len(events.ids)
        self._default = label_of(join.settings.default)
        self._order: list[int] = []
        self._unlabelled: dict[int, Waiting] = {}  # This batch's events that need their predictions kept.
        # An event that waited, its label, and the record that answers for it.
        self._lessons: list[tuple[Waiting, Any, int | Waiting]] = []
        rows = events.rows
        assert rows.labels is not None and rows.times is not None
        self._labels = rows.labels.tolist()
        self._weights = np.ones(self._count) if rows.weights is None else rows.weights
        self._times = rows.times
        self._walk()

    def rows(self) -> Rows:
        events, labels = [lesson[0] for lesson in self._lessons], [lesson[1] for lesson in self._lessons]
        rows = stored_rows.extended(self._events.rows, events)
        rows.labels = Coded.of(self._labels + labels)
        rows.weights = np.concatenate([self._weights, [event.weight for event in events]])
        rows.times = np.concatenate([self._times, [event.time for event in events]])
        rows.queried = np.arange(len(rows)) < self._count
        return rows.take(np.array(self._order, np.int64))

    def records_of(self, rows: Ints) -> Ints:
        """Which records these predicted rows came from."""
        return np.array(self._order, np.int64)[rows]

    def settle(self, rows: Rows, predictions: Predictions, refused: dict[int, Fault]) -> None:
        """Keep the predictions of the events that now wait, and score those whose label came."""
        assert rows.labels is not None
        predicted = dict(zip(self._order, Coded(predictions.classes, predictions.best).tolist(), strict=True))
        for index, event in self._unlabelled.items():
            event.prediction = predicted[index]
        for row, refusal in refused.items():
            name = self._order[row]
            self._refuse(name if name < self._count else self._lessons[name - self._count][2], refusal)
        lesson_rows, labels = (
            np.flatnonzero(np.array(self._order) >= self._count).tolist(),
            rows.labels.tolist(),
        )
        results = [
            event.prediction == labels[row]
            for (event, _, _), row in zip(self._lessons, lesson_rows, strict=True)
            if event.prediction is not None and row not in refused
        ]
        self.counts.scored, self.counts.correct = len(results), sum(results)

    def _walk(self) -> None:
        join, events = self._join, self._events
        skipped = {*events.refused, *events.tombstones}
        records = zip(
            map(id_text, events.ids),
            np.asarray(events.records.positions).tolist(),
            self._times.tolist(),
            self._weights.tolist(),
            self._labels,
            events.observed.tolist(),
            stored_rows.packed(events.rows),
            strict=True,
        )
        for index, (id, position, time, weight, label, observed, (data, names, categories)) in enumerate(
            records
        ):
            if time > join.clock:
                join.clock = time
                if time > join.earliest_deadline:
                    for row in join.expire():
                        self._drop(row, expired=True)
            if index in skipped:
                continue
            if not observed:
                self._take_label(index, id, label, time)
                continue
            self._order.append(index)
            if label is None and id is not None:
                event = self._unlabelled[index] = Waiting(id, position, time, data, names, categories, weight)
                if early := join.match(id, with_label=True):
                    self._learn(event, early.label, early)
                else:
                    self._wait(event)

    def _take_label(self, index: int, id: str | None, label: Any, time: float) -> None:
        records = self._events.records
        if (
            id is None and records.keys is not None
        ):  # Another system's labels may not have the id at the same path.
            id = key_text(records.keys[index])
        if id is None:
            self._refuse(index, Fault("id", "The label has no id or key to find its event by. Check --id."))
        elif event := self._join.match(id, with_label=False):
            self._learn(event, label, index)
        else:
            position, _, _, key, value, from_label_topic, _ = records.reject(index, Fault("", ""))
            self._wait(
                Waiting(
                    id, position, time, value or b"", label=label, key=key, from_label_topic=from_label_topic
                )
            )

    def _wait(self, row: Waiting) -> None:
        for evicted in self._join.add(row):
            self.counts.evicted += 1
            self._drop(evicted, expired=False)

    def _learn(self, event: Waiting, label: Any, cause: int | Waiting) -> None:
        self._order.append(self._count + len(self._lessons))
        self._lessons.append((event, label, cause))

    def _drop(self, row: Waiting, expired: bool) -> None:
        if row.label is not None:
            self.counts.orphans += 1
            until = "within the label wait" if expired else "before the cap on waiting rows was reached"
            reason = (
                f"No event with the id {quoted(row.id)} came for this label {until}. "
                "It is repeated or too late, or is not keyed like its event."
            )
            self._refuse(row, Fault("orphan", reason))
        elif expired and self._default is not None:
            self.counts.defaulted += 1
            self._learn(row, self._default, row)
        elif expired:
            self.counts.expired += 1

    def _refuse(self, cause: int | Waiting, refusal: Fault) -> None:
        if isinstance(cause, int):
            self._events.refused[cause] = refusal
        else:
            value = None if cause.label is None else cause.data
            self.rejects.append(Reject(cause.position, *refusal, cause.key, value, cause.from_label_topic))
