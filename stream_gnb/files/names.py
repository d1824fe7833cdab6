"""Match the name that a user typed, or that a model saved, to a file's column."""

import re
from collections import Counter
from collections.abc import Collection, Sequence


def spelling(name: str) -> str:
    """What "Sepal Length", "sepal_length" and "Sepal.Length" have in common."""
    return re.sub(r"[\s_.#-]+", "", name).casefold() or name


def is_position(name: str) -> bool:
    return re.fullmatch(r"-?[0-9]{1,9}", name) is not None


def find_column(name: str, columns: Sequence[str]) -> str | None:
    """By exact name, else by position (1 is the first, -1 the last), else by spelling if only one fits."""
    if name in columns:
        return name
    if is_position(name):
        position = int(name)
        return columns[position - (position > 0)] if 0 < abs(position) <= len(columns) else None
    alike = [column for column in columns if spelling(column) == spelling(name)]
    return alike[0] if len(alike) == 1 else None


def respelled(columns: Sequence[str], known: Collection[str]) -> list[str]:
    """Give each column its `known` name, where only the spelling differs and nothing else claims it."""
    present = set(columns)
    absent = [name for name in known if name not in present]
    by_spelling = {spelling(name): name for name in absent}
    claims = Counter(map(spelling, [*absent, *(column for column in columns if column not in known)]))
    return [
        by_spelling.get(spelling(column), column)
        if column not in known and claims[spelling(column)] == 2
        else column
        for column in columns
    ]
