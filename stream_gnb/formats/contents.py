"""What the formats of files take and give."""

from collections.abc import Iterator
from typing import NamedTuple

from stream_gnb.errors import StreamGNBError
from stream_gnb.formats.table import Table


class Block(NamedTuple):
    """Whole lines, each ending in "\\n". Bytes that were not text are lone surrogates."""

    text: str
    first_line: int

    def after(self, lines: int) -> "Block":
        return Block(self.text.split("\n", lines)[-1], self.first_line + lines)


class Contents(NamedTuple):
    tables: Iterator[Table]  # At least one. A record's position is its line.
    notes: list[str]  # What was found out about the format, for people to check.
    fixed_columns: bool = True  # False where any record may bring new fields.
    separator: str = ","  # Between semicolons, a comma is more likely a decimal mark.
    label: str | None = None  # The column that is the label by the format's own custom.


class UnreadableFile(StreamGNBError, ValueError):
    """The file as a whole cannot be read. One bad row is a reject instead."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.reason, self.line = reason, line
        self.name = "The file"

    def __str__(self) -> str:
        return f"{self.name}{f', line {self.line}' if self.line else ''}: {self.reason}"
