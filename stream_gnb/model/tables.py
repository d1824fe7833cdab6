"""Turns what callers pass (mappings, arrays, frames and series) into `Rows`."""

import contextlib
import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_gnb.errors import InvalidObservation, listed, quoted
from stream_gnb.model.accumulator import Accumulator
from stream_gnb.model.layout import Floats
from stream_gnb.model.names import Feature, is_missing
from stream_gnb.model.rows import Coded, Rows
from stream_gnb.model.screening import not_a_number, too_large

NUMERIC_KINDS = "fiub"


def rows_of_mapping(model: Accumulator, x: Mapping[Any, Any]) -> Rows:
    if not hasattr(x, "items"):
        raise InvalidObservation(f"x is {quoted(x)}. Pass a mapping of feature names to values.")
    numbers = {name: _number(name, value) for name, value in x.items() if name not in model.slots}
    numbers = {name: value for name, value in numbers.items() if not math.isnan(value)}
    categories = {name: Coded.of([v]) for name, v in x.items() if name in model.slots and not is_missing(v)}
    order = [name for name, _ in x.items() if name in numbers or name in categories]
    return Rows(list(numbers), np.array([list(numbers.values())]), categories, order=order)


def rows_of_table(model: Accumulator, table: Any) -> Rows:
    if isinstance(table, np.ndarray | list | tuple):
        return _rows_of_array(model, _array(table))
    if not model.slots and (rows := _rows_of_numeric_frame(table)) is not None:
        return rows
    import narwhals as nw  # Slow to import, and arrays do not need it.

    try:
        frame = nw.from_native(table, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InvalidObservation("X has two columns of the same name. Rename one.") from None
    if not isinstance(frame, nw.DataFrame):
        return _rows_of_array(model, _array(table))
    columns = (_series_values(column, column.name in model.slots) for column in frame.iter_columns())
    return _rows_of_columns(model, frame.columns, columns, len(frame))


def teaching(rows: Rows, y: Any, w: Any, t: Any) -> Rows:
    """Give rows their labels, weights and times."""
    rows.labels = _coded(_column("y", y, len(rows)))
    if (missing := np.flatnonzero(rows.labels.codes < 0)).size:
        raise InvalidObservation(
            f"{row_prefix(rows, missing[0])}The label is missing. Learn only labelled rows."
        )
    rows.weights = None if w is None else _numbers("w", _column("w", w, len(rows), one_for_all=True))
    rows.times = None if t is None else _seconds(_column("t", t, len(rows), one_for_all=True))
    return rows


def row_prefix(rows: Rows | NDArray[Any], row: int) -> str:
    return f"Row {row}: " if len(rows) > 1 else ""


def _rows_of_array(model: Accumulator, array: NDArray[Any]) -> Rows:
    if array.ndim != 2:
        problem = f"has the shape {array.shape}" if array.ndim else f"is a {type(array.item()).__name__}"
        raise InvalidObservation(
            f"X {problem}. Pass a dense 2-D array or a frame, with a row per observation."
        )
    names: Sequence[Feature] = list(model.features) or range(array.shape[1])
    if len(names) != array.shape[1]:
        raise InvalidObservation(
            f"X has {array.shape[1]} columns, but the model has {len(names)} features: {listed(names)}. "
            "Pass those in that order, or pass a frame."
        )
    if not model.features and (absent := [name for name in model.slots if name not in names]):
        raise InvalidObservation(
            f"categorical names {listed(absent)}, but an array's columns are 0 to {len(names) - 1}. "
            "Pass a frame, or list positions in categorical."
        )
    if array.dtype.kind in NUMERIC_KINDS and not model.slots:
        return Rows(names, array)
    return _rows_of_columns(model, names, iter(array.T), len(array))


def _rows_of_numeric_frame(frame: Any) -> Rows | None:
    """A pandas or polars frame of plain numbers, in one step. One block of them is not even copied."""
    if type(frame).__name__ != "DataFrame" or not hasattr(frame, "dtypes"):
        return None
    if not all(str(dtype).lower().startswith(("float", "int", "uint")) for dtype in set(frame.dtypes)):
        return None
    names, array = list(frame.columns), np.asarray(frame)
    plain = array.dtype.kind in NUMERIC_KINDS and len(set(names)) == len(names) > 0
    return Rows(names, array) if plain else None


def _rows_of_columns(
    model: Accumulator, names: Sequence[Feature], columns: Iterable[Any], count: int
) -> Rows:
    numeric = {name: j for j, name in enumerate(name for name in names if name not in model.slots)}
    values, categories = np.empty((count, len(numeric)), order="F"), {}
    for name, column in zip(names, columns, strict=True):
        if name in numeric:
            values[:, numeric[name]] = _numbers(name, column)
        else:
            categories[name] = _coded(column)
    return Rows(list(numeric), values, categories, order=names)


def _series_values(series: Any, exact: bool) -> NDArray[Any]:
    """With `exact`, integers beside a null stay integers."""
    dtype = series.dtype
    if (dtype.is_numeric() or dtype.is_boolean()) and not (exact and series.null_count()):
        return np.asarray(series.to_numpy())
    return _objects(series.to_list())


def _array(values: Any) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), None, values.data)  # type: ignore[call-overload]
    if isinstance(values, list | tuple):
        return np.array(values, object)  # Else numpy makes text of numbers that stand beside text.
    return np.asarray(values)


def _objects(values: Sequence[Any]) -> NDArray[Any]:
    return np.fromiter(values, object, len(values))


def _column(name: str, values: Any, count: int, one_for_all: bool = False) -> NDArray[Any]:
    if isinstance(values, list | tuple):
        column = _objects(values)
    elif isinstance(values, np.ndarray) or not hasattr(values, "__len__"):
        column = _array(values)
    elif (
        column := np.asarray(values)
    ).dtype.kind not in "iub":  # Those have no nulls, and need no more care.
        import narwhals as nw

        series = nw.from_native(values, series_only=True, pass_through=True)
        column = _series_values(series, exact=True) if isinstance(series, nw.Series) else column
    if one_for_all and not column.ndim:
        return np.repeat(column, count)
    if column.shape != (count,):
        raise InvalidObservation(
            f"{name} has the shape {column.shape}, for {count} rows. Pass one value per row."
        )
    return column


def _coded(column: NDArray[Any]) -> Coded:
    if column.dtype.kind == "b":
        return Coded([False, True], column.astype(np.int64))
    if column.dtype.kind in "iu" and len(column):
        lowest, highest = int(column.min()), int(column.max())
        if highest - lowest < min(len(column), 1000) and highest < 2**63:  # No hashing needed.
            codes = (
                np.subtract(column, lowest, dtype=np.int64) if lowest else column.astype(np.int64, copy=False)
            )
            return Coded(range(lowest, highest + 1), codes)
    return Coded.of(list(column) if column.dtype.kind in "mM" else column.tolist())


def _seconds(column: NDArray[Any]) -> Floats:
    """A date and time counts in seconds since 1970, and is in UTC unless it has a zone."""
    if column.dtype.kind == "M":
        return (column - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if column.dtype.kind == "O" and not set(map(type, column)) <= {float, int}:
        column = _objects(list(map(_as_seconds, column)))
    return _numbers("t", column)


def _as_seconds(time: Any) -> Any:
    if isinstance(time, np.datetime64):
        return _seconds(np.array([time]))[0]
    if isinstance(time, datetime) and time == time:  # pandas' NaT is a datetime too.
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    return time


def _numbers(name: Feature, column: NDArray[Any]) -> Floats:
    if column.dtype.kind in NUMERIC_KINDS:
        return np.require(column, np.float64, ["C", "A"])
    if column.dtype.kind == "O" and set(map(type, column)) <= {float, int, bool, type(None)}:
        with contextlib.suppress(OverflowError):
            return column.astype(np.float64)
    return np.array([_number(name, value, row_prefix(column, row)) for row, value in enumerate(column)])


def _number(name: Feature, value: Any, where: str = "") -> float:
    if is_missing(value):
        return math.nan
    if isinstance(value, int) and value.bit_length() > 1000:
        raise InvalidObservation(where + too_large(name, value))
    if not isinstance(value, np.generic | np.ndarray) or value.dtype.kind in NUMERIC_KINDS:
        with contextlib.suppress(struct.error):
            return float(struct.unpack("d", struct.pack("d", value))[0])  # Unlike float(), this refuses text.
    raise InvalidObservation(where + not_a_number(name, value))
