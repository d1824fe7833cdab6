"""The Kafka leg of `stream-gnb demo`: start a broker, send, serve, read back, clean up."""

import json
import logging
import signal
import time
from collections.abc import Callable, Sequence

import numpy as np

from stream_gnb.cli.demo import Samples
from stream_gnb.errors import StreamGNBError
from stream_gnb.kafka import KafkaSettings, Worker, publish, read_topic
from stream_gnb.local.broker import LocalBroker
from stream_gnb.model import Coded
from stream_gnb.service.metrics import Monitor
from stream_gnb.stream.outcome import Outcome
from stream_gnb.stream.scorecard import Scorecard, Scored

log = logging.getLogger(__name__)

Advance = Callable[[int], None]  # Told how many more rows are done.


class _Watcher(Monitor):
    def __init__(self, on_commit: Advance) -> None:
        super().__init__()
        self._on_commit = on_commit
        self.last_commit = time.perf_counter()

    def committed(self, outcomes: Sequence[Outcome], seconds: float) -> None:
        super().committed(outcomes, seconds)
        self.last_commit = time.perf_counter()
        self._on_commit(sum(outcome.counts.predicted for outcome in outcomes))


def race_on_kafka(samples: Samples, scored: int, advance: Advance) -> tuple[Scorecard, float]:
    """The scorecard of the first `scored` predictions on the output topic, and the seconds for all."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the broker's folder is removed.
    log.info("Starting Apache Kafka on 127.0.0.1.")
    with LocalBroker() as broker:
        settings = KafkaSettings(bootstrap_servers=broker.bootstrap_servers, idle_timeout_seconds=0)
        events = ({"id": number, "features": x, "label": y} for number, (x, y) in enumerate(samples))
        records = [(None, json.dumps(event).encode()) for event in events]
        sent = publish(settings, settings.input_topic, [records], partitions=1)
        log.info('Sent %s events to "%s" on %s.', f"{sent:,}", settings.input_topic, settings.servers)

        watcher, started = _Watcher(advance), time.perf_counter()
        Worker(settings, monitor=watcher).run()

        published = [value for _, value in read_topic(settings, settings.output_topic) if value]
        log.info(
            'Read %s predictions from "%s". The last: %s',
            f"{len(published):,}",
            settings.output_topic,
            published[-1].decode(),
        )
    log.info("Stopped the broker and deleted its data.")

    predictions = list(map(json.loads, published))
    if [prediction["id"] for prediction in predictions] != list(range(sent)):
        raise StreamGNBError(f"The {sent:,} events did not get one prediction each. Please report this.")
    predictions, labels = predictions[:scored], Coded.of([y for _, y in samples[:scored]])
    places = {label: place for place, label in enumerate(labels.values)}
    probabilities = [[p["probabilities"].get(str(label), 0.0) for label in places] for p in predictions]
    predicted = [places.get(p["prediction"], -1) for p in predictions]
    card = Scorecard()
    card.record(Scored(labels.values, np.array(probabilities), np.array(predicted), labels))
    return card, watcher.last_commit - started
