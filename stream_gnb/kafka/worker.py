"""The Kafka worker: one member of a consumer group. It starts a new session after each failure."""

import logging
import time

from stream_gnb.errors import InvalidSetting
from stream_gnb.events import Counts, EventMapping, LateLabels
from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.errors import BrokerUnavailable, ClientError
from stream_gnb.kafka.job import Job, difference
from stream_gnb.kafka.session import Session
from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.kafka.waiting import Stopped, Waiter
from stream_gnb.model import StreamingGNB
from stream_gnb.service.metrics import Monitor

log = logging.getLogger(__name__)

_LONGEST_BACKOFF_SECONDS = 5.0


class Worker:
    """Predict each event of a topic once, and learn each label once, together with the rest of its group.

    Only the settings of `model` count; `warm_start` is a trained model for the group to begin with.
    `reasons` is the number of top reasons to publish with each prediction.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        model: StreamingGNB | None = None,
        mapping: EventMapping | None = None,
        late_labels: LateLabels | None = None,
        warm_start: StreamingGNB | None = None,
        reasons: int = 0,
        monitor: Monitor | None = None,
    ) -> None:
        base = _base(model, warm_start)
        is_warm = warm_start is not None
        self._job = Job(
            settings, base, is_warm, mapping or EventMapping(), late_labels or LateLabels(), reasons
        )
        self._monitor = monitor or Monitor()
        self._waiter = Waiter(settings)

    def run(self) -> Counts:
        """Work until `stop` or the idle time-out, and return what was committed.

        Raises Refusal when a person must act, and BrokerUnavailable when Kafka stays out of reach.
        """
        has_connected = False
        failing_since = None
        while not self._waiter.stopping:
            session = None
            try:
                with Clients(self._job.settings) as clients:
                    has_connected = True
                    session = Session(self._job, clients, self._waiter, self._monitor)
                    session.run()
                break
            except Stopped:
                break
            except (ClientError, BrokerUnavailable) as error:
                if not has_connected:
                    raise
                if failing_since is None or (session and session.has_worked):
                    failing_since = time.monotonic()
                self._back_off(error, time.monotonic() - failing_since)
        self._monitor.summarise()
        return self._monitor.status.counts

    def stop(self) -> None:
        """Make `run` commit its batch and return. Safe from any thread, and from a signal handler."""
        self._waiter.stopping = True

    def _back_off(self, error: Exception, failing_seconds: float) -> None:
        self._monitor.failed()
        if failing_seconds > self._job.settings.outage_timeout_seconds:
            raise BrokerUnavailable(
                f"Giving up after {failing_seconds:.0f} s of failures (outage_timeout_seconds). "
                f"Nothing is lost: start again once this is mended. The last was: {error}"
            ) from error
        log.warning("Dropping uncommitted work, and restoring from Kafka: %s", error)
        until = time.monotonic() + min(failing_seconds / 2, _LONGEST_BACKOFF_SECONDS)
        while time.monotonic() < until and not self._waiter.stopping:
            time.sleep(0.05)


def _base(model: StreamingGNB | None, warm_start: StreamingGNB | None) -> StreamingGNB:
    if model is not None and model.classes:
        raise InvalidSetting("model has already learned, but only its settings count. Pass it as warm_start.")
    if warm_start is None:
        return StreamingGNB() if model is None else StreamingGNB.from_settings(model.settings)
    if model is not None and (change := difference(warm_start, model)):
        raise InvalidSetting(f"The warm start was trained with {change}. Use the same settings.")
    # This copies it, and refuses a model whose half-life is in rows, which no shard could join.
    return warm_start.merge(StreamingGNB.from_settings(warm_start.settings))
