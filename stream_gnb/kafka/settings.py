"""Where a worker connects, and what it reads and writes. Light to import: no client, no numpy."""

import re
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from stream_gnb.errors import InvalidSetting, quoted
from stream_gnb.kafka.passthrough import ClientKind, Secret, check_options, options_for

_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")
_SERVER = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:(?P<port>\d{1,5}))?")
_TLS_FILES = ("ssl_cafile", "ssl_certfile", "ssl_keyfile")
_PASSWORDS = ("ssl_password", "sasl_plain_password")
_POSITIVE = (
    "max_poll_records",
    "session_timeout_ms",
    "transaction_timeout_ms",
    "max_poll_interval_ms",
    "connect_timeout_seconds",
    "outage_timeout_seconds",
)


class KafkaSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `[kafka]` table. Client settings are spelt as kafka-python spells them, for either client."""

    bootstrap_servers: str | tuple[str, ...] = "127.0.0.1:9092"
    input_topic: str = "events"
    output_topic: str = "predictions"
    group_id: str = "stream-gnb"
    label_topic: str | None = None
    state_topic: str | None = None
    dead_letter_topic: str | None = None
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    resume_from: Literal["state", "group"] | None = None
    start_from: str = "earliest"  # Or "latest", or an ISO time. It counts only at a group's first start.

    idle_timeout_seconds: float | None = None
    max_poll_records: int = 10_000
    session_timeout_ms: int = 8_000
    transaction_timeout_ms: int = 8_000
    max_poll_interval_ms: int = 120_000
    connect_timeout_seconds: float = 5.0
    outage_timeout_seconds: float = 300.0

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    ssl_cafile: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_password: str | None = None
    ssl_password_file: str | None = None
    sasl_mechanism: str | None = None
    sasl_plain_username: str | None = None
    sasl_plain_password: str | None = None
    sasl_plain_password_file: str | None = None

    options: dict[str, Any] = {}

    def __post_init__(self) -> None:
        self._check_servers()
        self._check_topics()
        self._check_security()
        self.start_time_ms()
        for name in _POSITIVE:
            if not 0 < getattr(self, name) < 2**31:
                raise InvalidSetting(f"{name} must be above 0 and below 2^31.")
        if self.idle_timeout_seconds is not None and not self.idle_timeout_seconds >= 0:
            raise InvalidSetting("idle_timeout_seconds must be 0 or more.")
        check_options(self.options, own_settings=self.__struct_fields__)

    @property
    def servers(self) -> str:
        """The bootstrap servers as `host:port,host:port`."""
        servers = self.bootstrap_servers
        return ",".join(map(str.strip, servers.split(",") if isinstance(servers, str) else servers))

    @property
    def state_topic_name(self) -> str:
        return self.state_topic or f"{self.group_id}-state"

    @property
    def dead_letter_topic_name(self) -> str:
        return self.dead_letter_topic or f"{self.group_id}-dead-letters"

    def start_time_ms(self) -> int | None:
        """`start_from` as a Kafka timestamp, if it is a time. One with no zone is in UTC."""
        if self.start_from in ("earliest", "latest"):
            return None
        try:
            moment = datetime.fromisoformat(self.start_from)
        except ValueError:
            raise InvalidSetting(
                "start_from must be earliest, latest, or a time such as 2026-03-01T09:00:00Z."
            ) from None
        # Kafka takes a negative time for a code.
        return max(0, round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))

    def client_options(self, kind: ClientKind) -> dict[str, Any]:
        """The servers, security and pass-through settings, in the chosen client's spelling.

        Password files are read on each call, so the settings never hold what is in them.
        """
        self._check_login()
        self._check_tls_files()
        names = ("security_protocol", *_TLS_FILES, "sasl_mechanism", "sasl_plain_username")
        given = {name: getattr(self, name) for name in names}
        given |= {name: self._password(name) for name in _PASSWORDS}
        connection = {name: value for name, value in given.items() if value is not None}
        return options_for(self.client, kind, {"bootstrap_servers": self.servers} | connection | self.options)

    def __rich_repr__(self) -> Iterator[tuple[str, Any]]:  # type: ignore[override]
        for name, value in msgspec.structs.asdict(self).items():
            yield name, Secret() if value and name in (*_PASSWORDS, "options") else value

    def __repr__(self) -> str:
        return f"KafkaSettings({', '.join(f'{name}={value!r}' for name, value in self.__rich_repr__())})"

    def _password(self, name: str) -> Secret | None:
        password = getattr(self, name) or self._read_file(f"{name}_file").rstrip("\r\n")
        return Secret(password) if password else None

    def _read_file(self, setting: str) -> str:
        path = getattr(self, setting)
        try:
            return Path(path).read_text("utf-8", "replace") if path else ""
        except OSError as error:
            # The path is left out: a password is easily put where its file's name belongs.
            raise InvalidSetting(f"Cannot read the file that {setting} names: {error.strerror}.") from None

    def _check_tls_files(self) -> None:
        """kafka-python would only say that it timed out, or ask for the key's password on the terminal."""
        for name in _TLS_FILES:
            self._read_file(name)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if self.ssl_cafile:
                context.load_verify_locations(self.ssl_cafile)
        except ssl.SSLError:
            raise InvalidSetting("The file that ssl_cafile names holds no PEM certificate.") from None
        try:
            if self.ssl_certfile:
                context.load_cert_chain(
                    self.ssl_certfile, self.ssl_keyfile, self._password("ssl_password") or ""
                )
        except ssl.SSLError:
            raise InvalidSetting(
                "Cannot load the client's certificate and key. Check that ssl_certfile and ssl_keyfile are "
                "a matching PEM pair, and that ssl_password opens the key."
            ) from None

    def _check_servers(self) -> None:
        for server in self.servers.split(","):
            match = _SERVER.fullmatch(server)
            if not match or int(match["port"] or 0) > 65535:
                raise InvalidSetting("bootstrap_servers must be HOST:PORT, or several with commas between.")

    def _check_topics(self) -> None:
        if not self.group_id:
            raise InvalidSetting("group_id must not be empty.")
        topics = {
            "input_topic": self.input_topic,
            "label_topic": self.label_topic,
            "output_topic": self.output_topic,
            "state_topic": self.state_topic_name,
            "dead_letter_topic": self.dead_letter_topic_name,
        }
        used_by: dict[str, str] = {}
        for setting, topic in topics.items():
            if topic is None:
                continue
            if not _TOPIC_NAME.fullmatch(topic):
                raise InvalidSetting(
                    f"{setting} is {quoted(topic)}. A topic's name has 1 to 249 letters, digits, dots, "
                    "dashes or underscores."
                )
            if used_by.setdefault(topic, setting) != setting:
                raise InvalidSetting(
                    f"{used_by[topic]} and {setting} are both {quoted(topic)}. Give each its own topic."
                )

    def _check_security(self) -> None:
        protocol = self.security_protocol
        given = [name for name in self.__struct_fields__ if getattr(self, name)]
        for name in given:
            # Otherwise a forgotten security_protocol would quietly send everything in the clear.
            for layer, fitting in (("SSL", "SSL or SASL_SSL"), ("SASL", "SASL_SSL or SASL_PLAINTEXT")):
                if name.startswith(f"{layer.lower()}_") and layer not in protocol.split("_"):
                    raise InvalidSetting(
                        f"{name} is set, but security_protocol is {protocol}. Use {fitting}."
                    )
            if f"{name}_file" in given:
                raise InvalidSetting(f"Both {name} and {name}_file are set. Keep one.")
        if protocol.startswith("SASL") and not self.sasl_mechanism:
            raise InvalidSetting(f"{protocol} needs a sasl_mechanism, such as PLAIN or SCRAM-SHA-512.")

    def _check_login(self) -> None:
        """Left until a connection is made, so that `run` can share a config file without the password."""
        has_password = self.sasl_plain_password or self.sasl_plain_password_file
        takes_password = (self.sasl_mechanism or "").startswith(("PLAIN", "SCRAM"))
        if takes_password and not (self.sasl_plain_username and has_password):
            raise InvalidSetting(
                "This sasl_mechanism needs sasl_plain_username, and a password in "
                "STREAM_GNB_SASL_PLAIN_PASSWORD or in the file that sasl_plain_password_file names."
            )
