"""A downstream reader of predictions. It counts them by class, and stops after five quiet seconds.

python consumers/prediction_reader.py 127.0.0.1:9092 predictions
"""

import json
import sys
from collections import Counter

from kafka import KafkaConsumer

servers, topic = sys.argv[1:]

with KafkaConsumer(
    topic,
    bootstrap_servers=servers,
    # Without this line you also get the predictions of batches that were aborted and done again.
    isolation_level="read_committed",
    auto_offset_reset="earliest",
    consumer_timeout_ms=5000,
) as consumer:
    counts = Counter(json.loads(record.value)["prediction"] for record in consumer)

for label, count in counts.most_common():
    print(f"{count:>10}  {json.dumps(label)}")
