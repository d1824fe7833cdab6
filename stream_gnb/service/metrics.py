"""What a worker tells the outside world about itself: counters, health and a summary line."""

import logging
import time
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping

import msgspec
from msgspec.structs import replace

from stream_gnb.events import Counts, Reject
from stream_gnb.service.settings import MonitoringSettings

COMMIT_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, float("inf"))
ACCURACY_WINDOW = 1_000

log = logging.getLogger(__name__)


class Status(msgspec.Struct, frozen=True):
    """A worker's figures at one moment. It is replaced whole, so any thread may read it without a lock."""

    progressed_at: float  # on time.monotonic(), which a machine's processes share
    counts: Counts = msgspec.field(default_factory=Counts)
    rejects: dict[str, int] = {}
    accuracy: float | None = None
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
        self._recent: deque[tuple[int, int]] = deque()  # (scored, correct) of each commit
        self._recent_scored = self._recent_correct = 0
        self._recovering = False
        self.status = Status(progressed_at=clock())
        self._summarised_at, self._summarised_records = clock(), 0

    def turned(self) -> None:
        """The loop went round while assigned and restored, with or without records."""
        # After a failure, empty turns prove nothing while records wait: every commit might be failing.
        if not (self._recovering and any(self.status.lag.values())):
            self.status = replace(self.status, progressed_at=self._clock())
        if self._clock() - self._summarised_at >= self._settings.summary_interval_seconds:
            self.summarise()

    def committed(self, counts: Counts, rejects: Iterable[Reject], seconds: float) -> None:
        """A transaction that held these results took `seconds` to commit."""
        status = self.status
        commits = list(status.commits)
        commits[bisect_left(COMMIT_BUCKETS, seconds)] += 1
        kinds = Counter(status.rejects)
        for reject in rejects:
            if reject.kind not in kinds:
                log.warning('The first dead letter of kind "%s": %s', reject.kind, reject.reason)
            kinds[reject.kind] += 1
        self._recovering = False
        self.status = replace(
            status,
            progressed_at=self._clock(),
            counts=status.counts + counts,
            rejects=dict(kinds),
            accuracy=self._rolling_accuracy(counts),
            commits=tuple(commits),
            commit_seconds=status.commit_seconds + seconds,
        )

    def backlog(self, lag: Mapping[tuple[str, int], int], waiting: int = 0) -> None:
        """The lag of each owned (topic, partition), and the rows that wait for a label. Replaces the last."""
        self.status = replace(self.status, lag=dict(lag), waiting=waiting)

    def failed(self) -> None:
        """The worker dropped its clients and memory after an error, and will restore."""
        self._recovering = True
        self.status = replace(self.status, failures=self.status.failures + 1)

    def summarise(self) -> None:
        """Log one line: the totals since the start, and the rate since the last such line."""
        status, now = self.status, self._clock()
        rejected = sum(status.rejects.values())
        records = status.counts.accepted + rejected
        figures = {
            "predicted": status.counts.predicted,
            "learned": status.counts.learned,
            "rejected": rejected,
            "waiting": status.waiting,
            "lag": sum(status.lag.values()),
            "records_per_second": round(
                (records - self._summarised_records) / (now - self._summarised_at or 1)
            ),
            "accuracy": None if status.accuracy is None else round(status.accuracy, 4),
        }
        self._summarised_at, self._summarised_records = now, records
        line = " ".join(f"{name}={value}" for name, value in figures.items() if value is not None)
        log.info("%s", line, extra={"figures": figures})

    def _rolling_accuracy(self, counts: Counts) -> float | None:
        """Over the fewest latest commits that hold ACCURACY_WINDOW scored labels."""
        if counts.scored:
            self._recent.append((counts.scored, counts.correct))
            self._recent_scored += counts.scored
            self._recent_correct += counts.correct
            while self._recent_scored - self._recent[0][0] >= ACCURACY_WINDOW:
                scored, correct = self._recent.popleft()
                self._recent_scored -= scored
                self._recent_correct -= correct
        return self._recent_correct / self._recent_scored if self._recent else None
