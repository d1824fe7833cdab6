"""The path of every event, from a file or a topic: decode, join, predict, learn."""

from dataclasses import replace

import numpy as np

from stream_gnb.errors import Fault
from stream_gnb.events.batch import Batch, Counts, Outcome, Records, picked
from stream_gnb.events.decoder import Decoder, Events
from stream_gnb.events.join import LabelJoin
from stream_gnb.events.lineup import Lineup
from stream_gnb.events.mapping import EventMapping
from stream_gnb.events.values import canonical
from stream_gnb.model import Coded, Ints, Predictions, Rows, StreamingGNB

MOST_REASONS = 100


class Processor:
    """Predicts each row, then learns it if it has a label. Batch size changes no answer.

    With `check_names` set, it raises `InvalidObservation` until it has met a feature that the model knows.
    """

    def __init__(
        self,
        model: StreamingGNB,
        mapping: EventMapping | None = None,
        *,
        learn: bool = True,
        reasons: int = 0,
    ) -> None:
        mapping = mapping or EventMapping()
        self.model = model
        self.check_names = False
        self._learn, self._reasons = learn, min(reasons, MOST_REASONS)
        self._missing = frozenset(mapping.missing)
        self._decoder = Decoder(mapping, model.categorical)

    def process(self, batch: Batch) -> Outcome:
        rows = self._canonical(batch.rows)
        predictions, refused, predicted, counts = self._run(rows, {}, None)
        counts.accepted = len(rows) - len(refused)
        ids, rejects = picked(batch.ids, predicted), batch.rejects_with(refused)
        predictions, keys = predictions.take(predicted), [None] * len(predicted)
        return Outcome(
            predictions,
            ids,
            batch.positions[predicted],
            keys,
            rejects,
            counts,
        )

    def process_records(
        self, records: Records, *, join: LabelJoin | None = None, shard: StreamingGNB | None = None
    ) -> Outcome:
        """`shard` learns all that the model does. With `join`, unlabelled events wait for their labels."""
        events = self._decoder.decode(records)
        events.rows = self._canonical(events.rows)
        if join is None:
            events.refuse_lone_labels()
            skipped = events.refused | dict.fromkeys(events.tombstones, Fault("", ""))
            predictions, refused, predicted, counts = self._run(events.rows, skipped, shard)
            events.refused |= {index: refused[index] for index in refused.keys() - skipped}
            sources, rejects = predicted, []
        else:
            lineup = self._line_up(events, join)
            rows = self._canonical(lineup.rows())
            predictions, refused, predicted, counts = self._run(rows, {}, shard)
            lineup.settle(rows, predictions, refused)
            sources, rejects, counts = lineup.records_of(predicted), lineup.rejects, counts + lineup.counts
        rejects += [records.reject(index, events.refused[index]) for index in sorted(events.refused)]
        counts.tombstones = len(events.tombstones)
        counts.accepted = len(records.values) - len(events.refused) - counts.tombstones
        ids, keys = picked(events.ids, sources), picked(records.keys, sources) or [None] * len(sources)
        predictions, positions = predictions.take(predicted), np.asarray(records.positions, np.int64)[sources]
        return Outcome(predictions, ids, positions, keys, rejects, counts)

    def screen(self, batch: Batch) -> Batch:
        """The batch as the model would take it: labels canonical, and wrong rows among the rejects."""
        rows = self._canonical(batch.rows)
        return replace(batch, rows=rows).without(self.model.refusals(rows))

    def _line_up(self, events: Events, join: LabelJoin) -> Lineup:
        assert events.rows.labels is not None
        # A row that is wrong must be refused now, not after it has waited.
        wrong = self.model.refusals(events.rows, as_if_labelled=True)
        for index in np.flatnonzero(~events.observed & (events.rows.labels.codes < 0)).tolist():
            wrong[index] = Fault(
                "label", "The record has no features, and its label is missing. Fix the label."
            )
        events.refused = {
            i: refusal for i, refusal in wrong.items() if events.records.values[i]
        } | events.refused
        return Lineup(join, events)

    def _canonical(self, rows: Rows) -> Rows:
        classes, values = self.model.vocabulary()
        categories = {
            name: canonical(column, values[name], self._missing) for name, column in rows.categories.items()
        }
        return replace(
            rows, categories=categories, labels=rows.labels and canonical(rows.labels, classes, self._missing)
        )

    def _run(
        self, rows: Rows, skipped: dict[int, Fault], shard: StreamingGNB | None
    ) -> tuple[Predictions, dict[int, Fault], Ints, Counts]:
        """Gives a prediction per row, the refused rows, the predicted ones, and counts."""
        if self.check_names:
            self.check_names = not self.model.check_names(rows)
        predictions, refused = self.model.process_rows(
            rows if self._learn else replace(rows, labels=None),
            skipped,
            reasons=self._reasons,
            shard=shard,
        )
        accepted = np.ones(len(rows), np.bool_)
        accepted[list(refused)] = False
        predicted = np.flatnonzero(accepted if rows.queried is None else accepted & rows.queried)
        counts = Counts(predicted=len(predicted))
        if rows.labels is not None:
            labelled = accepted & (rows.labels.codes >= 0)
            learned = labelled if rows.weights is None else labelled & (rows.weights > 0)
            counts.learned = int(np.count_nonzero(learned)) if self._learn else 0
            counts.scored = int(np.count_nonzero(scored := labelled & (predictions.best >= 0)))
            counts.correct = int(
                np.count_nonzero(scored & (_indices(rows.labels, predictions) == predictions.best))
            )
        return predictions, refused, predicted, counts


def _indices(labels: Coded, predictions: Predictions) -> Ints:
    index = {label: place for place, label in enumerate(predictions.classes)}
    return labels.through([index.get(label, -1) for label in labels.values])
