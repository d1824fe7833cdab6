"""The logical types in a JSON Schema. Records are not validated against it: their producer has done that."""

from typing import Any
from urllib.parse import unquote

import msgspec

from stream_gnb.formats import logical as types
from stream_gnb.formats.connect import named_type
from stream_gnb.formats.decoder import Json
from stream_gnb.formats.logical import Fields, Leaf, Logical
from stream_gnb.formats.registry import Schema
from stream_gnb.formats.table import Declared


def decoder_for(schema: Schema) -> Json:
    files = {name: msgspec.json.decode(text) for name, text in schema.references.items()}
    top = msgspec.json.decode(schema.text)
    translation = _Translation(files)
    return Json(translation.of(top, top), converts=translation.has_connect_types)


class _Translation:
    def __init__(self, files: dict[str, Any]) -> None:
        self._files = files
        self.has_connect_types = False
        self._known: dict[int, Logical | None] = {}  # By the identity of a part, since parts may form a loop.

    def of(self, part: Any, file: Any) -> Logical | None:
        if type(part) is not dict:
            return None
        if id(part) not in self._known:
            self._known[id(part)] = None
            self._known[id(part)] = self._translated(part, file)
        return self._known[id(part)]

    def _translated(self, part: dict[str, Any], file: Any) -> Logical | None:
        if (named := named_type(part.get("title"), part.get("connect.parameters"))) is not None:
            self.has_connect_types = True
            return named
        if "enum" in part:
            return types.CATEGORY
        if part.get("format") in ("date-time", "date", "time"):
            return Leaf(declared=Declared.TIME)
        if "items" in part:
            return types.items_of(self.of(part["items"], file))
        record = self._known[id(part)] = Fields({})
        for name, field in part.get("properties", {}).items():
            record.fields[name] = self.of(field, file)
        others = [self.of(other, file) for key in ("allOf", "anyOf", "oneOf") for other in part.get(key, ())]
        if "$ref" in part:
            others.append(self.of(*self._referred(part["$ref"], file)))
        others = [other for other in others if other is not None]
        if len(others) == 1 and not record.fields:
            return others[0]
        for other in others:
            if isinstance(other, Fields):
                record.fields = other.fields | record.fields
        return record if record.fields else next(iter(others), None)

    def _referred(self, reference: str, file: Any) -> tuple[Any, Any]:
        """Only the registry's own references are followed. A URL is never fetched."""
        name, _, pointer = reference.partition("#")
        part = file = self._files.get(name) if name else file
        for step in pointer.split("/")[1:]:
            key = unquote(step).replace("~1", "/").replace("~0", "~")
            part = part.get(key) if type(part) is dict else None
        return part, file
