"""Hand users' client settings, spelt as kafka-python spells them, to either client."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from stream_gnb.errors import InvalidSetting, quoted

ClientKind = Literal["consumer", "producer", "admin"]

# The worker sets these itself.
_RESERVED = frozenset(
    {
        "acks",
        "allow_auto_create_topics",
        "auto_offset_reset",
        "enable_auto_commit",
        "enable_idempotence",
        "group_protocol",
        "isolation_level",
        "key_deserializer",
        "key_serializer",
        "partitioner",
        "transactional_id",
        "value_deserializer",
        "value_serializer",
    }
)

# librdkafka's other names are kafka-python's, with dots for underscores.
_LIBRDKAFKA_NAMES = {
    "fetch_max_wait_ms": "fetch.wait.max.ms",
    "max_request_size": "message.max.bytes",
    "receive_buffer_bytes": "socket.receive.buffer.bytes",
    "request_timeout_ms": "socket.timeout.ms",
    "sasl_plain_password": "sasl.password",
    "sasl_plain_username": "sasl.username",
    "send_buffer_bytes": "socket.send.buffer.bytes",
    "ssl_cafile": "ssl.ca.location",
    "ssl_certfile": "ssl.certificate.location",
    "ssl_ciphers": "ssl.cipher.suites",
    "ssl_crlfile": "ssl.crl.location",
    "ssl_keyfile": "ssl.key.location",
    "ssl_password": "ssl.key.password",
}


class Secret(str):
    """Text that hides from `repr`, which is how kafka-python logs its configuration."""

    def __repr__(self) -> str:
        return "'***'"


def check_options(options: Mapping[str, Any], own_settings: Collection[str]) -> None:
    """Refuse pass-through settings that would undo the guarantee or shadow a setting of ours."""
    kafka_python_names = {theirs: ours for ours, theirs in _LIBRDKAFKA_NAMES.items()}
    for name in options:
        plain_name = kafka_python_names.get(name, name.replace(".", "_"))
        if plain_name in _RESERVED:
            raise InvalidSetting(f"[kafka.options] cannot set {name}: exactly-once depends on it. Remove it.")
        if plain_name in own_settings:
            raise InvalidSetting(f"Set {plain_name} in [kafka], not {name} in [kafka.options].")


def options_for(client: str, kind: ClientKind, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `options` that `kind` takes. A name with dots is librdkafka's own, and goes to every kind."""
    from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

    names_of = {
        "consumer": KafkaConsumer.DEFAULT_CONFIG,
        "producer": KafkaProducer.DEFAULT_CONFIG,
        "admin": KafkaAdminClient.DEFAULT_CONFIG,
    }
    taken = {}
    for name, value in options.items():
        if name in names_of[kind] or (client == "confluent" and "." in name):
            taken[name] = Secret(value) if name in ("proxy_url", "socks5_proxy") else value
        elif not any(name in names for names in names_of.values()):
            raise InvalidSetting(
                f"[kafka.options] has {quoted(name)}, which is not a setting of kafka-python. "
                'Check the spelling. Names with dots need client = "confluent".'
            )
    return dict(_for_librdkafka(*option) for option in taken.items()) if client == "confluent" else taken


def _for_librdkafka(name: str, value: Any) -> tuple[str, Any]:
    if name == "ssl_check_hostname":
        return "ssl.endpoint.identification.algorithm", "https" if value else "none"
    return name if "." in name else _LIBRDKAFKA_NAMES.get(name, name.replace("_", ".")), value
