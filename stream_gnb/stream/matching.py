"""Takes a batch through a label join: which records to predict, and what to learn between them.

- An id waits once. An event or a label that comes again while it waits is not learned again.
- A wait begins at the record's stamp, or at the clock if that is later, and ends by the clock.
  So a wrong stamp can lengthen its own record's wait, and shorten nobody's.
- All happens in the order of the records, so the size of a batch changes nothing.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_gnb.errors import Fault, quoted
from stream_gnb.formats.kinds import Kind
from stream_gnb.model import Ints, Label
from stream_gnb.plan.batch import Batch
from stream_gnb.plan.values import id_text, label_of
from stream_gnb.stream import packing
from stream_gnb.stream.clock import Timing
from stream_gnb.stream.join import LabelJoin
from stream_gnb.stream.schedule import Schedule
from stream_gnb.stream.waiting import EarlyLabel, Finished, Row, WaitingEvent, bytes_of

# A batch ends the waits of one row for each of its records, and of this much more. The rest stay overdue.
MOST_EXPIRED_BYTES = 8_000_000

_EVENT, _LABEL, _INSERT, _UPDATE = map(int, (Kind.EVENT, Kind.LABEL, Kind.INSERT, Kind.UPDATE))
_NO_ID = Fault("id", "The label has no id or key to find its event by. Check `id` and `label_id`.")
_NO_ROW_ID = Fault(
    "id", "The row has no id or key for its updates to find it by. Set `id` to its primary key."
)
_MISSED = "It is repeated or too late, or is not keyed like its event."
_PLACEHOLDER = (
    "Most events bring a label, so they are learned at once and do not wait. "
    "If that is only a placeholder, such as false, have their producer leave it out."
)
_NO_LABEL = "It has an event's id, but neither a label nor any numbers."


class Matcher:
    """It lives for one batch, whose labels are canonical and whose faults are all known."""

    def __init__(self, join: LabelJoin, batch: Batch, timing: Timing) -> None:
        self._join, self._rows, self._check = join, join.rows, join.check
        self._batch, self._timing, self._schedule = batch, timing, Schedule(batch)
        self._wait = join.settings.wait_seconds or math.inf
        self._most_rows = join.settings.max_waiting
        self._most_bytes = join.settings.max_waiting_megabytes * 2**20
        self._first_deadline = -math.inf  # No wait ends before the clock has passed this.
        self._rows_to_expire, self._bytes_to_expire = len(batch), MOST_EXPIRED_BYTES
        self._packed: dict[int, WaitingEvent] = {}  # By index: the events that have an id and no label.
        self.has_event_without_id = False  # And with no label, so it can never be learned.

    def schedule(self, events: Ints, classes: Sequence[Label]) -> Schedule:
        """`events` are the indices of the batch's events, and `classes` are the model's."""
        join, batch, check, timing = self._join, self._batch, self._check, self._timing
        ids: list[Any] = [None] * len(batch) if batch.ids is None else list(map(id_text, batch.ids))
        sinces, labels = np.fmax(timing.stamps, timing.clock), self._labels()
        may_wait = [index for index in events.tolist() if labels[index] is None and ids[index] is not None]
        self._packed = packing.pack(batch.rows, may_wait, ids, sinces, classes)
        kinds = batch.kinds.copy()
        kinds[list(batch.faults)] = Kind.SKIPPED

        records = zip(kinds.tolist(), ids, labels, sinces.tolist(), timing.clock.tolist(), strict=True)
        for index, (kind, id, label, since, clock) in enumerate(records):
            join.clock, is_event = clock, kind in (_EVENT, _INSERT)
            # Only an event can pass the check, so that no wait ends in the midst of a bulk of labels.
            if (check.has_passed or (is_event and check.passes())) and clock > self._first_deadline:
                self._expire()
            if is_event:
                self._take_event(index, id, label, since, kind == _INSERT)
            elif kind == _LABEL and id not in self._rows.by_id:
                self._take_early_label(index, id, label, since)
            elif kind in (_LABEL, _UPDATE):
                self._take_label(index, id, label, since)
            elif not check.has_passed and index in batch.faults:
                self._note_fault(index, id)
        may_be_in_a_late_bulk = timing.is_growing and check.overdue and _LABEL in kinds[-1:]
        if check.has_passed or (timing.caught_up and not may_be_in_a_late_bulk):
            self._expire()
        self._rows.tidy()
        return self._schedule

    def _labels(self) -> list[Any]:
        """In a table, the default class is only what a row holds until its label comes."""
        assert self._batch.rows.labels is not None
        labels, kinds, default = self._batch.rows.labels.tolist(), self._batch.kinds, self._join.default
        if default is not None:
            for index in np.flatnonzero((kinds == _INSERT) | (kinds == _UPDATE)).tolist():
                if label_of(labels[index]) == default:
                    labels[index] = None
                    self._schedule.unlabelled.append(index)
        return labels

    def _take_event(
        self, index: int, id: str | None, label: Label | None, since: float, is_insert: bool
    ) -> None:
        if id is None and is_insert and self._join.default is not None:
            self._batch.faults[index] = _NO_ROW_ID  # Or it would be the default class for good.
            return
        known = self._rows.by_id.get(id) if id is not None else None
        if known is not None and type(known) is not EarlyLabel:
            self._take_repeat(index, known, label, since, is_insert)
            return
        self._schedule.steps.append(index)
        if id is None or label is not None:
            self._check.labelled_events += label is not None
            self.has_event_without_id |= label is None
            if known is not None:
                self._rows.remove(known)
                self._schedule.counts.skipped += 1
            if id is not None and is_insert:
                self._add(Finished(id, since, 0, 0))
            return
        event = self._schedule.new_events[index] = self._packed[index]
        event.is_insert = is_insert
        if not self._check.has_passed:
            self._check.note_event(id, *self._join.place)
        if known is None:
            self._add(event)
        else:
            self._rows.remove(known)
            self._learn(event, known.label, known, since)

    def _take_repeat(
        self, index: int, known: Row, label: Label | None, since: float, is_insert: bool
    ) -> None:
        """Each record of a topic gets a prediction, but each row of a table only one."""
        if not is_insert:
            self._schedule.steps.append(index)
            self._schedule.unlabelled.append(index)
        if label is not None and type(known) is WaitingEvent:
            self._take_label(index, known.id, label, since)
            return
        self._schedule.counts.skipped += 1
        if not self._check.has_passed and type(known) is WaitingEvent and index in self._packed:
            has_numbers = [not np.isnan(np.frombuffer(e.values)).all() for e in (known, self._packed[index])]
            if has_numbers == [True, False]:
                self._check.note_unreadable(_NO_LABEL)

    def _take_early_label(self, index: int, id: str | None, label: Label, since: float) -> None:
        if id is None:
            self._batch.faults[index] = _NO_ID
            self._check.note_unreadable(_NO_ID.reason)
        else:
            if not self._check.has_passed:
                self._check.note_miss(id, *self._join.place)
            position, _, _, key, value, from_label_topic, headers = self._batch.reject(index, _NO_ID)
            size = len(key or b"") + len(value or b"") + sum(200 + len(h) for h in (headers or {}).values())
            self._add(EarlyLabel(id, since, size, 0, label, position, key, value, from_label_topic, headers))

    def _take_label(self, index: int, id: str | None, label: Label | None, since: float) -> None:
        event = self._rows.by_id.get(id) if id is not None else None
        if label is not None and type(event) is WaitingEvent:
            self._rows.remove(event)
            self._learn(event, label, index, since)
        elif label is not None and id is None:
            self._batch.faults[index] = _NO_ID
        else:
            self._schedule.counts.skipped += 1

    def _note_fault(self, index: int, id: str | None) -> None:
        """A record that was meant to be a label counts against the mapping."""
        fault = self._batch.faults[index]
        if self._batch.reject(index, fault).from_label_topic or (id is not None and id in self._rows.by_id):
            self._check.note_unreadable(fault.reason)

    def _learn(self, event: WaitingEvent, label: Label, source: int | EarlyLabel, since: float) -> None:
        self._schedule.learn(event, label, source)
        if not self._check.has_passed:
            self._check.note_match(in_time=since <= event.since + self._wait)
        if event.is_insert:
            self._add(Finished(event.id, since, 0, 0))

    def _add(self, row: Row) -> None:
        rows, journal = self._rows, self._join.journal
        row.number = journal.next_number
        journal.next_number += 1
        rows.add(row)
        if row.since + self._wait < self._first_deadline:
            self._first_deadline = row.since + self._wait
        while (rows.count > self._most_rows or rows.bytes > self._most_bytes) and (oldest := rows.oldest()):
            self._end_wait(oldest, is_due=oldest.since + self._wait < self._join.clock)

    def _expire(self) -> None:
        join = self._join
        while (row := self._rows.oldest()) and row.since + self._wait < join.clock:
            if self._rows_to_expire:
                self._rows_to_expire -= 1
            elif self._bytes_to_expire > 0:
                self._bytes_to_expire -= bytes_of(row)
            else:
                join.is_overdue, self._first_deadline = True, math.inf
                return
            self._end_wait(row, is_due=True)
        join.is_overdue, self._first_deadline = False, row.since + self._wait if row else math.inf

    def _end_wait(self, row: Row, is_due: bool) -> None:
        """Unless it is due, a cap has pushed it out."""
        self._rows.remove(row)
        if type(row) is Finished:
            return
        self._schedule.counts.evicted += not is_due
        if type(row) is EarlyLabel:
            self._schedule.counts.orphans += 1
            until = "within the label wait" if is_due else "before the cap on waiting rows was reached"
            cause = _PLACEHOLDER if self._check.do_most_events_bring_labels else _MISSED
            reason = f"No event with the id {quoted(row.id)} came for this label {until}. {cause}"
            self._schedule.reject(row, Fault("orphan", reason))
        elif is_due and self._join.default is None:
            self._schedule.counts.expired += 1
        elif is_due and type(row) is WaitingEvent:
            if not self._check.has_passed:
                self._check.check_before_default(more_to_read=not self._timing.caught_up)
            self._schedule.counts.defaulted += 1
            self._schedule.learn(row, self._join.default, None)
