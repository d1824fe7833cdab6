"""What a plan makes of a field, including one that it has never seen."""

from enum import IntEnum, auto
from functools import lru_cache
from math import inf
from typing import NamedTuple

from stream_gnb.model import Feature
from stream_gnb.plan.faults import is_past_limit
from stream_gnb.plan.guess import is_id, least_time
from stream_gnb.plan.names import is_within, outer_paths
from stream_gnb.plan.plan import Plan
from stream_gnb.plan.roles import FEATURE_ROLES, PART_ROLES, Role

_REMEMBERED_FIELDS = 50_000


class Use(IntEnum):
    NONE = auto()
    PART = auto()  # The label, the id or the like.
    NUMBER = auto()
    CATEGORY = auto()
    LATER = auto()  # Not in the plan: a number is learned, and any other value is counted as unused.
    WITHIN_VALUE = auto()  # It lies in an object or a list that stands where a part or a category should.
    PAST_LIMIT = auto()


class Field(NamedTuple):
    use: Use
    name: str  # The plan's name for the feature or the part.
    is_inside: bool = True  # In the features' object. Any other field is a feature only in a flat record.
    most: float = inf  # A later field's greater values are times or ids.


class Fields:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.parts = {path: role for path, role in plan.roles.items() if role in PART_ROLES}
        # A change event that was not opened repeats the row's id and label under "before".
        repeats = [f".{path}".replace(".after.", ".before.")[1:] for path in self.parts]
        self._reserved = {path.removeprefix(plan.root) for path in (*self.parts, *repeats)}
        self._included = frozenset(plan.include)
        self._ranks = {name: rank for rank, name in enumerate(plan.roles)}
        self.field = lru_cache(maxsize=_REMEMBERED_FIELDS)(self._field)

    def in_order(self, names: set[str]) -> list[str]:
        """The plan's order and then the alphabet's, so that a batch's other records do not matter."""
        planned = names & self._ranks.keys()
        return [*sorted(planned, key=self._ranks.__getitem__), *sorted(names - planned)]

    def drops(self, name: Feature) -> bool:
        """Whether this plan has no use for a feature of a row that an earlier plan read."""
        if not isinstance(name, str):
            return False
        field = self.field(self.plan.root + name)
        return field.use not in (Use.NUMBER, Use.CATEGORY, Use.LATER) or field.most == -inf

    def _field(self, path: str) -> Field:
        plan, is_inside = self.plan, path.startswith(self.plan.root)
        name = plan.name_of(path)
        path = plan.root + name if is_inside else name
        role = plan.roles.get(name)
        if path in self.parts:
            return Field(Use.PART, path)
        if name in self._reserved:
            return Field(Use.NONE, name)
        if role in FEATURE_ROLES:
            return Field(Use.PAST_LIMIT if is_past_limit(name) else Use[role.name], name, is_inside)
        if role is None and (part := next(filter(self.parts.__contains__, outer_paths(path)), None)):
            return Field(Use.WITHIN_VALUE, part)
        if role not in (None, Role.UNSEEN) or f"{path}." == plan.root:
            return Field(Use.NONE, name)
        return self._unplanned(name, is_inside)

    def _unplanned(self, name: str, is_inside: bool) -> Field:
        plan = self.plan
        for outer in outer_paths(name) if name not in plan.roles else ():
            role = plan.roles.get(outer, Role.UNSEEN)
            if role == Role.CATEGORY:
                return Field(Use.WITHIN_VALUE, outer, is_inside)
            if outer in self._reserved or role not in (Role.NUMBER, Role.UNSEEN):
                return Field(Use.NONE, name)
        if self._included and not is_within(name, self._included):
            return Field(Use.NONE, name)
        if is_past_limit(name):
            return Field(Use.PAST_LIMIT, name, is_inside)
        if not plan.guessed:
            return Field(Use.NUMBER, name, is_inside)
        return Field(Use.LATER, name, is_inside, -inf if is_id(name) else least_time(name))
