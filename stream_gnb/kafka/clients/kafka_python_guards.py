"""What kafka-python 3.0 needs around it: our errors, time-outs, and one fix. Parts use its internals."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from kafka import KafkaProducer, errors
from kafka.consumer.fetcher import Fetcher
from kafka.net.compat import KafkaNetClient

from stream_gnb.kafka.clients.watchdog import watch
from stream_gnb.kafka.errors import ClientError, access_denied, setting_refused

T = TypeVar("T")

_DENIED = (errors.AuthorizationError, errors.SaslAuthenticationFailedError)
_MISCONFIGURED = (
    errors.KafkaConfigurationError,
    errors.InvalidConfigurationError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTopicError,
    errors.InvalidReplicationFactorError,
    errors.InconsistentGroupProtocolError,
    errors.PolicyViolationError,
)

# At debug level these two print every request, SASL's password included.
for _name in ("kafka.net.connection", "kafka.protocol.parser"):
    logging.getLogger(_name).addFilter(lambda record: record.levelno > logging.DEBUG)


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except _DENIED as error:
        raise access_denied(error) from error
    except _MISCONFIGURED as error:
        raise setting_refused(error) from error
    except errors.KafkaError as error:
        raise ClientError(str(error)) from error


def within(seconds: float, call: Callable[..., T], *arguments: object) -> T:
    with translated():
        return watch(seconds, call, *arguments)


def flush(producer: KafkaProducer, futures: Iterable[Any], seconds: float) -> None:
    """Check every record, because the client would commit a transaction in which one expired unsent."""
    deadline = time.monotonic() + seconds
    for future in futures:
        while not future.is_done:
            if time.monotonic() > deadline:
                raise ClientError(f"records were not acknowledged in {seconds:g} s")
            # The second is how `flush` reports a batch that was too large and has been split.
            with suppress(errors.KafkaTimeoutError, errors.UnknownError):
                producer.flush(1)
        if future.exception:
            raise future.exception


def connect(client_class: Callable[..., T], options: Mapping[str, Any]) -> T:
    """A client that fails to connect only says that it timed out, and leaves its thread running."""
    networks: list[KafkaNetClient] = []
    causes: list[Exception] = []

    def watched_network(**config: Any) -> KafkaNetClient:
        networks.append(network := KafkaNetClient(**config))
        # The client loses this option on the way, and would bring a deleted topic back by asking about it.
        network._manager.cluster.config["allow_auto_create_topics"] = False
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
            if options.get("sasl_mechanism") and "socket disconnected" in str(cause):
                # The client drops an answer that comes together with the end of the connection.
                raise ClientError("the broker hung up, as it does when SASL authentication fails") from None
            raise cause from None
        except (TypeError, ValueError) as error:
            raise errors.KafkaConfigurationError(error) from error
    del networks[0]._manager.get_connection
    return client


class PartitionRecords(Fetcher.PartitionRecords):
    def _contains_abort_marker(self, batch: Any) -> bool:
        # Compaction leaves empty control batches, on which the client raises and then hangs.
        return batch.records_count > 0 and super()._contains_abort_marker(batch)
