"""The Kafka worker: one member of a consumer group. It starts a new session after each failure."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from stream_gnb.errors import InvalidSetting
from stream_gnb.formats.registry_settings import RegistrySettings
from stream_gnb.kafka.clients import Clients
from stream_gnb.kafka.decoder import Decoder
from stream_gnb.kafka.errors import BrokerUnavailable, ClientError
from stream_gnb.kafka.session import Session
from stream_gnb.kafka.settings import KafkaSettings
from stream_gnb.kafka.state.encoding import StateConflict
from stream_gnb.kafka.topics import prepare_topics
from stream_gnb.kafka.waiting import Stopped, Waiter
from stream_gnb.kafka.worker_settings import WorkerSettings
from stream_gnb.model import StreamingGNB, Threshold
from stream_gnb.plan import EventMapping
from stream_gnb.service.metrics import Monitor
from stream_gnb.stream import Counts, LateLabels

log = logging.getLogger(__name__)

_LONGEST_BACKOFF_SECONDS = 5.0


class Worker:
    """Predict each event of a topic once, and learn each label once, together with the rest of its group.

    `model` is an untrained model, for its settings, or a dict of some of its arguments. A setting that is
    not given is taken from the group. `warm_start` is a trained model for a new group to begin with.
    `reasons` is the number of top reasons to publish with each prediction. `reword` is applied to the
    reason of each dead letter.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        model: StreamingGNB | Mapping[str, Any] | None = None,
        mapping: EventMapping | None = None,
        late_labels: LateLabels | None = None,
        warm_start: StreamingGNB | None = None,
        reasons: int = 0,
        monitor: Monitor | None = None,
        *,
        threshold: Threshold | None = None,
        registry: RegistrySettings | None = None,
        reword: Callable[[str], str] = str,
    ) -> None:
        self.settings = WorkerSettings(
            kafka=settings,
            model=_given_arguments(model),
            # This copies it, and refuses a model whose half-life is in rows, which no shard could join.
            warm_start=warm_start and warm_start.merge(StreamingGNB.from_settings(warm_start.settings)),
            mapping=mapping or EventMapping(),
            late_labels=late_labels or LateLabels(),
            reasons=reasons,
            threshold=threshold,
            registry=registry,
            reword=reword,
        )
        self._monitor = monitor or Monitor()
        if threshold:
            self._monitor.alert_on(threshold.label)
        self._waiter = Waiter(settings)
        self._decoder = Decoder(self.settings, self._waiter)

    def run(self) -> Counts:
        """Work until `stop` or the idle time-out, and return what was committed.

        Raises Refusal when a person must act, and BrokerUnavailable when Kafka stays out of reach.
        """
        has_connected = had_conflict = False
        failing_since = None
        while not self._waiter.stopping:
            session = None
            try:
                with Clients(self.settings.kafka) as clients:
                    has_connected = True
                    topics = prepare_topics(clients.admin, self.settings.kafka, self._waiter)
                    session = Session(
                        self.settings, topics, clients, self._decoder, self._waiter, self._monitor
                    )
                    session.run()
                break
            except Stopped:
                break
            except StateConflict:
                # A worker that froze during a restore compares old offsets with its successor's state.
                if had_conflict and not (session and session.has_restored):
                    raise
                log.info("The state seems not to fit. Looking again, in a fresh session.")
                had_conflict = True
            except (ClientError, BrokerUnavailable) as error:
                if not has_connected:
                    raise
                had_conflict = False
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
        if failing_seconds > self.settings.kafka.outage_timeout_seconds:
            raise BrokerUnavailable(
                f"Giving up after {failing_seconds:.0f} s of failures (`outage_timeout_seconds`). "
                f"Nothing is lost: start again once this is mended. The last was: {error}"
            ) from error
        log.warning("Dropping uncommitted work, and restoring from Kafka: %s", error)
        until = time.monotonic() + min(failing_seconds / 2, _LONGEST_BACKOFF_SECONDS)
        while time.monotonic() < until and not self._waiter.stopping:
            time.sleep(0.05)


def _given_arguments(model: StreamingGNB | Mapping[str, Any] | None) -> Mapping[str, Any]:
    if not isinstance(model, StreamingGNB):
        return model or {}
    if model.classes:
        raise InvalidSetting("model has already learned, but only its settings count. Pass it as warm_start.")
    arguments = model.settings.arguments()
    if model.calibrated and model.calibrated_by_default:
        del arguments["calibrated"]
    return arguments
