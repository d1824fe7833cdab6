"""Test-then-train: every model gets the same rows and labels, and is scored on the same ones."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from operator import methodcaller

import msgspec

from stream_gnb.errors import StreamGNBError
from stream_gnb.evaluation.contenders import BASELINES, OURS, RIVERS, contender
from stream_gnb.evaluation.significance import Difference, difference
from stream_gnb.evaluation.thresholds import ThresholdRow, threshold_rows
from stream_gnb.evaluation.timeline import Timeline
from stream_gnb.evaluation.wording import class_named, is_rare
from stream_gnb.formats.records import Reject
from stream_gnb.model import Feature, Label, Threshold
from stream_gnb.plan import Plan
from stream_gnb.plan.batch import Batch
from stream_gnb.stream import Counts, LateLabels, MappingCheck, Outcome, Processor, Replay
from stream_gnb.stream.replay import parts
from stream_gnb.stream.scorecard import Quality, Scorecard

USUAL = (*OURS, "river", *BASELINES)
WITH_PEERS = (*OURS, *RIVERS, *BASELINES)
PART_ROWS = 2_000  # River's models take dicts, which are large, and are slow enough to need a progress bar.


class Score(Quality, frozen=True):
    name: str
    rows_per_second: float
    # Against the best of River's models. None for that one, and where a test would mean nothing.
    against_river: Difference | None


class Comparison:
    """`names` are those of `contenders`. The first model's rejects and counts stand for all."""

    def __init__(
        self,
        source: str,
        names: Sequence[str] = USUAL,
        *,
        plan: Plan | None = None,
        categorical: Collection[Feature] = (),
        delay: int = 0,
        late_labels: LateLabels | None = None,
        positive: Label | None = None,
        threshold: Threshold | None = None,
    ) -> None:
        self.source, self.categorical, self.threshold = source, categorical, threshold
        self.delay, self.late_labels = delay, late_labels or LateLabels()
        self.counts, self.rows_rejected = Counts(), 0
        self.timelines = {name: Timeline() for name in names}
        self._asked = threshold.label if threshold and positive is None else positive
        self._models = {name: contender(name, categorical) for name in names}
        warnings: set[str] = set()
        self._replays = {
            name: Replay(Processor(model, plan, threshold=threshold, warnings=warnings), late_labels, delay)
            for name, model in self._models.items()
        }
        self._first = names[0]
        self._mapping_check = MappingCheck(place="line")

    def run(self, batches: Iterable[Batch]) -> Iterator[list[Reject]]:
        """Work through the stream. Every few thousand rows, yield those that were rejected."""
        for model in self._models.values():
            model.warm_up(predict_many=False)
        for batch in batches:
            # River's models take no weights.
            for part in parts(replace(batch, rows=replace(batch.rows, weights=None)), PART_ROWS):
                yield self._play(methodcaller("process", part))
        yield self._play(Replay.finish)
        self._check_scored()

    @property
    def card(self) -> Scorecard:
        return self.timelines[self._first].whole

    @property
    def classes(self) -> list[Label]:
        return self._models[self._first].classes

    @property
    def rows_unlabelled(self) -> int:
        return self.counts.predicted - self.counts.learned

    @property
    def positive(self) -> Label | None:
        """The class that was asked for, or else the threshold's, or else the rarer of two."""
        return self.card.rarer_of_two() if self._asked is None else class_named(self._asked, self.classes)

    @property
    def leading_figure(self) -> str:
        """The field of `Quality` by which the models are judged."""
        return "average_precision" if is_rare(self.card, self.positive) else "accuracy"

    @property
    def best_of_river(self) -> str:
        names = (name for name in RIVERS if name in self.timelines)
        return max(names, key=lambda name: getattr(self.qualities[name], self.leading_figure))

    def rows_per_second(self, name: str) -> float:
        return self.counts.predicted / self._models[name].seconds

    @property
    def starts_one_sided(self) -> bool:
        """With a default class, no row of it is learned until the first wait is over."""
        return self.late_labels.default is not None

    def threshold_card(self, name: str) -> Scorecard:
        """The rows to choose a threshold by. After a one-sided start, that is the second half."""
        timeline = self.timelines[name]
        if not self.starts_one_sided:
            return timeline.whole
        blocks = timeline.blocks
        return Scorecard.total(blocks[len(blocks) // 2 :])

    def thresholds(self, name: str) -> list[ThresholdRow]:
        return threshold_rows(self.threshold_card(name), self.positive, self.threshold)

    def scores(self) -> list[Score]:
        reference = self.best_of_river
        # With a rare class the majority has nothing to be tested on: it never finds a case.
        untested = {reference, "majority"} if self.leading_figure != "accuracy" else {reference}
        tested = self.timelines[reference], self.leading_figure, self.positive
        return [
            Score(
                **msgspec.structs.asdict(quality),
                name=name,
                rows_per_second=self.rows_per_second(name),
                against_river=None if name in untested else difference(self.timelines[name], *tested),
            )
            for name, quality in self.qualities.items()
        ]

    @cached_property
    def qualities(self) -> dict[str, Quality]:
        """Only once the run is over."""
        found = {name: timeline.whole.quality(self.positive) for name, timeline in self.timelines.items()}
        return {name: quality for name, quality in found.items() if quality}

    def _play(self, step: Callable[[Replay], Iterable[Outcome]]) -> list[Reject]:
        """Take every model through one step."""
        rejects: list[Reject] = []
        for name, replay in self._replays.items():
            for outcome in step(replay):
                for scored in outcome.scored:
                    self.timelines[name].record(scored)
                if name == self._first:
                    self._mapping_check.observe(outcome)
                    self.counts += outcome.counts
                    rejects += outcome.rejects
        self.rows_rejected += len(rejects)
        return rejects

    def _check_scored(self) -> None:
        labelled = self.counts.learned
        if not self.card.rows:
            if labelled > 1 and not self.delay:
                raise StreamGNBError(
                    f"{self.source}: every event was predicted before any label was learned, so none can be "
                    "scored. Give `time`, or put the labels among the events in the order that they came."
                )
            advice = "Lower `delay`." if labelled > 1 else "Check the file, and `label`."
            raise StreamGNBError(
                f"{self.source}: scoring starts at labelled row {self.delay + 2:,}, "
                f"but there are {labelled:,}. {advice}"
            )
        if self.threshold:
            class_named(self.threshold.label, self.classes, "threshold")
