"""The logical types of Kafka Connect and Debezium, which their schemas name in every format."""

import base64
import re
from collections.abc import Mapping
from typing import Any

from stream_gnb.formats import logical as types
from stream_gnb.formats.logical import DAY, MICROSECOND, MILLISECOND, NANOSECOND, Leaf, Logical, Moment
from stream_gnb.formats.table import Declared

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_TIME_AS_TEXT = Leaf(declared=Declared.TIME)
_BY_NAME: dict[str, Logical] = {
    "org.apache.kafka.connect.data.Date": Moment(DAY),
    "org.apache.kafka.connect.data.Time": types.time_of_day(MILLISECOND),
    "org.apache.kafka.connect.data.Timestamp": Moment(MILLISECOND),
    "io.debezium.data.Enum": types.CATEGORY,
    "io.debezium.data.VariableScaleDecimal": types.VARIABLE_DECIMAL,
    "io.debezium.time.Date": Moment(DAY),
    "io.debezium.time.Time": types.time_of_day(MILLISECOND),
    "io.debezium.time.MicroTime": types.time_of_day(MICROSECOND),
    "io.debezium.time.NanoTime": types.time_of_day(NANOSECOND),
    "io.debezium.time.Timestamp": Moment(MILLISECOND),
    "io.debezium.time.MicroTimestamp": Moment(MICROSECOND),
    "io.debezium.time.NanoTimestamp": Moment(NANOSECOND),
    "io.debezium.time.IsoDate": _TIME_AS_TEXT,
    "io.debezium.time.IsoTime": _TIME_AS_TEXT,
    "io.debezium.time.IsoTimestamp": _TIME_AS_TEXT,
    "io.debezium.time.ZonedTime": _TIME_AS_TEXT,
    "io.debezium.time.ZonedTimestamp": _TIME_AS_TEXT,
}
_SHORT_PADDED_BASE64 = re.compile(r"([A-Za-z0-9+/]{4}){0,2}[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=")


def named_type(name: Any, parameters: Any) -> Logical | None:
    if name == _DECIMAL:
        scale = str(parameters.get("scale")) if isinstance(parameters, Mapping) else ""
        return types.decimal(int(scale)) if re.fullmatch("-?[0-9]{1,9}", scale) else None
    return _BY_NAME.get(name) if isinstance(name, str) else None


def logical_of(schema: Any) -> Logical | None:
    """For the schema in an envelope. It came in a record, so it may be anything."""
    if type(schema) is not dict:
        return None
    if (named := named_type(schema.get("name"), schema.get("parameters"))) is not None:
        return named
    if type(fields := schema.get("fields")) is list:
        return types.Fields(
            {str(field.get("field")): logical_of(field) for field in fields if type(field) is dict}
        )
    return types.items_of(logical_of(schema.get("items") or schema.get("values")))


def looks_like_decimal(text: str) -> bool:
    """Whether text is like "BOI=", which is how Connect writes 12.50 in JSON. Only a schema has the scale."""
    if not _SHORT_PADDED_BASE64.fullmatch(text):
        return False
    return base64.b64encode(base64.b64decode(text)).decode() == text
