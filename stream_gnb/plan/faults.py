"""The reasons for which a plan rejects a record."""

from typing import Any

from stream_gnb.errors import Fault, listed, quoted
from stream_gnb.formats.connect import looks_like_decimal
from stream_gnb.formats.flatten import MOST_ENTRIES
from stream_gnb.model import LONGEST_NAME
from stream_gnb.plan.plan import Plan
from stream_gnb.plan.roles import Role

DEEPEST_NESTING = 32


def is_past_limit(name: str) -> bool:
    return name.count(".") >= DEEPEST_NESTING or len(name.encode()) > LONGEST_NAME


def past_limit(name: str) -> Fault:
    limits = f"nested over {DEEPEST_NESTING} deep, or its path is over {LONGEST_NAME} bytes long"
    return Fault("limit", f"{quoted(name)} is {limits}. Name it in `ignore`.")


def not_one_value(name: str, role: Role | None) -> Fault:
    advice = f"Point `{role}` at one of its fields" if role else "Fix the value"
    kind = "id" if role == Role.LABEL_ID else str(role or "value")
    return Fault(kind, f"{quoted(name)} is an object or a list, not a single value. {advice}.")


def two_fields(name: str) -> Fault:
    return Fault("value", f"Two fields are both read as {quoted(name)}. Rename or drop one.")


def nothing_found(plan: Plan, on_label_topic: bool) -> Fault:
    label = f"no label at {quoted(plan.column(Role.LABEL) or 'label')}"
    if on_label_topic:
        return Fault("empty", f"The record has {label}. Check `label`.")
    place = f" at {quoted(plan.features)}" if plan.features else ""
    advice = "Check `features`, `include`, `ignore` and `label`."
    return Fault("empty", f"The record has no features{place} and {label}. {advice}")


def not_numbers(values: dict[str, Any], plan: Plan, is_change_event: bool) -> Fault:
    (name, value), *others = values.items()
    if type(value) in (dict, list):
        limits = f"has over {MOST_ENTRIES:,} entries, or is nested too deeply"
        return Fault("limit", f"{quoted(name)} {limits}. Name it in `ignore`.")
    problem = f"{quoted(name)} is {quoted(value)}, which is not a"
    if type(value) is float:
        advice = f"Fix the value, or pass `missing={value}` if it stands for a missing one."
        return Fault("value", f"{problem} finite number. {advice}")
    more = f" Nor {'are' if len(others) > 1 else 'is'} {listed(dict(others), 30)}." if others else ""
    advice = "Fix the value, or name the field in `ignore` or `categorical`."
    if type(value) is str and (looks_like_decimal(value) or (is_change_event and len(value) in (4, 8, 12))):
        advice += (
            " It may be a decimal from Kafka Connect, whose scale is not given: "
            "set the connector's decimal.handling.mode to double or string."
        )
    elif type(value) is str and "," in value and plan.style_of(name).decimal == ".":
        advice += " For decimal commas, pass `decimal=,`."
    return Fault("value", f"{problem} number.{more} {advice}")
