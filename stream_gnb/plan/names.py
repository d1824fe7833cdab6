"""Match the name that a user typed, or that a model saved, to a field."""

import re
from collections import Counter
from collections.abc import Collection, Container, Iterable, Sequence
from difflib import get_close_matches

from stream_gnb.formats.flatten import DEEPEST_LEVEL
from stream_gnb.formats.names import SEPARATORS, is_position, spelling

_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_ENVELOPE = re.compile(r"^(payload(\.|$))?(after(\.|$))?")


def words(name: str) -> str:
    """Both "Paid At" and "paidAt" give paid_at."""
    return SEPARATORS.sub("_", _CAMEL_HUMP.sub("_", name)).strip("_").casefold() or name


def unwrapped(path: str) -> str:
    """A path through a Connect or Debezium envelope, as it is once the envelope has been opened."""
    return _ENVELOPE.sub("", path)


def root_of(features: str | None) -> str:
    """What the paths inside the features' object start with."""
    return f"{features or 'features'}."


def outer_paths(path: str) -> list[str]:
    """Those of the objects that a field lies in, from the top down."""
    keys = path.split(".", DEEPEST_LEVEL)
    return [".".join(keys[:count]) for count in range(1, len(keys))]


def is_within(name: str, paths: Container[str]) -> bool:
    return name in paths or any(outer in paths for outer in outer_paths(name))


def find_column(name: str, columns: Sequence[str]) -> str | None:
    """By exact name, else by position (1 is the first, -1 the last), else by its words if only one fits."""
    if name in columns:
        return name
    if is_position(name):
        position = int(name)
        return columns[position - (position > 0)] if 0 < abs(position) <= len(columns) else None
    letters, own_words = spelling(name), words(name)
    alike = [column for column in columns if spelling(column) == letters]
    alike = [column for column in alike if words(column) == own_words or column.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else None


def nearest(name: str, columns: Iterable[str]) -> str | None:
    """The column of which `name` looks like a mistyping. Names that differ in a number are two names."""

    def digits(text: str) -> str:
        return re.sub(r"\D", "", text)

    letters = spelling(name)
    candidates = {
        other: column
        for column in columns
        if abs(len(other := spelling(column)) - len(letters)) <= 1 and digits(other) == digits(letters)
    }
    return next((candidates[match] for match in get_close_matches(letters, candidates, 1, 0.8)), None)


def respellings(columns: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Each column's `known` name, where only the spelling differs and nothing else claims it."""

    def look(name: str) -> str:
        return spelling(unwrapped(name).removeprefix("features.") or name)

    new = {column: look(column) for column in columns if column not in known}
    absent = [(look(name), name) for name in set(known).difference(columns)] if new else []
    claims, names = Counter([*new.values(), *(key for key, _ in absent)]), dict(absent)
    return {column: names[key] for column, key in new.items() if key in names and claims[key] == 2}
