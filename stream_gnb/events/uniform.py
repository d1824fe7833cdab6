"""A short cut for a batch in which every record has the same keys as the first.

It decodes into structs built for those keys, which is over twice as fast as into dicts. It decides
nothing: on any record that does not fit, it gives up, and the whole batch takes the general way.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_gnb.events.features import DEEPEST_NESTING, FeatureReader, Role, plain_numbers
from stream_gnb.events.mapping import EventMapping
from stream_gnb.model import LONGEST_NAME, Coded, Feature, Rows

_FEWEST_RECORDS = 16
_MOST_KEYS = 2_000


class _Field(NamedTuple):
    key: str
    path: str  # From the top of the record.
    role: Role
    fields: tuple["_Field", ...] = ()  # Of a nested object.


class Uniform(NamedTuple):
    rows: Rows
    columns: dict[str, list[Any]]  # The fields that are not numeric features, by path.

    def column(self, path: str) -> list[Any]:
        return self.columns.get(path) or [None] * len(self.rows)


def read_uniform(values: Sequence[Any], mapping: EventMapping, reader: FeatureReader) -> Uniform | None:
    if len(values) < _FEWEST_RECORDS:
        return None
    try:
        first = msgspec.json.decode(values[0], type=dict)
        root = mapping.features or ("features" if "features" in first else "")
        shape = _Shape(mapping, reader, f"{root}." if root else "")
        fields = shape.fields(first, "", 1)
        records = list(map(_decoder(fields).decode, values))
    except (TypeError, ValueError, RecursionError):
        return None
    columns: dict[str, list[Any]] = {}
    paths, blocks = zip(*_numbers(records, fields, columns), strict=True)
    names = [path.removeprefix(shape.root) for path in chain.from_iterable(paths)]
    if not names:
        return None
    categories: dict[Feature, Coded] = {
        path.removeprefix(shape.root): Coded.of(columns[path]) for path in shape.categories
    }
    starts, places = np.arange(len(values) + 1) * len(names), np.tile(np.arange(len(names)), len(values))
    return Uniform(Rows(names, np.hstack(blocks).ravel(), categories, columns=places, starts=starts), columns)


class _Shape:
    """Lays out a record's fields. Raises ValueError for one that only the general way reads rightly."""

    def __init__(self, mapping: EventMapping, reader: FeatureReader, root: str) -> None:
        self.root, self.categories = root, list[str]()
        self._reader, self._keys = reader, 0
        self._parts = [path for path in (mapping.id, mapping.label, mapping.weight, mapping.time) if path]

    def fields(self, item: dict[str, Any], prefix: str, depth: int) -> tuple[_Field, ...]:
        self._keys += len(item)
        if (
            self._keys > _MOST_KEYS
            or depth >= DEEPEST_NESTING
            or len(prefix) > LONGEST_NAME
            or "." in "".join(item)
        ):
            raise ValueError("too large, or its paths could collide")
        # The first record may lack a label that later ones have.
        absent = [part.removeprefix(prefix) for part in self._parts if part.startswith(prefix)]
        item = item | {key: None for key in absent if key not in item and "." not in key}
        return tuple(self._field(key, prefix + key, value, depth) for key, value in item.items())

    def _field(self, key: str, path: str, value: Any, depth: int) -> _Field:
        role = self._reader.role(path.removeprefix(self.root)) if path.startswith(self.root) else Role.UNUSED
        leads_on = any(wanted.startswith(f"{path}.") for wanted in (self.root, *self._parts))
        if leads_on or role == Role.ON_THE_WAY or (role == Role.NUMBER and type(value) is dict):
            if type(value) is not dict or not value or path in self._parts or role == Role.CATEGORY:
                raise ValueError("an object was expected")
            return _Field(key, path, Role.ON_THE_WAY, self.fields(value, f"{path}.", depth + 1))
        if role == Role.CATEGORY:
            self.categories.append(path)
        return _Field(key, path, role)


@lru_cache(maxsize=16)
def _decoder(fields: tuple[_Field, ...]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(_struct(fields))


def _struct(fields: tuple[_Field, ...]) -> type:
    def declared(field: _Field) -> tuple[Any, ...]:
        if field.fields:
            return (_struct(field.fields),)
        return {Role.NUMBER: (float | bool | None,), Role.CATEGORY: (Any,), Role.UNUSED: (Any, None)}[
            field.role
        ]

    declarations: list[Any] = [(f"field{index}", *declared(field)) for index, field in enumerate(fields)]
    return msgspec.defstruct(
        "Record",
        declarations,
        rename={f"field{index}": field.key for index, field in enumerate(fields)},
        forbid_unknown_fields=True,
        kw_only=True,
        gc=False,
    )


def _numbers(
    records: list[Any], fields: tuple[_Field, ...], columns: dict[str, list[Any]]
) -> Iterator[tuple[list[str], Any]]:
    """The numeric features' paths and values, an object at a time. Other fields go into `columns`."""
    flat, width = list(chain.from_iterable(map(msgspec.structs.astuple, records))), len(fields)
    for index, field in reversed(list(enumerate(fields))):
        if field.role != Role.NUMBER:
            columns[field.path] = flat[index::width]
            del flat[index::width]
            width -= 1
    paths = [field.path for field in fields if field.role == Role.NUMBER]
    yield paths, plain_numbers(flat)[0].reshape(len(records), width)
    for field in fields:
        if field.fields:
            yield from _numbers(columns.pop(field.path), field.fields, columns)
