"""librdkafka's errors as ours."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException

from stream_gnb.kafka.errors import ClientError, access_denied, setting_refused

_DENIED = {
    KafkaError._AUTHENTICATION,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
_MISCONFIGURED = {
    KafkaError._INVALID_ARG,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.POLICY_VIOLATION,
}


@contextmanager
def translated(unless: int | None = None) -> Iterator[None]:
    """An error with the code `unless` ends the block, and is not raised."""
    try:
        yield
    except KafkaException as exception:
        error = exception.args[0]
        if error.code() in _DENIED:
            raise access_denied(error.str()) from exception
        if error.code() in _MISCONFIGURED:
            raise setting_refused(error.str()) from exception
        if error.code() != unless:
            raise ClientError(error.str()) from exception
