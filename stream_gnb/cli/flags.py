"""The library's messages name settings in backticks. Here they become the flags that a user types."""

import re
from functools import cache

import click

# Text in double quotes is a user's own, and is matched only in order to be passed over.
_MENTION = re.compile(r'"(?:[^"\\\n]|\\.)*"|`(?P<name>\w+)(?:=(?P<value>[^`]+))?`')


def as_flags(message: str) -> str:
    """`time_format` becomes --time-format, and `encoding=cp1252` --encoding cp1252.

    A setting that has no flag stays as it is.
    """
    return _MENTION.sub(_as_flag, message) if "`" in message else message


def _as_flag(mention: re.Match[str]) -> str:
    flag = _flags().get(mention["name"])
    return " ".join(filter(None, [flag, mention["value"]])) if flag else mention[0]


@cache
def _flags() -> dict[str | None, str]:
    from stream_gnb.cli import COMMANDS, command_named

    options = (option for name in COMMANDS for option in command_named(name).params)
    return {option.name: option.opts[0] for option in options if isinstance(option, click.Option)}
