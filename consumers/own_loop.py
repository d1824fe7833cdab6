"""The model in a consumer loop that you own. It stops after five quiet seconds.

The next offsets are saved inside the model file, so a restart neither forgets a label nor learns one twice.
Predictions since the last save are printed again after a crash, and only one copy of this loop can run:
`kafka_classifier.py` has neither limit.

python consumers/own_loop.py 127.0.0.1:9092 events model.gnb
"""

import json
import sys
from pathlib import Path

from kafka import KafkaConsumer, TopicPartition

from stream_gnb import StreamingGNB

servers, topic, path = sys.argv[1:]
model = StreamingGNB.load(path) if Path(path).exists() else StreamingGNB()
offsets = model.metadata.setdefault("offsets", {})

with KafkaConsumer(
    bootstrap_servers=servers, isolation_level="read_committed", auto_offset_reset="earliest"
) as consumer:
    consumer.assign([TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)])
    for number, offset in offsets.items():
        consumer.seek(TopicPartition(topic, int(number)), offset)

    while batches := consumer.poll(timeout_ms=5000):
        for record in (record for records in batches.values() for record in records):
            try:
                event = json.loads(record.value)
                prediction = model.predict_one(event["features"])
                if event.get("label") is not None:
                    model.learn_one(event["features"], event["label"])
                print(json.dumps({"id": event.get("id"), "prediction": prediction}))
            except (ValueError, KeyError, TypeError) as error:  # InvalidObservation is a ValueError.
                print(f"Skipped offset {record.offset}: {error!r}", file=sys.stderr)
            offsets[str(record.partition)] = record.offset + 1
        sys.stdout.flush()
        model.save(path)
