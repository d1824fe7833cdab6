"""Takes a batch of events through the label join, and lines up the rows to predict and to learn."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_gnb.errors import quoted
from stream_gnb.events.batch import Counts, Reject
from stream_gnb.events.decoder import Events
from stream_gnb.events.features import FeatureReader
from stream_gnb.events.join import LabelJoin, Waiting
from stream_gnb.events.values import label_of
from stream_gnb.model import Coded, Ints, Predictions, Refusal, Rows

_pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder().decode


class _Turn(NamedTuple):
    """A row for the model."""

    features: dict[str, Any]
    label: Any
    weight: float
    time: float
    cause: int | Waiting  # The record that answers for it: one of this batch, or one that waited.
    event: Waiting | None  # Set if the row's event waits, or did.
    queried: bool


class Lineup:
    """Rows are lined up in record order, so that batch size changes nothing."""

    def __init__(self, join: LabelJoin, events: Events) -> None:
        self.counts = Counts()
        self.rejects: list[Reject] = []
        self._join, self._events = join, events
        self._turns: list[_Turn] = []
        self._default = label_of(join.settings.default)
        rows, count = events.rows, len(events.ids)
        assert rows.labels is not None and rows.times is not None
        records = zip(
            _flat_features(rows),
            map([*rows.labels.values, None].__getitem__, rows.labels.codes.tolist()),
            [1.0] * count if rows.weights is None else rows.weights.tolist(),
            rows.times.tolist(),
            events.observed.tolist(),
            strict=True,
        )
        skipped = {*events.refused, *events.tombstones}
        for index, (features, label, weight, time, observed) in enumerate(records):
            if time > join.clock:
                for row in join.expire(time):
                    self._drop(row, expired=True)
            if index in skipped:
                continue
            if observed:
                self._take_event(index, features, label, weight, time)
            else:
                self._take_label(index, label, time)

    def rows(self, reader: FeatureReader) -> Rows:
        turns = self._turns
        rows = reader.read([turn.features for turn in turns]).rows
        rows.labels = Coded.of([turn.label for turn in turns])
        rows.weights = np.array([turn.weight for turn in turns], np.float64)
        rows.times = np.array([turn.time for turn in turns], np.float64)
        rows.queried = np.array([turn.queried for turn in turns], np.bool_)
        return rows

    def records_of(self, rows: Ints) -> Ints:
        """Which records these predicted rows came from."""
        return np.array([self._turns[row].cause for row in rows.tolist()], np.int64)

    def settle(self, rows: Rows, predictions: Predictions, refused: dict[int, Refusal]) -> None:
        """Keep the predictions of the events that now wait, and score those whose label came."""
        assert rows.labels is not None
        classes, labels = [*predictions.classes, None], rows.labels.values
        results = zip(self._turns, predictions.best.tolist(), rows.labels.codes.tolist(), strict=True)
        for row, (turn, best, label) in enumerate(results):
            if row in refused:
                self._refuse(turn.cause, refused[row])
            elif turn.event and turn.queried:
                turn.event.prediction = classes[best]
            elif turn.event and turn.event.prediction is not None and label >= 0:
                self.counts.scored += 1
                self.counts.correct += turn.event.prediction == labels[label]

    def _take_event(
        self, index: int, features: dict[str, Any], label: Any, weight: float, time: float
    ) -> None:
        id = self._events.ids[index]
        if label is not None or id is None:
            self._turns.append(_Turn(features, label, weight, time, index, None, True))
            return
        event = Waiting(
            _id_text(id), int(self._events.records.positions[index]), time, _pack(features), weight
        )
        self._turns.append(_Turn(features, None, weight, time, index, event, True))
        if early := self._join.match(event.id, with_label=True):
            self._learn(event, early.label, early)
        else:
            self._wait(event)

    def _take_label(self, index: int, label: Any, time: float) -> None:
        id = self._events.ids[index]
        if id is None:
            self._refuse(index, Refusal("id", "The label has no id by which to find its event. Check --id."))
        elif event := self._join.match(_id_text(id), with_label=False):
            self._learn(event, label, index)
        else:
            position, _, _, key, value, from_label_topic = self._events.records.reject(index, Refusal("", ""))
            self._wait(
                Waiting(_id_text(id), position, time, value or b"", 1.0, label, None, key, from_label_topic)
            )

    def _wait(self, row: Waiting) -> None:
        for evicted in self._join.add(row):
            self.counts.evicted += 1
            self._drop(evicted, expired=False)

    def _learn(self, event: Waiting, label: Any, cause: int | Waiting) -> None:
        self._turns.append(_Turn(_unpack(event.data), label, event.weight, event.time, cause, event, False))

    def _drop(self, row: Waiting, expired: bool) -> None:
        if row.label is not None:
            self.counts.orphans += 1
            until = "within the label wait" if expired else "before the cap on waiting rows was reached"
            reason = (
                f"No event with the id {quoted(row.id)} came for this label {until}. "
                "It is repeated or too late, or is not keyed like its event."
            )
            self._refuse(row, Refusal("orphan", reason))
        elif expired and self._default is not None:
            self.counts.defaulted += 1
            self._learn(row, self._default, row)
        elif expired:
            self.counts.expired += 1

    def _refuse(self, cause: int | Waiting, refusal: Refusal) -> None:
        if isinstance(cause, int):
            self._events.refused[cause] = refusal
        else:
            value = None if cause.label is None else cause.data
            self.rejects.append(Reject(cause.position, *refusal, cause.key, value, cause.from_label_topic))


def _id_text(id: Any) -> str:
    return id if type(id) is str else str(label_of(id))


def _flat_features(rows: Rows) -> Iterator[dict[str, Any]]:
    """Each row's features by name: only what the model uses is stored."""
    assert rows.starts is not None and rows.columns is not None
    names, values = list(map(rows.names.__getitem__, rows.columns.tolist())), rows.values.tolist()
    categories = [(name, column.values, column.codes.tolist()) for name, column in rows.categories.items()]
    starts = rows.starts.tolist()
    for row in range(len(rows)):
        start, stop = starts[row], starts[row + 1]
        features: dict[Any, Any] = (
            dict(zip(names[start:stop], values[start:stop], strict=True)) if stop > start else {}
        )
        for name, known, codes in categories:
            if codes[row] >= 0:
                features[name] = known[codes[row]]
        yield features
