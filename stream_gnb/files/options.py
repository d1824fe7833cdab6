"""What a user can say about a file when the reader's own choice is wrong."""

import codecs
from typing import Literal

import msgspec

from stream_gnb.errors import InvalidSetting, StreamGNBError, quoted


class UnreadableFile(StreamGNBError, ValueError):
    """The file as a whole cannot be read. One bad row is a reject instead."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.reason, self.line = reason, line
        self.name = "The file"

    def __str__(self) -> str:
        return f"{self.name}{f', line {self.line}' if self.line else ''}: {self.reason}"


class ReadOptions(msgspec.Struct, frozen=True, kw_only=True):
    """None leaves the choice to the reader."""

    format: Literal["csv", "jsonl", "parquet"] | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    time_format: str | None = None
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    needs_label: bool = True
    needs_time: bool = False
    keeps_lone_labels: bool = False  # As rows that are not `queried`. Otherwise they are rejects.

    def __post_init__(self) -> None:
        separator = self.separator
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise InvalidSetting(
                f"The separator is {quoted(separator)}. Pass one ASCII character other than a quote, or tab."
            )
        try:
            "".encode(self.encoding)
            codecs.getincrementaldecoder(self.encoding)
        except LookupError:
            raise InvalidSetting(
                f"{quoted(self.encoding)} is not a text encoding. Try utf-8, utf-16 or cp1252."
            ) from None
