"""Give the Arrow arrays of a batch decoder their logical types, as columns named by dotted paths."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from stream_gnb.formats.decoder import Columns
from stream_gnb.formats.logical import MICROSECOND, Fields, Leaf, Moment

# The years 1 to 9999, in microseconds since 1970.
_CALENDAR = (-62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1)


def columns_of(arrays: Sequence[pa.Array], record: Any) -> Columns:
    null_records = {}

    def columns(arrays: Sequence[pa.Array], record: Fields, prefix: str) -> Iterator[pl.Series]:
        for array, (name, logical) in zip(arrays, record.fields.items(), strict=True):
            if isinstance(logical, Fields):
                if array.null_count:
                    null_records[prefix + name] = pl.Series(array.is_null()).to_numpy()
                yield from columns(array.flatten(), logical, f"{prefix}{name}.")
            else:
                yield _column(array, logical).alias(prefix + name)

    return Columns(pl.DataFrame(list(columns(arrays, record, ""))), null_records)


def _column(array: pa.Array, logical: Any) -> pl.Series:
    if isinstance(logical, Leaf) and logical.is_binary:
        array = array.view(_binary(array.type))
    array.validate(full=True)  # pyruhvro does not check that text is UTF-8.
    if pa.types.is_temporal(array.type):
        array = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
    column = pl.Series(array)
    if isinstance(logical, Moment):
        return _moments(column.cast(pl.Int64), logical.unit)
    if isinstance(logical, Leaf):
        read = logical.read
        values = [None if value is None else read(value) for value in column.to_list()]
        return pl.Series(values, strict=False)
    return column


def _moments(counts: pl.Series, unit: int) -> pl.Series:
    if unit < MICROSECOND:
        counts, unit = counts // (MICROSECOND // unit), MICROSECOND
    microseconds = unit // MICROSECOND
    first, last = (limit // microseconds for limit in _CALENDAR)
    if not (fits := counts.is_between(first, last)).all():
        counts = counts.set(~fits, None)
    return (counts * microseconds).cast(pl.Datetime("us", "UTC"))


def _binary(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_binary(field.type)) for field in kind])
    return pa.binary() if kind == pa.string() else kind
