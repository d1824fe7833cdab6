"""The path of every batch, from a file or a topic: screen, join, predict and learn, score."""

import logging
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from stream_gnb.errors import Fault, InvalidSetting, listed, quoted
from stream_gnb.formats.kinds import Kind
from stream_gnb.model import Bools, Coded, Feature, Label, Predictions, Rows, StreamingGNB, Threshold
from stream_gnb.plan import Fields, Plan
from stream_gnb.plan.batch import Batch
from stream_gnb.plan.mapping import MISSING_WORDS
from stream_gnb.plan.values import canonical
from stream_gnb.stream.clock import Timing
from stream_gnb.stream.delay import Delay
from stream_gnb.stream.feature_watch import FeatureWatch
from stream_gnb.stream.join import LabelJoin
from stream_gnb.stream.matching import Matcher
from stream_gnb.stream.outcome import Outcome, only
from stream_gnb.stream.schedule import Schedule
from stream_gnb.stream.shards import process_with_shard

log = logging.getLogger(__name__)

MOST_REASONS = 100

_NOTHING_WAITS = Fault(
    "label-only",
    "The record has a label and no features, but no event waits for one. Set `label_wait_seconds`.",
)
_LABEL_IS_MISSING = Fault("label", "The record has no features, and its label is missing. Fix the label.")


class Processor:
    """Predicts each event, and learns it when it has its label. Batch size changes no answer.

    With `check_names` set, it raises `InvalidObservation` until it has met a feature that the model knows.
    Each warning is logged once by all the processors that share a set of `warnings`.
    """

    def __init__(
        self,
        model: StreamingGNB,
        plan: Plan | None = None,
        *,
        learn: bool = True,
        reasons: int = 0,
        threshold: Threshold | None = None,
        warnings: set[str] | None = None,
    ) -> None:
        self.model = model
        self.check_names = False
        self._learn, self._threshold = learn, threshold
        self._fields = Fields(plan) if plan else None
        self._reasons = min(reasons, MOST_REASONS)
        self._missing = frozenset(plan.missing if plan else MISSING_WORDS)
        self._has_times = True  # As a topic's records do.
        self._warnings = set() if warnings is None else warnings

    def process(
        self,
        batch: Batch,
        *,
        join: LabelJoin | Delay | None = None,
        shard: StreamingGNB | None = None,
        timing: Timing | None = None,
        watch: FeatureWatch | None = None,
    ) -> Outcome:
        """`shard` learns all that the model does, and `watch` sees the events.

        With a `LabelJoin`, an event that has no label waits for one, by the clock of `timing`.
        """
        # 1. Spell labels and categories as the model does, and set aside what cannot be used.
        self._has_times = batch.rows.times is not None
        default = join.default if isinstance(join, LabelJoin) else None
        batch = self._canonical(batch, default)
        if self.check_names:
            self.check_names = not self.model.check_names(batch.rows)
        if not isinstance(join, LabelJoin):
            self._set_late_labels_aside(batch)

        # 2. Put the rows in order: the batch's events and, between them, those whose labels have come.
        schedule = None if join is None else self._schedule(batch, join, timing)
        rows = _events_of(batch) if schedule is None else schedule.rows(self.model, self._is_dropped)

        # 3. Predict and learn, row by row.
        taught = rows if self._learn else replace(rows, labels=None)
        predictions, refused = process_with_shard(
            self.model, shard, taught, {}, reasons=self._reasons, threshold=self._threshold
        )
        if default is not None and self._learn:
            self._withhold_until_known(default, predictions)

        # 4. Give each record its prediction or its reject, and score those whose labels are known.
        if schedule is None:
            is_event = _is_event(batch)
            batch.faults |= {index: fault for index, fault in refused.items() if is_event[index]}
            predicted = np.flatnonzero(_is_event(batch))
            outcome = Outcome.of(batch, predicted, predictions.take(predicted), rows.labels)
        else:
            outcome, predicted = schedule.outcome(rows, predictions, refused)
        outcome.counts.learned = _count_learned(taught, refused)
        if watch:
            watch.observe(batch.rows, predicted, batch.unused)
        return outcome

    def expire(self, join: LabelJoin | Delay, *, shard: StreamingGNB | None = None) -> Outcome:
        """End waits that are over, with no new records. A mass expiry takes a call for each piece."""
        rows = Rows([], np.empty((0, 0)), times=np.empty(0) if self._has_times else None)
        batch = Batch(rows, np.empty(0, np.int64), np.empty(0, np.int8))
        return self.process(batch, join=join, shard=shard, timing=Timing(np.empty(0), np.empty(0), True))

    def _canonical(self, batch: Batch, default: Label | None) -> Batch:
        """A copy, which may be changed."""
        rows, (classes, values) = batch.rows, self.model.vocabulary()
        categories = {n: canonical(column, values[n], self._missing) for n, column in rows.categories.items()}
        # The default class is a class, even if it is called "None".
        labels = rows.labels and canonical(rows.labels, classes, self._missing - {default})
        # Of an update only the label is read.
        faults = {i: f for i, f in batch.faults.items() if batch.kinds[i] != Kind.UPDATE or f.kind != "value"}
        return replace(batch, rows=replace(rows, categories=categories, labels=labels), faults=faults)

    def _set_late_labels_aside(self, batch: Batch) -> None:
        for index in np.flatnonzero(batch.kinds == Kind.LABEL).tolist():
            batch.faults.setdefault(index, _NOTHING_WAITS)
        updates, labels = batch.kinds == Kind.UPDATE, batch.rows.labels
        batch.kinds = np.where(updates, np.int8(Kind.SKIPPED), batch.kinds)
        if labels and (labels.codes[updates] >= 0).any():
            self._warn_once(
                "Updates of rows are skipped. To learn the labels in them, set `label_wait_seconds`."
            )

    def _schedule(self, batch: Batch, join: LabelJoin | Delay, timing: Timing | None) -> Schedule:
        # A record that is wrong must be refused before it waits, while its bytes are at hand.
        labels = batch.rows.labels = batch.rows.labels or Coded([], np.full(len(batch), -1))
        for index in np.flatnonzero((batch.kinds == Kind.LABEL) & (labels.codes < 0)).tolist():
            batch.faults.setdefault(index, _LABEL_IS_MISSING)
        is_event = _is_event(batch)
        for index, fault in self.model.refusals(batch.rows, as_if_labelled=True).items():
            if is_event[index] or (batch.kinds[index] in (Kind.LABEL, Kind.UPDATE) and fault.kind == "label"):
                batch.faults.setdefault(index, fault)

        events = np.flatnonzero(_is_event(batch))
        if isinstance(join, Delay):
            return join.schedule(batch, events, self.model.classes)
        assert timing is not None
        self._check_default(join.default)
        matcher = Matcher(join, batch, timing)
        schedule = matcher.schedule(events, self.model.classes)
        if matcher.has_event_without_id:
            self._warn_once(
                "An event with no id cannot wait for its label. Check `id`, or set `id_from_key`."
            )
        return schedule

    def _check_default(self, default: Label | None) -> None:
        if (
            default is not None
            and (priors := self.model.priors)
            and _spelt_as_in(priors, default) not in priors
        ):
            raise InvalidSetting(
                f"`label_default` is {quoted(default)}, which is not among the priors' {listed(priors)}. "
                "Give it a prior."
            )

    def _withhold_until_known(self, default: Label, predictions: Predictions) -> None:
        """In the first wait only the other classes are learned, so every event would get one of those."""
        known_from = dict(zip(predictions.classes, predictions.known_from.tolist(), strict=True))
        if first := known_from.get(_spelt_as_in(known_from, default), len(predictions)):
            if (predictions.best[:first] >= 0).any():
                self._warn_once(
                    f"Predictions are null until the first wait is over and the class {quoted(default)} has "
                    "been learned. Start from a trained model to have them at once."
                )
            predictions.best[:first], predictions.probabilities[:first] = -1, 0
            predictions.known_from = np.maximum(predictions.known_from, first)
            if predictions.reasons:
                predictions.reasons.places[:first] = -1

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            log.warning("%s", message)

    def _is_dropped(self, name: Feature) -> bool:
        return self._fields is not None and self._fields.drops(name)


def _spelt_as_in(classes: Collection[Label], label: Label) -> Label:
    spelt: Label = canonical(Coded.of([label]), classes, ()).values[0]
    return spelt


def _is_event(batch: Batch) -> Bools:
    """The records that are due a prediction."""
    is_event: Bools = (batch.kinds == Kind.EVENT) | (batch.kinds == Kind.INSERT)
    is_event[list(batch.faults)] = False
    return is_event


def _events_of(batch: Batch) -> Rows:
    """The batch's rows, of which only the events are to be predicted and learned."""
    rows, is_event = batch.rows, _is_event(batch)
    if is_event.all():
        return rows
    return replace(rows, queried=is_event, labels=rows.labels and only(rows.labels, is_event))


def _count_learned(rows: Rows, refused: dict[int, Fault]) -> int:
    if rows.labels is None:
        return 0
    learned = rows.labels.codes >= 0
    if rows.weights is not None:
        learned &= rows.weights > 0
    learned[list(refused)] = False
    return int(np.count_nonzero(learned))
