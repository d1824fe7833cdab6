"""How fields are named, for telling a header from data and for matching a name to a field."""

import re

SEPARATORS = re.compile(r"[\s_.#-]+")


def spelling(name: str) -> str:
    """What "Sepal Length", "sepal_length" and "sepallength" have in common."""
    return SEPARATORS.sub("", name).casefold() or name


def is_position(name: str) -> bool:
    return re.fullmatch(r"-?[0-9]{1,9}", name) is not None
