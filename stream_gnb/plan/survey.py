"""Which fields of a sample could be features, and the role that each looks to have."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
import polars as pl
from msgspec.structs import replace

from stream_gnb.formats.connect import looks_like_decimal
from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.table import Declared, Table
from stream_gnb.model import MOST_FEATURES, Bools
from stream_gnb.plan.errors import PlanError
from stream_gnb.plan.faults import is_past_limit
from stream_gnb.plan.guess import guess_roles
from stream_gnb.plan.mapping import EventMapping
from stream_gnb.plan.names import is_within
from stream_gnb.plan.plan import Plan
from stream_gnb.plan.roles import Role
from stream_gnb.plan.sample import late_labels, some_records, text_cells
from stream_gnb.plan.shapes import flat_and_empty, misread

_DECLARED_ROLES = {
    Declared.CATEGORY: Role.CATEGORY,
    Declared.TIME: Role.DATE,
    Declared.METADATA: Role.IGNORED,
}
_MANY_CATEGORIES = 100
_YEAR_MONTH_DAY = ((1900, 2100), (1, 12), (1, 31))
_ITEM = re.compile(r"(?P<list>.+?)(\.[0-9]+)+(?P<field>\..+)?")


def without_misread(sample: Table, outline: Plan, mapping: EventMapping, saved: Mapping[str, Role]) -> Table:
    """Records whose shape is not read say nothing about the fields. If they are most, there is no plan."""
    roles = dict(saved) | {outline.name_of(name): Role.IGNORED for name in mapping.ignore}
    plan = replace(outline, roles=roles | {mapping.id: Role.ID, mapping.label: Role.LABEL})
    faults = misread(sample, plan, plan.having(Role.LABEL))
    if len(faults) * 2 > len(sample):
        raise PlanError(faults[first := min(faults)].reason, int(sample.positions[first]))
    return some_records(sample, ~np.isin(np.arange(len(sample)), list(faults)))


def guess_fields(sample: Table, outline: Plan, fixed: bool) -> tuple[dict[str, Role], pl.DataFrame]:
    """The roles by name, and the cells that they were guessed from. `outline` has only the parts' roles."""
    late = late_labels(sample, *map(outline.column, (Role.LABEL, Role.ID, Role.LABEL_ID)))
    flat, _ = flat_and_empty(sample, outline)
    names, cells = _features(sample, outline, ~late, flat)
    if not fixed and len(names) > MOST_FEATURES:  # The rest are read like fields that come later.
        names = dict(islice(names.items(), MOST_FEATURES))
        cells = cells.filter(pl.col("column").is_in(list(names.values())))
    roles = guess_roles(cells, dict.fromkeys(names.values())) | dict(_by_type(sample, names, cells))
    lists = {outline.name_of(path) for path, kind in sample.declared.items() if kind == Declared.LIST}
    roles = _without_unused_lists(roles, lists, _dates_among(lists, cells))
    if fixed:
        return roles, cells

    # What lies inside a label or an id is no feature, nor is what only a late label brings.
    parts = set(map(outline.name_of, outline.roles))
    roles |= {name: Role.IGNORED for name in roles if is_within(name, parts)}
    labels = some_records(sample, late & flat & (sample.kinds == Kind.EVENT))
    brought = (outline.name_of(path) for path in labels.names if path not in sample.columns)
    roles |= {name: Role.LABELS_ONLY for name in brought if name not in roles}
    if sum(role == Role.CATEGORY for role in roles.values()) > _MANY_CATEGORIES:
        # Every row has room for every category, so those that few records have would take most of the memory.
        rare = cells["column"].value_counts().filter(pl.col("count") * 20 < len(sample))["column"]
        roles |= {name: Role.UNSEEN for name in rare if roles.get(name) == Role.CATEGORY}
    return {name: role for name, role in roles.items() if not is_past_limit(name)}, cells


def _features(
    sample: Table, outline: Plan, events: Bools, flat: Bools
) -> tuple[dict[str, str], pl.DataFrame]:
    """The name for each path at which an event has a feature, and those features' cells."""
    frames, paths = [text_cells(sample, {}, ())], set[str]()
    for chosen, prefix in ((events & ~flat, outline.root), (events & flat, "")):
        if chosen.any() or not len(sample):  # A header alone shows the columns too.
            some = some_records(sample, chosen)
            names = {path: outline.name_of(path) for path in some.names if path.startswith(prefix)}
            frames.append(text_cells(some, names, outline.missing))
            paths.update(names)
    return {path: outline.name_of(path) for path in sample.names if path in paths}, pl.concat(frames)


def _by_type(sample: Table, names: dict[str, str], cells: pl.DataFrame) -> Iterator[tuple[str, Role]]:
    """The roles that the values' types settle."""
    if (sample.kinds == Kind.INSERT).any():
        # Connect's decimals look like words. As numbers they are rejected, with the setting that mends them.
        padded = cells.filter(pl.col("text").str.ends_with("=")).select("column", "text")
        yield from ((name, Role.NUMBER) for name, text in padded.iter_rows() if looks_like_decimal(text))
    fields = zip(sample.cells.fields.tolist(), sample.cells.values, strict=True)
    opaque = {sample.cells.names[field] for field, value in fields if type(value) is bytes}
    for path, name in names.items():
        dtype = getattr(sample.columns.get(path), "dtype", pl.Null)
        if path in opaque or dtype.is_nested() or dtype == pl.Binary:
            yield name, Role.NESTED
        elif (declared := sample.declared.get(path)) in _DECLARED_ROLES:
            yield name, _DECLARED_ROLES[declared]


def _dates_among(lists: set[str], cells: pl.DataFrame) -> set[str]:
    """Java's Jackson writes a date, or a date and time, as a list: [2026, 1, 31, 8, 30]."""
    if not lists:
        return set()
    number = pl.col("text").cast(pl.Int64, strict=False).fill_null(-1)
    spans = cells.group_by("column").agg(least=number.min(), most=number.max()).iter_rows()
    found = {name: (least, most) for name, least, most in spans}

    def lies_in(name: str, least: int, most: int) -> bool:
        return name in found and least <= found[name][0] and found[name][1] <= most

    return {
        name
        for name in lists
        if f"{name}.7" not in found
        and all(lies_in(f"{name}.{place}", *span) for place, span in enumerate(_YEAR_MONTH_DAY))
    }


def _without_unused_lists(roles: dict[str, Role], lists: set[str], dates: set[str]) -> dict[str, Role]:
    """A date, or a list of anything but numbers, is one field, and is not used."""
    items = {
        name: item for name in roles if lists and (item := _ITEM.fullmatch(name)) and item["list"] in lists
    }
    numeric = (Role.NUMBER, Role.UNSEEN, Role.INDEX)
    unused = {item["list"] for name, item in items.items() if item["field"] or roles[name] not in numeric}
    found = {}
    for name, role in roles.items():
        owner = items[name]["list"] if name in items else name
        if owner in dates:
            found[owner] = Role.DATE
        elif owner in unused:
            found[owner] = Role.NESTED
        else:
            found[name] = Role.NUMBER if name in items and role == Role.INDEX else role
    return found
