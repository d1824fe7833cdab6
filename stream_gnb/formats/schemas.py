"""Sort records by their schemas, and give each sort its decoder."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

from stream_gnb.errors import Fault, StreamGNBError, quoted
from stream_gnb.formats import json_schema
from stream_gnb.formats.decoder import BinaryDecoder, Documents, Json
from stream_gnb.formats.framing import head_of, message_head_of, message_indexes, schema_id, split_heads
from stream_gnb.formats.registry import Registry, Schema, UnusableSchema

if TYPE_CHECKING:
    from stream_gnb.formats.protobuf import ProtobufFile

_MOST_CACHED_SCHEMAS = 256
_LIKE_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*\{.*\}\s*", re.DOTALL)


class Part(NamedTuple):
    """The records of a batch that are read alike, or rejected alike."""

    indices: Sequence[int]
    bodies: Sequence[Any]
    decoder: Json | BinaryDecoder | Fault

    def documents(self) -> Documents:
        if isinstance(self.decoder, Fault):
            return Documents([None] * len(self.bodies), dict.fromkeys(range(len(self.bodies)), self.decoder))
        return self.decoder.documents(self.bodies)


class Schemas:
    def __init__(self, registry: Registry | None) -> None:
        self._registry = registry
        self._load = lru_cache(_MOST_CACHED_SCHEMAS)(self._fetch)

    def parts(self, values: Sequence[bytes | None]) -> Iterator[Part]:
        """Raises RegistryUnavailable."""
        for head, indices, bodies in split_heads(values, head_of):
            if not head:
                yield Part(indices, bodies, Json())
            elif self._registry is None:
                yield from _parts_without_registry(indices, bodies, schema_id(head))
            else:
                yield from self._parts_of_schema(indices, bodies, schema_id(head))

    def _parts_of_schema(
        self, indices: Sequence[int], bodies: Sequence[bytes], id: int | UUID
    ) -> Iterator[Part]:
        try:
            loaded = self._load(id)
        except UnusableSchema as error:
            loaded = _fault(id, str(error))
        if isinstance(loaded, Json | BinaryDecoder | Fault):
            yield Part(indices, bodies, loaded)
            return
        for head, inner, messages in split_heads(bodies, message_head_of):
            decoder = _or_fault(id, loaded.decoder, message_indexes(head))
            outer = indices if len(inner) == len(indices) else [indices[index] for index in inner]
            yield Part(outer, messages, decoder)

    def _fetch(self, id: int | UUID) -> "Json | BinaryDecoder | ProtobufFile | Fault":
        """An unknown id raises, and so is not cached: it may be registered later."""
        assert self._registry is not None
        return _or_fault(id, _compile, self._registry.schema(id))


def _compile(schema: Schema) -> "Json | BinaryDecoder | ProtobufFile":
    match schema.language:
        case "JSON":
            return json_schema.decoder_for(schema)
        case "AVRO":
            from stream_gnb.formats.avro import AvroDecoder

            return AvroDecoder(schema)
        case "PROTOBUF":
            from stream_gnb.formats.protobuf import ProtobufFile

            return ProtobufFile(schema)
    raise UnusableSchema(f"its type is {quoted(schema.language)}")


def _or_fault(id: int | UUID, make: Callable[[Any], Any], argument: Any) -> Any:
    try:
        return make(argument)
    except UnusableSchema as error:
        return _fault(id, str(error))
    except (StreamGNBError, MemoryError):
        raise
    except Exception as error:  # A schema is outside data, and can break a library in any way.
        return _fault(id, f"it is not valid: {quoted(repr(error))}")


def _fault(id: int | UUID, problem: str) -> Fault:
    advice = "Check that `schema_registry_url` names the registry that the record's producer uses."
    return Fault("schema", f"The record needs schema {id}, but {problem}. {advice}")


def _parts_without_registry(
    indices: Sequence[int], bodies: Sequence[bytes], id: int | UUID
) -> Iterator[Part]:
    """JSON needs no schema."""
    fault = Fault("schema", f"The record is Avro or Protobuf of schema {id}. Set `schema_registry_url`.")
    is_json = [_LIKE_JSON.fullmatch(body) is not None for body in bodies]
    for wanted, decoder in ((True, Json()), (False, fault)):
        if chosen := [i for i, found in enumerate(is_json) if found is wanted]:
            yield Part([indices[i] for i in chosen], [bodies[i] for i in chosen], decoder)
