"""The Kafka leg of `stream-gnb demo`: start a broker, send, serve, read back, clean up."""

import json
import logging
import signal
import time
from collections.abc import Sequence

from stream_gnb.errors import StreamGNBError
from stream_gnb.evaluation.race import Advance, Finish, Samples
from stream_gnb.events import Processor, Records
from stream_gnb.kafka import KafkaSettings, Worker, publish, read_topic
from stream_gnb.local.broker import LocalBroker
from stream_gnb.model import StreamingGNB
from stream_gnb.service.metrics import Monitor
from stream_gnb.stream.outcome import Outcome

log = logging.getLogger(__name__)


class _Watcher(Monitor):
    def __init__(self, on_commit: Advance) -> None:
        super().__init__()
        self._on_commit = on_commit
        self.last_commit = time.perf_counter()

    def committed(self, outcomes: Sequence[Outcome], seconds: float) -> None:
        super().committed(outcomes, seconds)
        self.last_commit = time.perf_counter()
        self._on_commit(sum(outcome.counts.predicted for outcome in outcomes))


def race_on_kafka(samples: Samples, advance: Advance) -> Finish:
    """Scored on the predictions that a reader of the output topic gets."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the broker's folder is removed.
    log.info("Starting Apache Kafka on 127.0.0.1.")
    with LocalBroker() as broker:
        settings = KafkaSettings(bootstrap_servers=broker.bootstrap_servers, idle_timeout_seconds=0)
        events = ({"id": number, "features": x, "label": y} for number, (x, y) in enumerate(samples))
        records = [(None, json.dumps(event).encode()) for event in events]
        sent = publish(settings, settings.input_topic, [records], partitions=1)
        log.info('Sent %s events to "%s" on %s.', f"{sent:,}", settings.input_topic, settings.servers)

        # Compiling is not timed.
        Processor(StreamingGNB()).process_records(Records([value for _, value in records[:9]], range(9)))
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
    guesses = [prediction["prediction"] for prediction in predictions]
    right = [guess == y for guess, (_, y) in zip(guesses, samples, strict=True) if guess is not None]
    return Finish(sent, sum(right) / len(right), watcher.last_commit - started)
