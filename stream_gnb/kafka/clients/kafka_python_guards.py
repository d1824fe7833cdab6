"""What kafka-python 3.0 needs around it: our errors, time-outs, and one fix. Parts use its internals."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

from kafka import errors
from kafka.consumer.fetcher import Fetcher
from kafka.net.compat import KafkaNetClient

from stream_gnb.kafka.errors import ClientError, Refusal

T = TypeVar("T")

_DENIED = (errors.AuthorizationError, errors.SaslAuthenticationFailedError)
_MISCONFIGURED = (
    errors.KafkaConfigurationError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTopicError,
    errors.InvalidReplicationFactorError,
    errors.InconsistentGroupProtocolError,
    errors.PolicyViolationError,
)


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except _DENIED as error:
        raise Refusal(f"Kafka denied access ({error}). Check the credentials and the ACLs.") from error
    except _MISCONFIGURED as error:
        raise Refusal(f"Kafka refused a setting ({error}).") from error
    except errors.KafkaError as error:
        raise ClientError(str(error)) from error


def within(seconds: float, call: Callable[..., T], *arguments: object) -> T:
    """The watchdog: transactional and admin calls have no time-out of their own."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(call(*arguments))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        with translated():
            return result.result(seconds)
    except TimeoutError:
        raise ClientError(f"{call.__name__} got no answer in {seconds:g} s") from None


def connect(client_class: Callable[..., T], options: Mapping[str, Any]) -> T:
    """A client that fails to connect only says that it timed out, and leaves its thread running."""
    networks: list[KafkaNetClient] = []
    causes: list[Exception] = []

    def watched_network(**config: Any) -> KafkaNetClient:
        networks.append(network := KafkaNetClient(**config))
        get_connection = network._manager.get_connection

        def watched_connection(*arguments: Any, **keywords: Any) -> Any:
            connection = get_connection(*arguments, **keywords)
            connection.init_future.add_errback(causes.append)
            return connection

        network._manager.get_connection = watched_connection
        return network

    with translated():
        try:
            client = client_class(**options, kafka_client=watched_network)
        except errors.KafkaError as error:
            cause = causes[0] if causes and isinstance(causes[0], errors.KafkaError) else error
            for network in networks:
                network.close()
            raise cause from None
        except (TypeError, ValueError) as error:
            raise errors.KafkaConfigurationError(error) from error
    del networks[0]._manager.get_connection
    return client


class PartitionRecords(Fetcher.PartitionRecords):
    def _contains_abort_marker(self, batch: Any) -> bool:
        # Compaction leaves empty control batches, on which the client raises and then hangs.
        return batch.records_count > 0 and super()._contains_abort_marker(batch)
