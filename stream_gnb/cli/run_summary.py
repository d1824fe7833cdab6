"""What `run` says at its end."""

from collections.abc import Iterator

from stream_gnb.errors import listed, quoted
from stream_gnb.evaluation.wording import quality_lines
from stream_gnb.model import StreamingGNB, Threshold
from stream_gnb.stream import Counts, Outcome
from stream_gnb.stream.scorecard import Scorecard


class RunSummary:
    def __init__(self) -> None:
        self.counts = Counts()
        self._rejected = 0
        self._scorecard = Scorecard()

    def add(self, outcome: Outcome) -> None:
        self.counts += outcome.counts
        self._rejected += len(outcome.rejects)
        for scored in outcome.scored:
            self._scorecard.record(scored)

    def lines(
        self, model: StreamingGNB, threshold: Threshold | None, learn: bool, waiting: int
    ) -> Iterator[str]:
        counts = self.counts
        yield (
            f"Rows: {counts.accepted + counts.tombstones + self._rejected:,} read, "
            f"{counts.predicted:,} predicted, {counts.learned:,} learned, {self._rejected:,} rejected."
        )
        others = {
            "Events that got the default class": counts.defaulted,
            "Events whose label did not come in time": counts.expired,
            "Labels that found no event": counts.orphans,
            "Still waiting at the end": waiting,
            "Dropped while waiting, at max_waiting or max_waiting_megabytes": counts.evicted,
            "Updates, deletes and repeats skipped": counts.skipped + counts.tombstones,
            "Values left out at a limit of the model": counts.left_out,
        }
        yield from (f"{what}: {count:,}." for what, count in others.items() if count)
        if learn and counts.accepted and not (counts.learned or waiting):
            yield "No row had a label: check --label."
        if threshold and model.classes and threshold.label not in model.classes:
            yield (
                f"Warning: --threshold had no effect, since {quoted(threshold.label)} is not a class. "
                f"The classes are {listed(model.classes)}."
            )
            threshold = None
        yield from quality_lines(self._scorecard, threshold.label if threshold else None)
