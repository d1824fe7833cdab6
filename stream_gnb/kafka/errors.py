"""Kafka's failures, split by what helps: a person, a new connection, or a broker."""

from stream_gnb.errors import StreamGNBError


class Refusal(StreamGNBError):
    """Going on could lose or repeat data, or is not permitted. Restarting will not help."""


class ClientError(StreamGNBError):
    """A call to Kafka failed, and its outcome is unknown. A new connection may succeed."""


class BrokerUnavailable(StreamGNBError):
    """Kafka could not be reached, or kept failing for longer than the settings allow."""


def access_denied(detail: object) -> Refusal:
    return Refusal(f"Kafka denied access ({detail}). Check the credentials and the ACLs.")


def no_transactions(error: ClientError) -> ClientError:
    return ClientError(
        f"no transaction could begin ({error}). If none ever has, check that the cluster has as many brokers "
        "as its transaction.state.log.replication.factor and transaction.state.log.min.isr"
    )


def setting_refused(detail: object) -> Refusal:
    return Refusal(f"Kafka refused a setting ({detail}).")
