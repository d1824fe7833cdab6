"""The loops that `serve` is measured against, each tuned as a competent user would tune it.

python -m benchmarks.serving_peers river|copy|quix CLIENT SERVERS INPUT OUTPUT GROUP
"""

import gc
import json
import sys
import tempfile
from functools import partial

RIVER_BATCH = 2_000
COPY_BATCH = 10_000  # as many as `serve` takes


def predict_then_learn(model, event):
    probabilities = model.predict_proba_one(event["features"])
    model.learn_one(event["features"], event["label"])
    best = max(probabilities, key=probabilities.get, default=None)
    return {"id": event["id"], "prediction": best, "probabilities": probabilities}


def river_predictor():
    from river.naive_bayes import GaussianNB

    model = GaussianNB()
    return lambda value: json.dumps(predict_then_learn(model, json.loads(value))).encode()


def on_quix_streams(servers, source, sink, group):
    """Exactly once, with River's Hoeffding tree. The tree is only in memory, so it costs nothing to commit.

    Given a broker's address, Quix Streams does not call its cloud.
    """
    from quixstreams import Application
    from river.tree import HoeffdingTreeClassifier

    model = HoeffdingTreeClassifier()
    with tempfile.TemporaryDirectory() as folder:
        app = Application(
            broker_address=servers,
            consumer_group=group,
            auto_offset_reset="earliest",
            processing_guarantee="exactly-once",
            commit_interval=0.4,  # Its default of 5 s is longer than a trial.
            consumer_extra_config={"fetch.wait.max.ms": 100, "fetch.queue.backoff.ms": 10},
            producer_extra_config={"linger.ms": 100, "retry.backoff.ms": 5},
            state_dir=folder,
        )
        stream = app.dataframe(app.topic(source)).apply(partial(predict_then_learn, model))
        stream.to_topic(app.topic(sink))
        gc.freeze()
        gc.set_threshold(50_000, 2, 2)  # As `serve` does.
        app.run()


def on_kafka_python(transform, servers, source, sink, group):
    """At least once with a `transform`. Without one, copy in transactions."""
    from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata

    consumer = KafkaConsumer(
        source,
        bootstrap_servers=servers,
        group_id=group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        isolation_level="read_committed",
        max_partition_fetch_bytes=4 * 2**20,
        fetch_max_wait_ms=100,
        metrics_enabled=False,
    )
    producer = KafkaProducer(
        bootstrap_servers=servers,
        transactional_id=None if transform else group,
        batch_size=2**19,
        linger_ms=1000,
        retry_backoff_ms=5,
        metrics_enabled=False,
    )
    if not transform:
        producer.init_transactions()
    gc.freeze()
    gc.set_threshold(50_000, 2, 2)  # As `serve` does.
    while True:
        polled = consumer.poll(1000, RIVER_BATCH if transform else COPY_BATCH)
        if polled and transform:
            for partition, records in polled.items():
                for record in records:
                    producer.send(sink, transform(record.value), record.key, partition=partition.partition)
            producer.flush()
            consumer.commit()
        elif polled:
            producer.begin_transaction()
            for partition, records in polled.items():
                for record in records:
                    producer.send(sink, record.value, record.key, partition=partition.partition)
            producer.flush()
            offsets = {
                partition: OffsetAndMetadata(records[-1].offset + 1) for partition, records in polled.items()
            }
            producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
            producer.commit_transaction()


def on_confluent(transform, servers, source, sink, group):
    """At least once with a `transform`. Without one, copy in transactions."""
    from confluent_kafka import Consumer, Producer

    shared = {"bootstrap.servers": servers, "socket.nagle.disable": True}
    consumer = Consumer(
        shared
        | {
            "group.id": group,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 10,
        }
    )
    consumer.subscribe([source])
    transactional = {} if transform else {"transactional.id": group}
    producer = Producer(shared | transactional | {"linger.ms": 100, "retry.backoff.ms": 5})
    if not transform:
        producer.init_transactions()
    gc.freeze()
    gc.set_threshold(50_000, 2, 2)  # As `serve` does.
    while True:
        first = consumer.poll(1)  # `consume` alone would wait for a full batch.
        if first is None:
            continue
        messages = [first, *consumer.consume((RIVER_BATCH if transform else COPY_BATCH) - 1, 0)]
        if transform:
            for message in messages:
                producer.produce(sink, transform(message.value()), message.key(), message.partition())
            producer.flush()
            consumer.commit(asynchronous=False)
        else:
            producer.begin_transaction()
            for message in messages:
                producer.produce(sink, message.value(), message.key(), message.partition())
            producer.flush()
            offsets = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
            producer.commit_transaction()


if __name__ == "__main__":
    loop, client, *addresses = sys.argv[1:]
    if loop == "quix":
        on_quix_streams(*addresses)
    else:
        run = {"kafka-python": on_kafka_python, "confluent": on_confluent}[client]
        run(river_predictor() if loop == "river" else None, *addresses)
