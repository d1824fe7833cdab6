"""What a user can say about a file when the reader's own choice is wrong."""

import codecs
from typing import Literal

import msgspec

from stream_gnb.errors import InvalidSetting, quoted


class ReadOptions(msgspec.Struct, frozen=True, kw_only=True):
    """None leaves the choice to the reader."""

    format: Literal["csv", "jsonl", "arff", "parquet"] | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    header: bool | None = None
    categorical: tuple[str, ...] = ()
    needs_label: bool = True
    needs_time: bool = False
    # Then the time is read if there is one, and a table's row with a label and no features is a late label.
    waits_for_labels: bool = False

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
