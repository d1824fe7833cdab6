"""Logical types: what a schema says that stored values mean, such as a time, a decimal or a category.

Avro, Protobuf, JSON Schema and Connect each translate their schemas into one tree of these. None stands for
a value that means what it is.
"""

import base64
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from stream_gnb.formats.table import Declared, Table

DAY, MILLISECOND, MICROSECOND, NANOSECOND = 86_400 * 10**9, 10**6, 10**3, 1  # In nanoseconds.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_DECIMAL_BYTES = 512
_LARGEST_SCALE = 1_000


class Leaf(NamedTuple):
    """One value. In JSON it may be of any type, so `read` gives back what it does not expect."""

    read: Callable[[Any], Any] = lambda value: value
    declared: Declared | None = None
    is_binary: bool = False


class Moment(NamedTuple):
    """A count of units since 1970. One outside the calendar, like PostgreSQL's infinity, is missing."""

    unit: int
    declared: Declared = Declared.TIME

    def read(self, count: Any) -> Any:
        if type(count) is not int:
            return count
        with suppress(OverflowError):
            return _EPOCH + timedelta(microseconds=count * self.unit // MICROSECOND)
        return None


@dataclass(eq=False)
class Fields:
    """A record's fields, in its order."""

    fields: dict[str, "Logical | None"]

    def read(self, record: Any) -> Any:
        if type(record) is dict:
            for name, read_field in self._readers:
                if (value := record.get(name)) is not None:
                    record[name] = read_field(value)
        return record

    @cached_property
    def _readers(self) -> list[tuple[str, Callable[[Any], Any]]]:
        return [(name, logical.read) for name, logical in self.fields.items() if logical is not None]


@dataclass(eq=False)
class Items:
    """A list's items, or a map's values."""

    item: "Logical"

    def read(self, items: Any) -> Any:
        if type(items) is dict:
            return {key: read(self.item, item) for key, item in items.items()}
        return [read(self.item, item) for item in items] if type(items) is list else items


@dataclass(eq=False)
class OneOf:
    """A value of one of several types, stored as the only entry of a dict, under the name of its type."""

    branches: dict[str, "Logical | None"]

    def read(self, choice: dict[str, Any]) -> Any:
        [(name, value)] = choice.items()
        return read(self.branches[name], value)


Logical: TypeAlias = Leaf | Moment | Fields | Items | OneOf

CATEGORY = Leaf(declared=Declared.CATEGORY)
BINARY = Leaf(is_binary=True)


def items_of(item: Logical | None) -> Items | None:
    return None if item is None else Items(item)


def time_of_day(unit: int) -> Leaf:
    def as_text(count: Any) -> Any:
        moment = Moment(unit).read(count)
        return moment.time().isoformat() if isinstance(moment, datetime) else moment

    return Leaf(as_text, Declared.TIME)


def decimal(scale: Any) -> Leaf:
    return Leaf(lambda digits: _decimal(digits, scale), is_binary=True)


def _decimal_with_its_scale(pair: Any) -> Any:
    return _decimal(pair.get("value"), pair.get("scale")) if type(pair) is dict else pair


VARIABLE_DECIMAL = Leaf(_decimal_with_its_scale, is_binary=True)


def _decimal(digits: Any, scale: Any) -> Any:
    """`digits` is an integer in two's complement, as bytes or base64. A whole number stays exact."""
    if type(digits) is str:
        with suppress(ValueError):
            digits = base64.b64decode(digits, validate=True)
    if type(digits) is not bytes:
        return digits
    if len(digits) > _LONGEST_DECIMAL_BYTES or type(scale) is not int or abs(scale) > _LARGEST_SCALE:
        return math.inf
    unscaled = int.from_bytes(digits, signed=True)
    try:
        if scale > 0:
            return unscaled / 10**scale
        whole = unscaled * 10**-scale
        return whole if whole.bit_length() < 64 else float(whole)
    except OverflowError:
        return math.inf


def read(logical: Logical | None, value: Any) -> Any:
    """What a stored value means. A dict is changed in place."""
    return value if logical is None or value is None else logical.read(value)


def declare(table: Table, logical: Logical | None) -> Table:
    """Tell the plan which fields are categories and which are times."""
    for name in table.names if logical is not None else ():
        for found in at(logical, name):
            if isinstance(found, Leaf | Moment) and found.declared is not None:
                table.declared[name] = found.declared
    return table


def at(logical: Logical | None, path: str) -> Iterator[Logical]:
    """The types that a dotted path may have."""
    step, _, rest = path.partition(".")
    if isinstance(logical, OneOf):
        for branch in logical.branches.values():
            yield from at(branch, path)
    elif not path:
        yield from () if logical is None else [logical]
    elif isinstance(logical, Items):
        yield from at(logical.item, rest)
    elif isinstance(logical, Fields):
        fields = logical.fields
        yield from at(fields[path], "") if path in fields else at(fields.get(step), rest)
