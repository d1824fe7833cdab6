"""Read the fields that go one at a time: a label or a category, an id, a weight and a time."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from stream_gnb.errors import Fault, quoted
from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.table import Column, Table, as_list
from stream_gnb.model import Bools, Coded, Floats
from stream_gnb.plan.numbers import NumberReader
from stream_gnb.plan.plan import Plan
from stream_gnb.plan.roles import PART_ROLES, Role
from stream_gnb.plan.values import as_json, id_of_key, key_text, label_of, text_of

MOST_KEY_BYTES = 2**16  # A prediction repeats the key and the id, and must fit in a message.
LONGEST_ID = 4096

_WHOLE_WITH_COMMA = re.compile(r"^\s*(-?[0-9]+),0\s*$")


class PartReader:
    """A column of None is a field that no record of the batch has."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._paths = plan, {role: plan.column(role) for role in PART_ROLES}
        self.numbers = NumberReader(plan.missing, only_in_text=not plan.guessed)
        self._placeholders = frozenset(self.numbers.placeholders if plan.guessed else ())
        self._has_decimal_commas = plan.has_decimal_commas

    def reads(self, role: Role) -> bool:
        return self._paths[role] is not None

    def coded(self, column: Column) -> Coded:
        """The values stay as they are spelt, since `canonical` needs the model's own to choose among."""
        if isinstance(column, pl.Series) and not column.dtype.is_float():
            text = text_of(column)
            distinct = text.drop_nulls().unique(maintain_order=True)
            codes = text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
            coded = Coded(distinct.to_list(), codes)
        else:
            coded = Coded.of(values := as_list(column))
            if as_json(list(coded.values)) != coded.values:
                coded = Coded.of(as_json(values))
        if self._has_decimal_commas:
            values = [_WHOLE_WITH_COMMA.sub(r"\1", v) if type(v) is str else v for v in coded.values]
            coded = Coded(values, coded.codes)
        if self._placeholders:
            missing = [
                code for code, value in enumerate(coded.values) if label_of(value) in self._placeholders
            ]
            coded = Coded(coded.values, np.where(coded.among(missing), -1, coded.codes))
        return coded

    def weights(self, column: Column | None, count: int, faults: dict[int, Fault]) -> Floats | None:
        if not self.reads(Role.WEIGHT):
            return None
        column = [None] * count if column is None else column
        weights, wrong = self._numbers(Role.WEIGHT, column)
        for row in wrong:
            reason = f"{quoted(self._paths[Role.WEIGHT])} is {quoted(column[row])}, which is not a number."
            faults.setdefault(row, Fault("weight", f"{reason} Fix the value."))
        return np.where(np.isnan(weights), 1.0, weights)

    def times(self, column: Column | None, table: Table, faults: dict[int, Fault]) -> Floats | None:
        """A topic's clock is its records' stamps, and a file's is a field."""
        if table.records and table.records.times is not None:
            return np.ascontiguousarray(table.records.times, np.float64)
        if (style := self._plan.time_style) is None:
            return None
        if column is None:
            return np.full(len(table), np.nan)
        if isinstance(column, pl.Series) and column.dtype in (pl.Date, pl.Datetime):
            return (column.alias("time").dt.epoch("us") / 1e6).to_numpy()
        if style.formats:
            seconds, left = np.full(len(table), np.nan), list(range(len(table)))
        else:
            numbers, left = self._numbers(Role.TIME, column)
            seconds = numbers * style.unit
        if left:
            text = text_of(column).gather(left).str.strip_chars()
            read = style.read(text)
            seconds[left] = read.to_numpy()
            for index in (read.is_null() & ~text.is_in(self._plan.missing)).arg_true():
                problem = f"is {quoted(text[index])}, which is not a time like the others"
                reason = f"{quoted(self._paths[Role.TIME])} {problem}. Fix the value, or pass `time_format`."
                faults.setdefault(left[index], Fault("time", reason))
        return seconds

    def ids(
        self, own: Column | None, of_event: Column | None, table: Table, late: Bools, faults: dict[int, Fault]
    ) -> Sequence[Any] | None:
        """A `late` record, which is no event, takes the id `of_event`, else its own, else its key.

        So does an insert that has no id: Debezium's key is the table's primary key, whatever its name.
        """
        keys = (table.records and table.records.keys) or ()
        if max(map(len, filter(None, keys)), default=0) > MOST_KEY_BYTES:
            fault = Fault("limit", f"The key is over {MOST_KEY_BYTES:,} bytes. Use a shorter one.")
            faults |= {row: fault for row, key in enumerate(keys) if key and len(key) > MOST_KEY_BYTES}
        keys, id_of = (table.keys or keys, id_of_key) if self._plan.guessed else (keys, key_text)
        may_take_key = late | (table.kinds == Kind.INSERT)
        if self._plan.id_from_key and keys:
            own = list(map(id_of, keys))
        elif own is None and not (self.reads(Role.ID) or may_take_key.any()):
            return None
        ids = [None] * len(table) if own is None else self._checked(own, faults)
        if not may_take_key.any() or (of_event is None and None not in as_list(ids)):
            return ids if table.records is None else as_list(ids)  # type: ignore[return-value]
        found = list(as_list(ids))
        stated = found
        if of_event is not None:
            of_late = [id if is_late else None for id, is_late in zip(as_list(of_event), late, strict=True)]
            stated = as_list(self._checked(of_late, faults))
        for row in np.flatnonzero(may_take_key).tolist():
            if stated[row] is not None:
                found[row] = stated[row]
            elif found[row] is None and keys:
                found[row] = id_of(keys[row])
        return found

    def _numbers(self, role: Role, column: Column) -> tuple[Floats, list[int]]:
        numbers, wrong = self.numbers.read([column], self._plan.style_of(self._paths[role] or ""))
        return numbers, wrong.tolist()

    def _checked(self, ids: Column, faults: dict[int, Fault]) -> Column:
        """Spaces around an id are dropped, and empty text is no id."""
        if isinstance(ids, pl.Series):
            if ids.dtype.is_integer() or ids.dtype.is_float():
                return ids
            ids = text_of(ids).str.strip_chars().replace("", None)
            if not (ids.str.len_chars() > LONGEST_ID).any():
                return ids
        types = set(map(type, ids := as_list(ids)))
        if types <= {int, type(None)}:
            return ids
        if self._plan.guessed:
            ids = list(map(str.strip, ids)) if types == {str} else as_json(ids)
            if types != {str} or not all(ids):
                ids = [id.strip() or None if type(id) is str else id for id in ids]
        if not types <= {str, type(None)} or max(map(len, filter(None, ids)), default=0) > LONGEST_ID:
            for row, id in enumerate(ids):
                if type(id) in (dict, list) or (type(id) is str and len(id) > LONGEST_ID):
                    advice = f"Point `id` at a number or at text of up to {LONGEST_ID:,} characters."
                    faults.setdefault(row, Fault("id", f"The id is {quoted(id)}. {advice}"))
        return ids
