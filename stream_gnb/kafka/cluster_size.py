"""Refuse a cluster that has fewer brokers than its own settings ask for.

Kafka creates its topics for transactions and offsets on first use, with three replicas by default. On a
smaller cluster it never can, and all that a client hears is that it timed out.
"""

from contextlib import suppress

from stream_gnb.kafka.clients.port import Admin
from stream_gnb.kafka.errors import ClientError, Refusal

_DEFAULT_REPLICAS = 3
_REPLICAS_SETTINGS = {
    "__transaction_state": "transaction.state.log.replication.factor",
    "__consumer_offsets": "offsets.topic.replication.factor",
}


def check_cluster_size(admin: Admin) -> None:
    brokers: list[str] = []
    too_high: list[str] = []
    with suppress(Refusal, ClientError):  # A worker needs no permission to read any of this.
        brokers = admin.broker_ids()
        if 0 < len(brokers) < _DEFAULT_REPLICAS:
            config = admin.config("broker", brokers[0])
            # Where the topic exists, the cluster was once large enough, and some brokers are only down.
            existing = admin.describe(_REPLICAS_SETTINGS)
            too_high = [
                f"{key}={config[key]}"
                for topic, key in _REPLICAS_SETTINGS.items()
                if topic not in existing and int(config.get(key) or 0) > len(brokers)
            ]
    if too_high:
        raise Refusal(
            f"Kafka has {' and '.join(too_high)}, but only {len(brokers)} of its brokers running. Start "
            f"the others, or set that and transaction.state.log.min.isr to {len(brokers)} on the broker."
        )
