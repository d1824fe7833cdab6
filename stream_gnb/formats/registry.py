"""A client of a schema registry that speaks Confluent's API.

It connects to the one host in the settings. It follows no redirect and uses no proxy, so credentials go
nowhere else.
"""

import http.client
import time
from contextlib import closing, suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode, urlsplit
from uuid import UUID

import msgspec

from stream_gnb.errors import InvalidSetting, StreamGNBError, quoted
from stream_gnb.formats.registry_settings import RegistrySettings

T = TypeVar("T")

_MOST_REFERENCES = 200
_MOST_ANSWER_BYTES = 8 * 2**20
_REGISTER_PAUSES = (0, 0.1, 0.2, 0.4)  # Apicurio fails one of two who register the same schema at once.
_TIMEOUT_SECONDS = 5
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_NOT_FOUND_CODES = (40401, 40402, 40403)  # Of a subject, a version and a schema.


class RegistryUnavailable(StreamGNBError):
    """The registry is down, or refuses us. No record is at fault: wait, and read the same ones again."""


class UnusableSchema(StreamGNBError):
    """The registry lacks a schema, or has one that cannot be read. Its records are rejected."""


class Schema(NamedTuple):
    language: str  # AVRO, PROTOBUF or JSON.
    text: str
    references: dict[str, str]  # The text of each schema that it needs, by name, and after what that needs.


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Entry(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _Registered(msgspec.Struct):
    id: int


class _Problem(msgspec.Struct):
    error_code: int = 0
    message: str = ""


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        settings.tls_context(), settings.authorization()  # A wrong file is told at the start.
        self._settings = settings

    def schema(self, id: int | UUID) -> Schema:
        is_possible = isinstance(id, UUID) or 0 < id < 2**31
        entry = (
            self._entry(f"schemas/{'guids' if isinstance(id, UUID) else 'ids'}/{id}") if is_possible else None
        )
        if entry is None:
            raise UnusableSchema("the registry does not know it")
        references: dict[str, str] = {}
        self._gather(entry, references, set())
        return Schema(entry.schema_type or "AVRO", entry.schema, references)

    def register(self, subject: str, avro_schema: str) -> int:
        """The schema's id, which is the old one if the subject has that schema already."""
        path = f"subjects/{quote(subject, safe='')}/versions"
        for pause in _REGISTER_PAUSES:
            time.sleep(pause)
            status, answer = self._ask("POST", path, msgspec.json.encode({"schema": avro_schema}))
            if status < 500:
                break
        if status in (409, 422):
            raise InvalidSetting(
                f"The schema registry refused the schema for {quoted(subject)} "
                f"({quoted(_problem(answer).message)}). Send to another topic."
            )
        return self._understood(status, answer, _Registered).id

    def _gather(self, entry: _Entry, texts: dict[str, str], asked: set[str]) -> None:
        for reference in entry.references or ():
            if reference.name in asked:
                continue
            asked.add(reference.name)
            if len(asked) > _MOST_REFERENCES:
                raise UnusableSchema(f"it refers to over {_MOST_REFERENCES} others")
            subject = quote(reference.subject, safe="")
            needed = self._entry(f"subjects/{subject}/versions/{reference.version}", deleted="true")
            if needed is None:
                raise UnusableSchema(f"it refers to {quoted(reference.subject)}, which the registry lacks")
            self._gather(needed, texts, asked)
            texts[reference.name] = needed.schema

    def _entry(self, path: str, **query: str) -> _Entry | None:
        entry = self._get(f"{path}?{urlencode(query)}" if query else path)
        if entry and entry.schema_type == "PROTOBUF":
            # Confluent's registry then gives the descriptor itself, and not text that it has made from one.
            return self._get(f"{path}?{urlencode(query | {'format': 'serialized'})}")
        return entry

    def _get(self, path: str) -> _Entry | None:
        status, answer = self._ask("GET", path)
        if status == 404:
            # A wrong URL gives 404 too, and must not turn every record into a dead letter.
            if _problem(answer).error_code not in _NOT_FOUND_CODES:
                self._understood(*self._ask("GET", "schemas/types"), list[str])
            return None
        if status == 200 and len(answer) > _MOST_ANSWER_BYTES:
            raise UnusableSchema(f"it is over {_MOST_ANSWER_BYTES:,} bytes")
        return self._understood(status, answer, _Entry)

    def _understood(self, status: int, answer: bytes, shape: type[T]) -> T:
        """An answer's text is never shown, since a gateway may repeat our credentials in it."""
        if status == 200:
            with suppress(ValueError, RecursionError):
                return msgspec.json.decode(answer, type=shape)
        if status in (401, 403):
            raise self._unavailable(f"refused us (HTTP {status}). Check the credentials and their rights")
        if status >= 500 or status in (408, 429):
            raise self._unavailable(f"is failing (HTTP {status})")
        raise self._unavailable(f"does not answer as a registry (HTTP {status}). Check `schema_registry_url`")

    def _ask(self, method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        url = urlsplit(self._settings.address)
        headers = {"Accept": f"{_MEDIA_TYPE}, application/json", "Content-Type": _MEDIA_TYPE}
        if authorization := self._settings.authorization():
            headers["Authorization"] = authorization
        options: dict[str, Any] = {"timeout": _TIMEOUT_SECONDS}
        if context := self._settings.tls_context():
            options["context"] = context
        connect = http.client.HTTPSConnection if context else http.client.HTTPConnection
        try:
            with closing(connect(url.netloc, **options)) as connection:
                connection.request(method, f"{url.path}/{path}", body, headers)
                with connection.getresponse() as response:
                    return response.status, response.read(_MOST_ANSWER_BYTES + 1)
        except OSError as error:
            raise self._unavailable(f"cannot be reached ({error.strerror or error})") from None
        except http.client.HTTPException:
            raise self._unavailable("gave a broken answer. Check `schema_registry_url`") from None

    def _unavailable(self, what: str) -> RegistryUnavailable:
        return RegistryUnavailable(f"The schema registry at {self._settings.address} {what}.")


def _problem(answer: bytes) -> _Problem:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(answer, type=_Problem)
    return _Problem()
