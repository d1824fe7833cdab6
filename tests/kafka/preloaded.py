"""Imported once by the fork server, so that each worker process starts with its kernels loaded."""

import stream_gnb.kafka.clients.confluent
import stream_gnb.kafka.clients.kafka_python  # noqa: F401
import tests.kafka.faulty_worker  # noqa: F401
from stream_gnb import StreamingGNB

StreamingGNB().warm_up(predict_many=False)
