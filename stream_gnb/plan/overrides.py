"""The settings override the guess. A name in them that matches no field is never passed over in silence."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from stream_gnb.errors import InvalidSetting, listed, quoted
from stream_gnb.formats.names import is_position
from stream_gnb.model import Feature
from stream_gnb.plan.errors import PlanError
from stream_gnb.plan.mapping import EventMapping
from stream_gnb.plan.names import find_column, is_within, nearest, root_of, unwrapped
from stream_gnb.plan.roles import FEATURE_ROLES, PART_ROLES, Role

_DEFAULTS = EventMapping()


class Overrides:
    """Finds the settings' names among a sample's `paths`.

    With `fixed` columns there can be no other fields, so an absent name is refused. Otherwise its field may
    yet come, and it is refused only if it looks mistyped, or is to be included and `enough` records lack it.
    """

    def __init__(
        self,
        mapping: EventMapping,
        paths: Sequence[str],
        features: str | None,
        saved: Mapping[str, Role],
        spellings: Mapping[str, str],
        *,
        fixed: bool = False,
        enough: bool = False,
    ) -> None:
        self._mapping, self._saved, self._spellings, self._fixed = mapping, saved, spellings, fixed
        self._root, self._enough = root_of(features), enough
        self._paths, self._names = paths, [path.removeprefix(self._root) for path in paths]
        self.warnings: list[str] = []

    def features(
        self, guesses: Mapping[str, Role], categorical: Iterable[Feature]
    ) -> tuple[dict[str, Role], tuple[str, ...]]:
        """The roles, and the fields or objects to which the features are confined."""
        mapping, roles = self._mapping, dict(guesses)
        if include := tuple(self._found(mapping.include, "include")):
            included = set(include)
            roles = {
                name: role if is_within(name, included) else Role.IGNORED for name, role in roles.items()
            }
            # A field that is asked for by name is used, whatever it looked like.
            unlikely = (Role.INDEX, Role.DATE, Role.UNIQUE, Role.NESTED, Role.IGNORED)
            roles |= {name: Role.NUMBER for name in include if roles.get(name) in unlikely}
        for setting, given, role in (
            ("numeric", mapping.numeric, Role.NUMBER),
            ("categorical", [name for name in categorical if isinstance(name, str)], Role.CATEGORY),
            ("ignore", mapping.ignore, Role.IGNORED),
        ):
            for name in self._found(given, setting):
                inside = [] if name in roles else [other for other in roles if other.startswith(f"{name}.")]
                itself = [name] if role == Role.IGNORED or not inside else []
                roles |= dict.fromkeys([*itself, *inside], role)
        return roles, include

    def stated_parts(self) -> list[Role]:
        return [role for role in PART_ROLES if getattr(self._mapping, role) != getattr(_DEFAULTS, role)]

    def part(self, role: Role, *, needed: bool = False) -> list[str]:
        """The paths of the label, the id or the like: as stated, else as saved, else by default."""
        name, stated = getattr(self._mapping, role), role in self.stated_parts()
        wanted = [] if stated else [path for path, was in self._saved.items() if was == role]
        if name and (stated or self._saved.get(name) not in FEATURE_ROLES):
            wanted.append(name)
        for path in wanted:
            # A saved name such as "1" is no position in this source.
            is_absent = not stated and is_position(path) and path not in self._paths
            if not is_absent and (found := self._find_part(path)):
                return found
        if needed or (stated and role == Role.ID and self._fixed):
            raise self.no_field(name, role)
        if stated:
            self._check_absent(name, role, warns=self._fixed)
        return [] if self._fixed else [path for name in wanted for path in (name, unwrapped(name)) if path]

    def check_kept(self) -> None:
        for _ in self._found(self._mapping.keep, "keep"):
            pass

    def no_field(self, name: str, setting: str) -> PlanError:
        paths = self._paths
        if self._fixed and len(paths) == 1:
            return PlanError(f"There is no column {quoted(name)}, only {listed(paths)}. Pass `separator`.")
        if self._fixed and list(paths[:2]) == ["1", "2"]:
            return PlanError(
                f"There is no column {quoted(name)}, and the first row looks like data. "
                f"Pass `{setting}` with a position from 1 to {len(paths)}, "
                "or `header` if that row holds names."
            )
        problem = "There is no column" if self._fixed else "None of the first records has"
        hint = f" Did you mean {quoted(near)}?" if (near := self._nearest(name)) else ""
        return PlanError(
            f"{problem} {quoted(name)}.{hint} Pass `{setting}` with one of these: {listed(paths, 50)}."
        )

    def _find_part(self, path: str) -> list[str]:
        for spelt in (path, unwrapped(path)):
            for own in (own for own, name in self._spellings.items() if name == spelt):
                return [spelt] if own in self._paths else [self._root + spelt, spelt]
            if found := self._column(spelt, self._paths):
                return [self._spellings.get(found, found)]
            if found := self._column(spelt, self._names):  # A late label may have it at the top.
                return [self._root + found, found]
        return []

    def _found(self, given: Iterable[str], setting: str) -> Iterator[str]:
        """Each name as the plan has it: that of a field or of an object."""
        for path in given:
            spellings = [name.removeprefix(self._root) for name in (path, unwrapped(path) or path)]
            if found := next(filter(None, map(self._find_feature, spellings)), None):
                yield found
                continue
            is_only_one = self._mapping.include == (path,) and bool(self._paths)
            if self._fixed or (setting == "include" and (self._enough or is_only_one)):
                raise self.no_field(path, setting)
            self._check_absent(path, setting, warns=True)
            yield from dict.fromkeys(spellings)

    def _find_feature(self, name: str) -> str | None:
        if found := self._column(name, self._names):
            return self._spellings.get(found, found)
        is_known = name in self._saved or any(other.startswith(f"{name}.") for other in self._names)
        return name if is_known else None

    def _column(self, name: str, columns: Sequence[str]) -> str | None:
        # Only a table's columns have positions. In records they would depend on which came first.
        if is_position(name) and not self._fixed and name not in columns:
            return None
        return find_column(name, columns)

    def _check_absent(self, name: str, setting: str, *, warns: bool) -> None:
        if name not in self._saved and self._paths:
            if self._nearest(name):
                raise self.no_field(name, setting)
            if warns:
                self.warnings.append(
                    f"`{setting}` names {quoted(name)}, which none of the first records has."
                )

    def _nearest(self, name: str) -> str | None:
        return nearest(unwrapped(name).removeprefix(self._root), self._names)


def check_against(saved: Mapping[str, Role], roles: Mapping[str, Role]) -> None:
    """A model's features cannot change their kind, and it cannot gain a category."""
    for name, role in roles.items():
        was = saved.get(name)
        changes_feature = was in FEATURE_ROLES and role not in (was, Role.IGNORED)
        leaks = was in (Role.LABEL, Role.ID) and role in FEATURE_ROLES
        if changes_feature or leaks or (role == Role.CATEGORY and was != role):
            raise InvalidSetting(
                f"The settings give {quoted(name)} the role {quoted(role.value)}, but in the saved model it "
                f"has {f'the role {quoted(was.value)}' if was else 'none'}. "
                "Drop the setting, or start a new model."
            )
