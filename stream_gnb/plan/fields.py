"""What a plan makes of each field of a table, including the fields that it has never seen."""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from math import inf
from typing import NamedTuple

import numpy as np

from stream_gnb.errors import Fault, quoted
from stream_gnb.model import LONGEST_NAME, Feature
from stream_gnb.plan.guess import is_id, least_time
from stream_gnb.plan.number_styles import NumberStyle
from stream_gnb.plan.plan import Plan
from stream_gnb.plan.roles import FEATURE_ROLES, PART_ROLES, Role

DEEPEST_NESTING = 32


class Use(Enum):
    NONE = auto()
    NUMBER = auto()
    CATEGORY = auto()
    LATER = auto()  # Not in the plan: a number is learned, and any other value is counted as unused.
    WITHIN_VALUE = auto()  # It lies inside an object where a label, an id or a category should be.
    PAST_LIMIT = auto()


class Field(NamedTuple):
    use: Use
    name: str  # The feature's; or for WITHIN_VALUE, that of what should have been one value.
    is_inside: bool = True  # In the features' object. Any other field is a feature only in a flat record.
    most: float = inf  # A later field's greater values are times or ids.


def is_past_limit(name: str) -> bool:
    return name.count(".") >= DEEPEST_NESTING or len(name.encode()) > LONGEST_NAME


class Fields:
    def __init__(self, plan: Plan) -> None:
        self.plan, self._root = plan, f"{plan.features or 'features'}."
        self.parts = {path: role for path, role in plan.roles.items() if role in PART_ROLES}
        # A change event that was not opened repeats the row's id and label under "before".
        twins = [f".{path}".replace(".after.", ".before.")[1:] for path in self.parts]
        self._reserved = {path.removeprefix(self._root) for path in (*self.parts, *twins)}
        self._included = frozenset(plan.include)
        self.ranks = {name: rank for rank, name in enumerate(plan.roles)}
        self.field = lru_cache(maxsize=100_000)(self._field)
        self.layout = lru_cache(maxsize=8)(lambda paths, any_flat: Layout(self, paths, any_flat))

    def drops(self, name: Feature) -> bool:
        """Whether a feature of a row that was read by an earlier plan is one that this plan does not use."""
        if not isinstance(name, str):
            return False
        field = self.field(self._root + name)
        return field.use not in (Use.NUMBER, Use.CATEGORY, Use.LATER) or field.most == -inf

    def part_of(self, path: str) -> str:
        """The path by which the plan would know this one as a label, an id or the like."""
        name = path.removeprefix(self._root)
        return path.removesuffix(name) + self.plan.spellings.get(name, name)

    def _field(self, path: str) -> Field:
        plan, is_inside = self.plan, path.startswith(self._root)
        name = self.part_of(path).removeprefix(self._root)
        role = plan.roles.get(name)
        if name in self._reserved or self.part_of(path) in self.parts:
            return Field(Use.NONE, name)
        if role in FEATURE_ROLES:
            use = Use.PAST_LIMIT if is_past_limit(name) else Use[role.name]
            return Field(use, name, is_inside)
        for outer in _outer_paths(path):
            if outer in self.parts and role is None:
                return Field(Use.WITHIN_VALUE, outer)
        if role not in (None, Role.UNSEEN) or path == (plan.features or "features"):
            return Field(Use.NONE, name)
        for outer in _outer_paths(name) if role is None else ():
            outer_role = plan.roles.get(outer, Role.UNSEEN)
            if outer_role == Role.CATEGORY:
                return Field(Use.WITHIN_VALUE, outer, is_inside)
            if outer in self._reserved or outer_role not in (Role.NUMBER, Role.UNSEEN):
                return Field(Use.NONE, name)
        if self._included and self._included.isdisjoint([name, *_outer_paths(name)]):
            return Field(Use.NONE, name)
        if is_past_limit(name):
            return Field(Use.PAST_LIMIT, name, is_inside)
        if not plan.guessed:
            return Field(Use.NUMBER, name, is_inside)
        return Field(Use.LATER, name, is_inside, -inf if is_id(name) else least_time(name))


class Layout:
    """A table's fields by their use. They are numbered through its columns and then its cells."""

    def __init__(self, fields: Fields, paths: tuple[str, ...], any_flat: bool) -> None:
        plan, found = fields.plan, list(map(fields.field, paths))
        by_use: dict[Use, list[int]] = defaultdict(list)
        for index, field in enumerate(found):
            if field.is_inside or any_flat:
                by_use[field.use].append(index)
        numbers = sorted(by_use[Use.NUMBER] + by_use[Use.LATER])
        self.is_inside = np.array([field.is_inside for field in found], bool)
        self.is_planned = np.zeros(len(paths), bool)
        self.is_planned[by_use[Use.NUMBER] + by_use[Use.CATEGORY]] = True
        self.most = np.array([field.most for field in found], np.float64)

        # The plan's order, and then the alphabet's, so that it does not matter which records are in a batch.
        ranks, last = fields.ranks, len(fields.ranks)
        features = {found[index].name for index in numbers + by_use[Use.CATEGORY]}
        self.order = sorted(sorted(features), key=lambda name: ranks.get(name, last))
        self.categories: dict[str, list[int]] = defaultdict(list)
        for index in by_use[Use.CATEGORY]:
            self.categories[found[index].name].append(index)
        self.names = [name for name in self.order if name not in self.categories]
        places = {name: place for place, name in enumerate(self.names)}
        self.places = np.full(len(paths), -1)  # Each numeric field's index into `names`.
        self.places[numbers] = [places[found[index].name] for index in numbers]
        self.has_twins = len(numbers) > len(self.names)
        self.by_style: dict[NumberStyle, list[int]] = defaultdict(list, {plan.number_style: numbers})
        if plan.number_styles:
            self.by_style.clear()
            for index in numbers:
                self.by_style[plan.style_of(found[index].name)].append(index)

        self.parts: dict[Role, list[int]] = defaultdict(list)
        unused = [(fields.part_of(paths[index]), index) for index in by_use[Use.NONE]]
        for path, role in fields.parts.items():
            self.parts[role] += [index for other, index in unused if other == path]
        self.faults = {index: _past_limit(found[index].name) for index in by_use[Use.PAST_LIMIT]}
        for index in by_use[Use.WITHIN_VALUE]:
            self.faults[index] = _not_one_value(found[index].name, fields.parts.get(found[index].name))


def _outer_paths(path: str) -> Iterator[str]:
    """Those of the objects that the field lies in, as far as the limit on nesting."""
    keys = path.split(".", DEEPEST_NESTING)
    return (".".join(keys[:count]) for count in range(1, len(keys)))


def _past_limit(name: str) -> Fault:
    limits = f"nested over {DEEPEST_NESTING} deep, or its path is over {LONGEST_NAME} bytes long"
    return Fault("limit", f"{quoted(name)} is {limits}. Name it in `ignore`.")


def _not_one_value(name: str, role: Role | None) -> Fault:
    advice = f"Point `{role}` at one of its fields" if role else "Fix the value"
    kind = "id" if role == Role.LABEL_ID else str(role or "value")
    return Fault(kind, f"{quoted(name)} is an object or a list, not a single value. {advice}.")
