"""The worker of `stream-gnb serve`, started from Python. Run it again, anywhere, to add a worker.

python consumers/kafka_classifier.py 127.0.0.1:9092 events predictions my-group
"""

import logging
import signal
import sys

from stream_gnb import StreamingGNB
from stream_gnb.kafka import KafkaSettings, Worker

servers, events, predictions, group = sys.argv[1:]
logging.basicConfig()
logging.getLogger("stream_gnb").setLevel(logging.INFO)

settings = KafkaSettings(
    bootstrap_servers=servers, input_topic=events, output_topic=predictions, group_id=group
)
worker = Worker(settings, model=StreamingGNB(adaptive=True), reasons=2)
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: worker.stop())

counts = worker.run()
print(f"{counts.predicted} predicted, {counts.learned} learned")
