"""Decode Protobuf: a record with Google's library, or a batch with ptars.

proto3 leaves out a 0, a false and an empty text. They are values, unless their field has presence.
"""

from collections.abc import Callable, Sequence
from datetime import date
from functools import cached_property
from typing import Any

from stream_gnb.formats import logical as types
from stream_gnb.formats.decoder import MOST_VALUES, BinaryDecoder, Columns, TooLarge
from stream_gnb.formats.extras import needing_extra
from stream_gnb.formats.logical import DAY, MICROSECOND, Fields, Leaf, Logical, Moment
from stream_gnb.formats.protobuf_schema import compiled, is_descriptor
from stream_gnb.formats.registry import Schema, UnusableSchema
from stream_gnb.formats.table import Declared

with needing_extra("protobuf"):
    import ptars
    from google.protobuf.descriptor_pool import DescriptorPool
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message_factory import GetMessageClass

    from stream_gnb.formats.arrow import columns_of

_MOST_COLUMNS = 20_000
_DEEPEST_COLUMN = 32
# An empty message in a list takes two bytes, however many fields it then has.
_MOST_VALUES_PER_BYTE = 64
_PTARS = ptars.PtarsConfig(timestamp_unit="us", time_unit="us", duration_unit="us")


def _microseconds(time: Any) -> int:
    return time.seconds * 10**6 + int(time.nanos / 1000)


def _days(day: Any) -> int | None:
    try:
        return (date(day.year, day.month, day.day) - date(1970, 1, 1)).days
    except ValueError:  # A 0 leaves a part of the date open.
        return None


_WRAPPERS = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
_FREE_FORM = ("google.protobuf.Struct", "google.protobuf.Value", "google.protobuf.ListValue")
# The messages that stand for one value: how to get what ptars makes of each, and what that means.
_SINGLE_VALUES: dict[str, tuple[Callable[[Any], Any], Logical | None]] = {
    **{f"google.protobuf.{kind}Value": (lambda wrapper: wrapper.value, None) for kind in _WRAPPERS},
    **dict.fromkeys(_FREE_FORM, (MessageToDict, None)),
    "google.protobuf.Timestamp": (_microseconds, Moment(MICROSECOND)),
    "google.protobuf.Duration": (_microseconds, Leaf(lambda microseconds: microseconds / 1e6)),
    "google.type.Date": (_days, Moment(DAY)),
    "google.type.TimeOfDay": (
        lambda time: (time.hours * 60 + time.minutes) * 60 * 10**6 + _microseconds(time),
        types.time_of_day(MICROSECOND),
    ),
    "google.type.Decimal": (lambda number: {"value": number.value}, Leaf(lambda number: number["value"])),
    "confluent.type.Decimal": (
        lambda number: {"value": number.value, "scale": number.scale},
        types.VARIABLE_DECIMAL,
    ),
}
_NOT_COLUMNAR = (*_FREE_FORM, "google.type.Date")


class ProtobufFile:
    """A schema has several messages. A record names one by indexes: [1, 0] is the second's first."""

    def __init__(self, schema: Schema) -> None:
        self._pool, files = DescriptorPool(), compiled(schema)
        for file in files:
            self._pool.Add(file)
        self._file = files[-1]
        self._lists_map_entries = is_descriptor(schema.text)
        self._decoders: dict[str, ProtobufDecoder] = {}

    def decoder(self, indexes: Sequence[int]) -> "ProtobufDecoder":
        names, messages = [self._file.package], list(self._file.message_type)
        for index in indexes:
            if not 0 <= index < len(messages):
                raise UnusableSchema("it has no message at the record's indexes")
            names.append(messages[index].name)
            nested = messages[index].nested_type
            messages = [
                message for message in nested if self._lists_map_entries or not message.options.map_entry
            ]
        name = ".".join(filter(None, names))
        if name not in self._decoders:
            self._decoders[name] = ProtobufDecoder(self._pool.FindMessageTypeByName(name))
        return self._decoders[name]


class ProtobufDecoder(BinaryDecoder):
    damage = "is not Protobuf of its schema, or is nested too deeply"

    def __init__(self, descriptor: Any) -> None:
        self._descriptor, self._message = descriptor, GetMessageClass(descriptor)
        messages: dict[str, Fields] = {}
        self.logical = _logical_of(descriptor, messages)
        self._column_count = _column_count(descriptor) if messages else None
        self._width = self._column_count or sum(len(message.fields) for message in messages.values())

    def stored_values(self, body: bytes) -> Any:
        most = min(MOST_VALUES, 4 * self._width + _MOST_VALUES_PER_BYTE * len(body))
        return _Walk(most).message(self._message.FromString(body))

    def columns(self, bodies: Sequence[bytes]) -> Columns | None:
        if self._batch_decoder is None:
            return None
        # ptars panics on some damage, so it only sees what Google's library has read and written again.
        message = self._message()
        parse, write = message.ParseFromString, message.SerializePartialToString
        checked = []
        for body in bodies:
            parse(body)
            checked.append(write())
        return columns_of(self._batch_decoder.list_to_record_batch(checked).columns, self.logical)

    @cached_property
    def _batch_decoder(self) -> Any:
        if not self._column_count:
            return None
        return ptars.HandlerPool([self._descriptor.file], _PTARS).get_for_message(self._descriptor)


class _Walk:
    """Turns one record into dicts and lists."""

    def __init__(self, most_values: int) -> None:
        self._values_left = most_values

    def message(self, message: Any) -> Any:
        descriptor = message.DESCRIPTOR
        if single := _SINGLE_VALUES.get(descriptor.full_name):
            return single[0](message)
        return {field.name: self._field(message, field) for field in descriptor.fields}

    def _field(self, message: Any, field: Any) -> Any:
        if field.has_presence and not message.HasField(field.name):
            return None
        value = getattr(message, field.name)
        item = _item_of(field)
        inner = item.message_type
        count = len(value) if field.is_repeated else 1
        self._values_left -= count * (1 + len(inner.fields)) if inner else count
        if self._values_left < 0:
            raise TooLarge
        if not field.is_repeated:
            return self.message(value) if inner else value
        if item is not field:
            return {str(key): self.message(value[key]) if inner else value[key] for key in sorted(value)}
        return list(map(self.message, value) if inner else value)


def _item_of(field: Any) -> Any:
    """For a map, the field of its values."""
    is_map = field.message_type and field.message_type.GetOptions().map_entry
    return field.message_type.fields_by_name["value"] if is_map else field


def _logical_of(message: Any, known: dict[str, Fields]) -> Logical | None:
    if message.full_name in _SINGLE_VALUES:
        return _SINGLE_VALUES[message.full_name][1]
    if message.full_name not in known:
        record = known[message.full_name] = Fields({})  # Its fields may lead back to it.
        for field in message.fields:
            item = _item_of(field)
            logical = _logical_of(item.message_type, known) if item.message_type else _enum(item.enum_type)
            record.fields[field.name] = types.items_of(logical) if field.is_repeated else logical
    return known[message.full_name]


def _enum(enum: Any) -> Leaf | None:
    if enum is None:
        return None
    names = {value.number: value.name for value in reversed(enum.values)}
    return Leaf(lambda number: names.get(number) or str(number), Declared.CATEGORY)


def _column_count(top: Any) -> int | None:
    """None unless it is a tree of bounded size, whose lists hold only plain values."""
    level, count = [top], 0
    for _ in range(_DEEPEST_COLUMN):
        fields = [field for message in level for field in message.fields]
        count += len(fields)
        if count > _MOST_COLUMNS or any(f.is_repeated and (f.message_type or f.enum_type) for f in fields):
            return None
        level = [field.message_type for field in fields if field.message_type]
        if any(message.full_name in _NOT_COLUMNAR or not message.fields for message in level):
            return None
    return None if level else count
