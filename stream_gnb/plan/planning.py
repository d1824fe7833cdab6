"""Make a source's plan from its first records: by the settings, else by a saved plan, else by a guess."""

from collections.abc import Iterable, Iterator, Mapping

import polars as pl
from msgspec.structs import replace

from stream_gnb.errors import InvalidSetting, listed, quoted
from stream_gnb.formats.table import Table
from stream_gnb.model import MOST_FEATURES, Feature
from stream_gnb.plan.errors import PlanError
from stream_gnb.plan.guess import ENOUGH_VALUES, has_counter_name
from stream_gnb.plan.mapping import MISSING_WORDS, EventMapping
from stream_gnb.plan.names import is_within, nearest, outer_paths, respellings, root_of, unwrapped
from stream_gnb.plan.number_styles import find_styles
from stream_gnb.plan.overrides import Overrides, check_against
from stream_gnb.plan.plan import Plan
from stream_gnb.plan.roles import FEATURE_ROLES, PART_ROLES, Role
from stream_gnb.plan.sample import first_records, text_cells
from stream_gnb.plan.shapes import fields_in_place_of
from stream_gnb.plan.survey import guess_fields, without_misread
from stream_gnb.plan.times import TimeStyle
from stream_gnb.plan.values import is_given


def guess_plan(
    table: Table,
    mapping: EventMapping,
    *,
    categorical: Iterable[Feature] = (),
    saved: Plan | None = None,
    fixed_columns: bool = False,
    needs_label: bool = False,
    needs_time: bool = False,
    separator: str = ",",
) -> Plan:
    """With `fixed_columns`, no later record can bring another field, as in a file with a header.

    `separator` is that of delimited text, where it hints at the decimal mark.
    """
    sample, known = first_records(table), saved.roles if saved else {}
    plan = _outline(sample, mapping, saved or Plan())
    sample = without_misread(sample, plan, mapping, known)
    overrides = Overrides(
        mapping,
        sample.names,
        plan.features,
        known,
        plan.spellings,
        fixed=fixed_columns,
        enough=len(sample) >= ENOUGH_VALUES,
    )
    parts = _parts(overrides, sample, plan, needs_label, fixed_columns)
    guesses, cells = guess_fields(sample, replace(plan, roles=parts), fixed_columns)
    # With no role, these make their records rejects, which would otherwise lose their labels in silence.
    misplaced = set(map(plan.name_of, _objects_for_values(sample, parts, overrides.stated_parts())))
    guesses = {name: role for name, role in guesses.items() if name not in misplaced}
    if saved:
        guesses = _resumed(guesses, known, fixed_columns)
    roles, include = overrides.features(guesses, categorical)
    overrides.check_kept()
    roles |= parts
    if needs_time and Role.TIME not in parts.values():
        roles[_only_date(roles)] = Role.TIME
    if saved:
        check_against(known, roles)
    if fixed_columns:
        roles = {name: role for name, role in roles.items() if name in guesses or name in parts}
    plan = replace(
        plan,
        roles=_with_a_feature(roles),
        columns=tuple(guesses) if fixed_columns else (),
        include=include or plan.include,
        warnings=(*overrides.warnings, *_json_in_text(cells, roles)),
    )
    if fixed_columns:
        _check_columns(plan, guesses)
    cells = _with_measures(cells, sample, plan, needs_time)
    times = cells.filter(pl.col("column").is_in(plan.having(Role.TIME)) & needs_time)
    time_style = TimeStyle.find(times, mapping.time_format)
    plan = replace(plan, time_style=time_style if needs_time else None)
    return _with_number_styles(plan, cells, saved or Plan(), separator, mapping.decimal)


def _outline(sample: Table, mapping: EventMapping, saved: Plan) -> Plan:
    """The plan, as far as it does not depend on the fields' roles."""

    objects = {outer for path in sample.names for outer in (*outer_paths(path), path)}
    features = mapping.features or (saved.features if saved.features in objects or not objects else None)
    if features and features not in objects:
        features = unwrapped(features) or None
    if features and features not in objects and (near := nearest(features, objects.difference(sample.names))):
        raise PlanError(f"No record has {quoted(features)}. Did you mean {quoted(near)}? Check `features`.")
    names = dict.fromkeys(path.removeprefix(root_of(features)) for path in sample.names)
    return Plan(
        features=features,
        include=saved.include,
        id_from_key=mapping.id_from_key,
        missing=saved.missing if mapping.missing == MISSING_WORDS else mapping.missing_words,
        spellings=respellings(names, saved.roles),
    )


def _parts(
    overrides: Overrides, sample: Table, plan: Plan, needs_label: bool, fixed: bool
) -> dict[str, Role]:
    stated = overrides.stated_parts()
    # Events in the default shape need not be labelled, and a source that only predicts needs no weight.
    are_events = not fixed and (plan.features or any(name.startswith("features.") for name in sample.names))
    needed = {*stated} - {Role.LABEL_ID} if needs_label and fixed else set()
    if needs_label and (fixed or sample.names) and (Role.LABEL in stated or not are_events):
        needed.add(Role.LABEL)
    parts: dict[str, Role] = {}
    for role in sorted(PART_ROLES, key=lambda role: role not in stated):
        for path in overrides.part(role, needed=role in needed):
            other = parts.setdefault(path, role)
            if other != role and role in stated and {other, role} != {Role.ID, Role.LABEL_ID}:
                raise InvalidSetting(f"{quoted(path)} cannot be both the {other} and the {role}.")
            if other == Role.LABEL_ID:
                parts[path] = role
    return parts


def _objects_for_values(sample: Table, parts: Mapping[str, Role], stated: list[Role]) -> Iterator[str]:
    """The fields inside the label or a stated part, each of which should be one value."""
    for path, role in parts.items():
        if role in (Role.LABEL, *stated) and (inside := fields_in_place_of(sample, path)):
            if not is_given(sample.column(path)).any():
                raise PlanError(
                    f"{quoted(path)} is an object or a list, not a single value. "
                    f"Pass `{role}` with one of its fields: {listed(inside)}."
                )
            yield from inside


def _resumed(guesses: Mapping[str, Role], saved: Mapping[str, Role], fixed: bool) -> dict[str, Role]:
    """A saved model cannot gain a category, and what was its label or id is never a feature."""
    ignored = {name for name, role in saved.items() if role == Role.IGNORED and name not in guesses}
    roles = dict(guesses)
    for name, guess in guesses.items():
        if guess == Role.CATEGORY:
            roles[name] = Role.NEW_WORDS
        if is_within(name, ignored):
            roles[name] = Role.IGNORED
    for name, role in saved.items():
        may_come = name in guesses or not fixed
        if role in PART_ROLES:
            if name in guesses or (may_come and role == Role.LABEL):
                roles[name] = Role.IGNORED  # Unless it is chosen again.
        elif may_come and role != Role.UNSEEN:
            roles[name] = role
    return roles


def _json_in_text(cells: pl.DataFrame, roles: Mapping[str, Role]) -> Iterator[str]:
    """An outbox table or an SNS message may have all that matters in such a field."""
    for name in cells.filter(pl.col("text").str.contains(r'(?s)^\{\s*".*\}$'))["column"].unique().sort():
        if roles.get(name) == Role.UNIQUE:
            yield f"{quoted(name)} holds JSON as text, which is not opened. Write it as an object."


def _only_date(roles: Mapping[str, Role]) -> str:
    dates = [name for name, role in roles.items() if role == Role.DATE]
    if len(dates) != 1:
        raise PlanError(
            "A half-life in seconds needs each row's time. "
            f"Pass `time` with one of the columns: {listed(dates or roles, 30)}."
        )
    return dates[0]


def _with_a_feature(roles: dict[str, Role]) -> dict[str, Role]:
    """A field that counts up is a measurement after all, if there is no other."""
    counters = [name for name, role in roles.items() if role == Role.INDEX and not has_counter_name(name)]
    is_alone = len(counters) == 1 and not any(role in FEATURE_ROLES for role in roles.values())
    return roles | {counters[0]: Role.NUMBER} if is_alone else roles


def _check_columns(plan: Plan, guesses: Mapping[str, Role]) -> None:
    if not (features := plan.having(*FEATURE_ROLES, Role.UNSEEN)):
        raise PlanError(
            f"No column is left to be a feature: {'; '.join(plan.describe())}. "
            "Check `separator`, or name a column in `numeric` or `categorical`."
        )
    if len(features) > MOST_FEATURES:
        raise PlanError(f"It has over {MOST_FEATURES:,} features. Choose some with `include` or `ignore`.")
    for name in plan.having(*FEATURE_ROLES, *PART_ROLES):
        if guesses.get(name) == Role.NESTED:
            raise PlanError(f"{quoted(name)} holds lists or bytes, not single values. Pass it to `ignore`.")


def _with_measures(cells: pl.DataFrame, sample: Table, plan: Plan, needs_time: bool) -> pl.DataFrame:
    """The cells, with those of the weight and the time, which may lie outside the features."""
    measures = plan.having(Role.WEIGHT, Role.TIME) if needs_time else plan.having(Role.WEIGHT)
    names = {path: name for path in sample.names if (name := plan.spellings.get(path, path)) in measures}
    others = cells.filter(~pl.col("column").is_in(list(names.values())))
    return pl.concat([others, text_cells(sample, names, plan.missing)])


def _with_number_styles(
    plan: Plan, cells: pl.DataFrame, saved: Plan, separator: str, decimal: str | None
) -> Plan:
    numbers = plan.having(Role.NUMBER, Role.WEIGHT) + (plan.having(Role.TIME) if plan.time_style else [])
    usual, styles = find_styles(cells, numbers, separator, decimal)
    # A saved style is another source's, so it counts only for a field of which the sample shows nothing.
    unseen = set(numbers).difference(cells["column"].unique())
    styles |= {
        name: style.with_decimal(decimal) for name, style in saved.number_styles.items() if name in unseen
    }
    return replace(plan, number_style=usual, number_styles=styles)
