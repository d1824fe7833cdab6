"""The plan gives each column its role: by the options, else by a saved model, else by a guess."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from stream_gnb.errors import InvalidSetting, ModelFileError, listed, quoted
from stream_gnb.events import EventMapping
from stream_gnb.files.names import find_column
from stream_gnb.files.options import ReadOptions, UnreadableFile
from stream_gnb.files.roles import Role
from stream_gnb.model import StreamingGNB

SAMPLE_ROWS = 1_000
FEATURE_ROLES = (Role.NUMBER, Role.CATEGORY)
SINGLE_ROLES = (Role.LABEL, Role.ID, Role.WEIGHT, Role.TIME)


class Plan(msgspec.Struct, frozen=True):
    roles: dict[str, Role]  # in the file's order
    # The columns that a file without a header must have. Empty unless the plan was made on a table.
    columns: tuple[str, ...] = ()

    @classmethod
    def of(cls, model: StreamingGNB) -> "Plan":
        """The plan that was saved with a model, and whatever else the model has learned since."""
        try:
            saved = msgspec.convert(model.metadata.get("plan", {"roles": {}}), cls)
        except msgspec.ValidationError as error:
            raise ModelFileError(
                f"The model's column plan is not one that this release reads: {error}."
            ) from None
        learned = dict.fromkeys(model.features, Role.NUMBER) | dict.fromkeys(model.categorical, Role.CATEGORY)
        new = {
            name: role for name, role in learned.items() if isinstance(name, str) and name not in saved.roles
        }
        return cls(saved.roles | new, saved.columns)

    def store_in(self, model: StreamingGNB) -> None:
        """What the model's first file settled stays, so that an option lasts for one run only."""
        first = Plan.of(model) if "plan" in model.metadata else self
        new = {name: role for name, role in self.roles.items() if name not in first.roles}
        model.metadata["plan"] = msgspec.to_builtins(Plan(first.roles | new, first.columns))

    def having(self, *roles: Role) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    def column(self, role: Role) -> str | None:
        return next(iter(self.having(role)), None)

    @property
    def categorical(self) -> tuple[str, ...]:
        return tuple(self.having(Role.CATEGORY))

    def describe(self) -> Iterator[str]:
        for role in Role:
            if names := self.having(role):
                used = role in (*SINGLE_ROLES, *FEATURE_ROLES)
                heading = {Role.NUMBER: "numbers", Role.CATEGORY: "categories"}.get(role, role)
                yield f"{heading if used else f'not used ({role})'}: {listed(names, 30)}"


def make_plan(
    guesses: Mapping[str, Role],
    mapping: EventMapping,
    options: ReadOptions,
    saved: Plan | None,
    *,
    complete: bool = True,
) -> Plan:
    """`guesses` has every column. Records may bring more keys later: for them `complete` is False."""
    columns = list(guesses)
    known = saved.roles if saved else {}

    def find(names: Iterable[str], option: str) -> Iterator[str]:
        for name in names:
            nested = [column for column in columns if column.startswith(f"{name}.")]
            if column := find_column(name, columns):
                yield column
            elif nested:
                yield from nested
            elif name in known or not complete:
                yield name
            else:
                raise _no_column(name, option, columns)

    roles = dict(guesses)
    if saved:
        roles = {name: _resumed(guess, known.get(name)) for name, guess in roles.items()}
    if mapping.include:
        included = set(find(mapping.include, "--include"))
        roles = {name: _included(role) if name in included else Role.IGNORED for name, role in roles.items()}
    roles |= dict.fromkeys(find(options.numeric, "--numeric"), Role.NUMBER)
    roles |= dict.fromkeys(find(options.categorical, "--categorical"), Role.CATEGORY)
    roles |= dict.fromkeys(find(mapping.ignore, "--ignore"), Role.IGNORED)
    roles |= _single_roles(roles, mapping, options, saved, complete)
    if saved:
        _check_against(saved, roles)
    if complete:
        return Plan({name: roles[name] for name in columns}, tuple(columns))
    return Plan(roles)


def _resumed(guess: Role, saved: Role | None) -> Role:
    if saved in SINGLE_ROLES:
        return Role.IGNORED  # unless it is chosen again
    return saved or (Role.NEW_WORDS if guess == Role.CATEGORY else guess)


def _included(role: Role) -> Role:
    """A column that is asked for by name is used, whatever it looked like."""
    return role if role in FEATURE_ROLES else Role.NUMBER


def _single_roles(
    roles: Mapping[str, Role], mapping: EventMapping, options: ReadOptions, saved: Plan | None, complete: bool
) -> dict[str, Role]:
    columns, default = list(roles), EventMapping()
    chosen: dict[str, Role] = {}
    for role in SINGLE_ROLES:
        name = getattr(mapping, role)
        stated = name != getattr(default, role)
        if not stated and saved:
            name = next((previous for previous in saved.having(role) if previous in roles), name)
        column = None if name is None else find_column(name, columns)
        if column is None and (stated or (role == Role.LABEL and options.needs_label)):
            if complete:
                raise _no_column(name, f"--{role}", columns)
            column = name
        if column in chosen and stated:
            raise InvalidSetting(f"{quoted(column)} cannot be both the {chosen[column]} and the {role}.")
        if column is not None:
            chosen.setdefault(column, role)
    if options.needs_time and Role.TIME not in chosen.values():
        dates = [name for name, role in roles.items() if role == Role.DATE and name not in chosen]
        if len(dates) != 1:
            raise UnreadableFile(
                "A half-life in seconds needs each row's time. "
                f"Pass --time with one of the columns: {listed(dates or columns, 30)}."
            )
        chosen[dates[0]] = Role.TIME
    return chosen


def _check_against(saved: Plan, roles: Mapping[str, Role]) -> None:
    for name, role in roles.items():
        was = saved.roles.get(name)
        changes_feature = was in FEATURE_ROLES and role not in (was, Role.IGNORED)
        leaks = was in (Role.LABEL, Role.ID) and role in FEATURE_ROLES
        if changes_feature or leaks or (role == Role.CATEGORY and was != role):
            raise InvalidSetting(
                f"The options give {quoted(name)} the role {quoted(role.value)}, but in the saved model it "
                f"has {f'the role {quoted(was.value)}' if was else 'none'}. "
                "Drop the option, or start a new model."
            )


def _no_column(name: str, option: str, columns: Sequence[str]) -> UnreadableFile:
    if len(columns) == 1:
        return UnreadableFile(f"There is no column {quoted(name)}, only {listed(columns)}. Pass --separator.")
    if columns[:2] == ["1", "2"]:
        return UnreadableFile(
            f"There is no column {quoted(name)}, and the first row looks like data. "
            f"Pass {option} with a position from 1 to {len(columns)}, or --header if that row holds names."
        )
    return UnreadableFile(
        f"There is no column {quoted(name)}. Pass {option} with one of these: {listed(columns, 50)}."
    )
