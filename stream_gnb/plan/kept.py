"""The fields and headers that are copied to the predictions."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from stream_gnb.formats.flatten import DEEPEST_LEVEL
from stream_gnb.formats.table import Column, Declared, Table, as_list
from stream_gnb.plan.names import find_column, unwrapped
from stream_gnb.plan.numbers import NumberReader
from stream_gnb.plan.plan import Plan
from stream_gnb.plan.roles import Role
from stream_gnb.plan.values import first_given, key_text


class Keeper:
    def __init__(self, plan: Plan, paths: Sequence[str], headers: Sequence[str]) -> None:
        self._plan, self._numbers = plan, NumberReader(plan.missing)
        self._paths, self._headers = {path: _spellings(plan, path) for path in paths}, headers

    def read(self, table: Table) -> dict[str, Sequence[Any]]:
        kept: dict[str, Sequence[Any]] = {}
        for path, spellings in self._paths.items():
            columns = [values for spelt in spellings if (values := self._column(table, spelt)) is not None]
            kept[path] = as_list(first_given(columns)) if columns else [None] * len(table)
        headers = (table.records and table.records.headers) or {}
        for name in self._headers:
            kept[name] = list(map(key_text, headers.get(name) or [None] * len(table)))
        return kept

    def _column(self, table: Table, path: str) -> Column | None:
        """Delimited text has no types, so there a numeric feature is kept as the number that it reads as."""
        column, name = _values(table, path), self._plan.name_of(path)
        if (
            getattr(column, "dtype", None) != pl.String
            or self._plan.roles.get(name) != Role.NUMBER
            or table.records
        ):
            return column
        numbers, _ = self._numbers.read([column], self._plan.style_of(name))
        return pl.Series(numbers, nan_to_null=True)


def _spellings(plan: Plan, path: str) -> list[str]:
    """The paths that a setting may mean, from the top or inside the features."""
    names = [path, unwrapped(path) or path]
    names += filter(None, [find_column(names[-1], plan.columns or list(plan.roles))])
    names += [spelt for spelt, name in plan.spellings.items() if name in names]
    return list(dict.fromkeys([*names, *(plan.root + name for name in names)]))


def _values(table: Table, path: str) -> Column | None:
    """Each record's value at the path, with an object or a list put together again."""
    paths, prefix = table.paths, f"{path}."
    if not (inside := [field for field, other in enumerate(paths) if other.startswith(prefix)]):
        return table.column(path) if path in paths else None
    objects: list[dict[str, Any]] = [{} for _ in range(len(table))]
    for row, field, value in table.given(inside):
        *outer, key = paths[field].removeprefix(prefix).split(".", DEEPEST_LEVEL)
        item = objects[row]
        for step in outer:
            if type(item.get(step)) is not dict:
                item[step] = {}
            item = item[step]
        item[key] = value

    def with_lists(item: Any, path: str) -> Any:
        if type(item) is not dict:
            return item
        item = {key: with_lists(value, f"{path}.{key}") for key, value in item.items()}
        if table.declared.get(path) == Declared.LIST and item and all(map(str.isdecimal, item)):
            return [item[key] for key in sorted(item, key=lambda key: (len(key), key))]
        return item

    return first_given([[with_lists(item, path) or None for item in objects], table.column(path)])
