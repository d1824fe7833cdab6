"""The fields and headers that are copied to the predictions."""

from collections.abc import Sequence
from typing import Any

from stream_gnb.formats.table import Declared, Table, as_list
from stream_gnb.plan.names import find_column, is_within, unwrapped
from stream_gnb.plan.plan import Plan
from stream_gnb.plan.values import first_given, key_text


class Keeper:
    def __init__(self, plan: Plan, paths: Sequence[str], headers: Sequence[str]) -> None:
        self._paths, self._headers = {path: _spellings(plan, path) for path in paths}, headers

    def read(self, table: Table) -> dict[str, Sequence[Any]]:
        kept: dict[str, Sequence[Any]] = {}
        for path, spellings in self._paths.items():
            columns = [values for spelt in spellings if (values := _values(table, spelt)) is not None]
            kept[path] = as_list(first_given(columns)) if columns else [None] * len(table)
        headers = (table.records and table.records.headers) or {}
        for name in self._headers:
            kept[name] = list(map(key_text, headers.get(name) or [None] * len(table)))
        return kept


def _spellings(plan: Plan, path: str) -> list[str]:
    """The paths that a setting may mean, from the top or inside the features."""
    names = [path, unwrapped(path) or path]
    names += filter(None, [find_column(names[-1], plan.columns or list(plan.roles))])
    names += [spelt for spelt, name in plan.spellings.items() if name in names]
    return list(dict.fromkeys([*names, *(f"{plan.features or 'features'}.{name}" for name in names)]))


def _values(table: Table, path: str) -> list[Any] | None:
    """Each record's value at the path, with an object or a list put together again."""
    inside = [name for name in table.names if is_within(name, [path])]
    if inside == [path] or not inside:
        return as_list(table.column(path)) if inside else None
    keys = dict.fromkeys(name[len(path) + 1 :].partition(".")[0] for name in inside if name != path)
    inner = [_values(table, f"{path}.{key}") or [] for key in keys]
    objects = [
        {k: v for k, v in zip(keys, row, strict=True) if v is not None} for row in zip(*inner, strict=True)
    ]
    is_list = table.declared.get(path) == Declared.LIST
    whole = [(list(item.values()) if is_list else item) or None for item in objects]
    return as_list(first_given([whole, table.column(path)]))
