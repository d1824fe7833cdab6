"""Imported once by the fork server, so that each worker process starts with its kernels loaded."""

import stream_gnb.kafka.clients.confluent
import stream_gnb.kafka.clients.kafka_python  # noqa: F401
import tests.kafka.faulty_worker  # noqa: F401
from stream_gnb import StreamingGNB
from stream_gnb.events import Processor, Records, encode_predictions

_event = b'{"features": {"a": 1.5}, "label": "ok"}'
encode_predictions(Processor(StreamingGNB()).process_records(Records([_event] * 3, [0, 1, 2])), "events", 0)
