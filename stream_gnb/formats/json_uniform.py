"""A short cut for a batch of JSON records that have nearly the same fields.

It decodes into structs built for those fields, which is over twice as fast as into dicts. It decides
nothing: if the records do not fit, it gives up, and the whole batch takes the general way.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from itertools import chain
from operator import iadd
from typing import Any, NamedTuple

import msgspec

from stream_gnb.formats.flatten import DEEPEST_LEVEL, LONGEST_PATH, Irregular, table_of_fields
from stream_gnb.formats.table import Column, Table

_FEWEST_RECORDS = 16
_MOST_EXAMPLES = 3
_MOST_FIELDS = 2_000
_MOST_IRREGULAR = 8  # Each costs more here than it does on the general way.


class _Field(NamedTuple):
    key: str
    fields: tuple["_Field", ...] = ()  # Of a nested object.
    irregular: bool = False


def uniform_table(values: Sequence[Any], positions: Any) -> Table | None:
    """The fields are the first record's. A record that does not fit becomes one more example of them."""
    examples: list[dict[str, Any]] = []
    records: list[Any] = []
    for _ in range(_MOST_EXAMPLES if len(values) >= _FEWEST_RECORDS else 0):
        try:
            examples.append(msgspec.json.decode(values[len(records)], type=dict))
            fields, records = _fields(examples, "", 1), []
            records.extend(map(_decoder(fields).decode, values))  # On an error it keeps those before.
            return table_of_fields(_columns(records, fields, ""), positions)
        except msgspec.ValidationError:
            continue
        except (TypeError, ValueError, RecursionError):
            break
    return None


def _fields(examples: list[dict[str, Any]], prefix: str, depth: int) -> tuple[_Field, ...]:
    if sum(map(len, examples)) > _MOST_FIELDS * len(examples) or depth >= DEEPEST_LEVEL:
        raise ValueError("too large")
    fields = []
    for key in dict.fromkeys(chain.from_iterable(examples)):
        values = [example.get(key, []) for example in examples]
        types = set(map(type, values))
        if types == {dict} and all(values) and len(prefix + key) <= LONGEST_PATH:
            fields.append(_Field(key, _fields(values, f"{prefix}{key}.", depth + 1)))
        else:
            fields.append(_Field(key, irregular=dict in types or list in types))
    return tuple(fields)


@lru_cache(maxsize=16)
def _decoder(fields: tuple[_Field, ...]) -> msgspec.json.Decoder[Any]:
    irregular = [field.irregular for field in _all(fields)]
    if not 0 < len(irregular) <= _MOST_FIELDS or sum(irregular) > _MOST_IRREGULAR:
        raise ValueError("too large or too varied")
    return msgspec.json.Decoder(_struct(fields))


def _all(fields: tuple[_Field, ...]) -> Iterator[_Field]:
    for field in fields:
        yield field
        yield from _all(field.fields)


def _struct(fields: tuple[_Field, ...]) -> type:
    def declared(field: _Field) -> tuple[Any, ...]:
        if field.irregular:
            return Any, msgspec.UNSET
        return (_struct(field.fields) if field.fields else float | int | bool | str | None,)

    declarations: list[Any] = [(f"field{index}", *declared(field)) for index, field in enumerate(fields)]
    return msgspec.defstruct(
        "Record",
        declarations,
        rename={f"field{index}": field.key for index, field in enumerate(fields)},
        forbid_unknown_fields=True,
        kw_only=True,
        gc=False,
    )


def _columns(
    records: list[Any], fields: tuple[_Field, ...], prefix: str
) -> Iterator[tuple[str, Column | Irregular]]:
    flat: list[Any] = reduce(iadd, map(msgspec.structs.astuple, records), [])
    for index, field in enumerate(fields):
        path, values = prefix + field.key, flat[index :: len(fields)]
        if field.fields:
            yield from _columns(values, field.fields, f"{path}.")
        else:
            yield path, Irregular(values, absent=msgspec.UNSET) if field.irregular else values
