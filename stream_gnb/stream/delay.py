"""For a backtest: each row's own label, held back as if it came late."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from stream_gnb.model import Ints, Label
from stream_gnb.plan.batch import Batch
from stream_gnb.stream import packing
from stream_gnb.stream.schedule import Schedule
from stream_gnb.stream.waiting import EarlyLabel, WaitingEvent

_MOST_AT_THE_END = 10_000  # Rows that are learned in one piece.


class Delay:
    """It takes the place of a `LabelJoin`. A row is learned once `rows` more have been predicted."""

    def __init__(self, rows: int) -> None:
        self._rows = rows
        self._predicted = 0
        self._has_ended = False
        self._held: deque[tuple[int, WaitingEvent, EarlyLabel]] = deque()  # Each with when it is due.

    @property
    def is_overdue(self) -> bool:
        return self._has_ended and bool(self._held)

    def end(self) -> None:
        """No more rows will come, so all that are held are due."""
        self._has_ended = True

    def schedule(self, batch: Batch, events: Ints, classes: Sequence[Label]) -> Schedule:
        assert batch.rows.labels is not None
        labelled = events[batch.rows.labels.codes[events] >= 0].tolist()
        packed = packing.pack(batch.rows, labelled, [""] * len(batch), np.zeros(len(batch)), classes)
        schedule = Schedule(batch, new_events=packed, unlabelled=labelled)
        labels, positions, held = batch.rows.labels.tolist(), batch.positions.tolist(), self._held
        for index in events.tolist():
            schedule.steps.append(index)
            self._predicted += 1
            if event := schedule.new_events.get(index):
                label = EarlyLabel("", 0.0, 0, 0, labels[index], positions[index])
                held.append((self._predicted + self._rows, event, label))
            if held and held[0][0] <= self._predicted:
                self._release(schedule)
        while self.is_overdue and len(schedule.lessons) < _MOST_AT_THE_END:
            self._release(schedule)
        return schedule

    def _release(self, schedule: Schedule) -> None:
        _, event, label = self._held.popleft()
        schedule.learn(event, label.label, label)
