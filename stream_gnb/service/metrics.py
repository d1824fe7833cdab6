"""What a worker tells the outside world about itself: counters, health and a summary line."""

import logging
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from stream_gnb.errors import quoted
from stream_gnb.formats.records import Reject
from stream_gnb.model import Feature, Label
from stream_gnb.service.predictions import OTHER, Names, PredictionCounter, PredictionFigures, Recent
from stream_gnb.service.settings import MonitoringSettings
from stream_gnb.stream.outcome import Counts, Outcome

COMMIT_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, float("inf"))
ACCURACY_WINDOW = 1_000
MOST_FIELDS = 50  # That the metrics and the log name, of those unused and of those warned of.

log = logging.getLogger(__name__)


class Status(msgspec.Struct, frozen=True):
    """A worker's figures at one moment. It is replaced whole, so any thread may read it without a lock."""

    progressed_at: float  # on time.monotonic(), which a machine's processes share
    ready: bool = False
    counts: Counts = msgspec.field(default_factory=Counts)
    rejects: dict[str, int] = {}
    unused: dict[str, int] = {}
    changed_features: dict[str, int] = {}  # 1 while there is a warning, and 0 after it.
    accuracy: float | None = None
    predictions: PredictionFigures = PredictionFigures()
    commits: tuple[int, ...] = (0,) * len(COMMIT_BUCKETS)
    commit_seconds: float = 0.0
    failures: int = 0
    waiting: int = 0
    lag: dict[tuple[str, int], int] = {}


class Monitor:
    """The worker calls this from its one thread. `status` may be read from any."""

    def __init__(
        self, settings: MonitoringSettings | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._settings = settings or MonitoringSettings()
        self._clock = clock
        self._recent_answers = Recent(ACCURACY_WINDOW)
        self._predictions = PredictionCounter()
        self._unused_name, self._feature_name = Names(MOST_FIELDS), Names(MOST_FIELDS)
        self._recovering = False
        self.status = Status(progressed_at=clock())
        self._summarised_at, self._summarised_records = clock(), 0

    def alert_on(self, label: Label) -> None:
        """Count predictions of this class as alerts, and not those of the rarer of two."""
        self._predictions.alert_on(label)

    def ready(self, is_ready: bool) -> None:
        """Whether the worker has its assignment, and has restored it."""
        self.status = replace(self.status, ready=is_ready)

    def turned(self) -> None:
        """The loop went round while assigned and restored, with or without records."""
        # After a failure, empty turns prove nothing while records wait: every commit might be failing.
        if not (self._recovering and any(self.status.lag.values())):
            self.status = replace(self.status, progressed_at=self._clock())
        if self._clock() - self._summarised_at >= self._settings.summary_interval_seconds:
            self.summarise()

    def committed(self, outcomes: Sequence[Outcome], seconds: float) -> None:
        """A transaction that held these results took `seconds` to commit."""
        status = self.status
        commits = list(status.commits)
        commits[bisect_left(COMMIT_BUCKETS, seconds)] += 1
        counts = sum((outcome.counts for outcome in outcomes), Counts())
        if counts.left_out and not status.counts.left_out:
            log.warning("The model is at a limit on features or category values, and leaves new ones out.")
        self._recent_answers.add(Counter(right=counts.correct, wrong=counts.scored - counts.correct))
        self._predictions.add(
            [outcome.predictions for outcome in outcomes if len(outcome.predictions)],
            [scored for outcome in outcomes for scored in outcome.scored],
        )
        self._recovering = False
        self.status = replace(
            status,
            progressed_at=self._clock(),
            counts=status.counts + counts,
            rejects=self._count_rejects(reject for outcome in outcomes for reject in outcome.rejects),
            unused=self._count_unused(field for outcome in outcomes for field in outcome.unused.items()),
            accuracy=self._recent_answers.share("right"),
            predictions=self._predictions.figures(),
            commits=tuple(commits),
            commit_seconds=status.commit_seconds + seconds,
        )

    def backlog(self, lag: Mapping[tuple[str, int], int], waiting: int = 0) -> None:
        """The lag of each owned (topic, partition), and the rows that wait for a label. Replaces the last."""
        self.status = replace(self.status, lag=dict(lag), waiting=waiting)

    def watched(self, warnings: Mapping[Feature, str]) -> None:
        """The warnings of the feature watches of all owned partitions. Replaces the last."""
        before = self.status.changed_features
        sentences = {self._feature_name(feature): sentence for feature, sentence in warnings.items()}
        for name, sentence in sentences.items():
            if not before.get(name):
                log.warning("The feature %s", sentence)
        for name in before.keys() - sentences:
            if before[name]:
                log.info("The feature %s is no longer warned of.", quoted(name))
        changed = dict.fromkeys(before, 0) | dict.fromkeys(sentences, 1)
        self.status = replace(self.status, changed_features=changed)

    def failed(self) -> None:
        """The worker dropped its clients and memory after an error, and will restore."""
        self._recovering = True
        self.status = replace(self.status, ready=False, failures=self.status.failures + 1)

    def summarise(self) -> None:
        """Log one line: the totals since the start, and the rate since the last such line."""
        status, now = self.status, self._clock()
        rejected = sum(status.rejects.values())
        records = status.counts.accepted + rejected
        figures: dict[str, float | None] = {
            "predicted": status.counts.predicted,
            "learned": status.counts.learned,
            "rejected": rejected,
            "waiting": status.waiting,
            "lag": sum(status.lag.values()),
            "records_per_second": round(
                (records - self._summarised_records) / (now - self._summarised_at or 1)
            ),
        }
        shares = {"accuracy": status.accuracy, "alert_rate": status.predictions.alert_rate}
        shares |= {"precision": status.predictions.precision, "recall": status.predictions.recall}
        figures |= {name: None if share is None else round(share, 4) for name, share in shares.items()}
        self._summarised_at, self._summarised_records = now, records
        line = " ".join(f"{name}={value}" for name, value in figures.items() if value is not None)
        log.info("%s", line, extra={"figures": figures})

    def _count_rejects(self, rejects: Iterable[Reject]) -> dict[str, int]:
        kinds = Counter(self.status.rejects)
        for reject in rejects:
            if reject.kind not in kinds:
                log.warning('The first dead letter of kind "%s": %s', reject.kind, reject.reason)
            kinds[reject.kind] += 1
        return dict(kinds)

    def _count_unused(self, fields: Iterable[tuple[str, int]]) -> dict[str, int]:
        names = Counter(self.status.unused)
        for field, count in fields:
            if (name := self._unused_name(field)) not in names:
                more = " Further such fields will not be named." if name == OTHER else ""
                log.warning(
                    "The field %s is not in the group's plan, and is not used.%s", quoted(field), more
                )
            names[name] += count
        return dict(names)
