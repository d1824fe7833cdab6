"""Read one row of delimited text with the `csv` module, without letting a stray quote swallow others."""

import csv
import re
from collections.abc import Iterator, Sequence

from stream_gnb.formats.json_records import MOST_RECORD_BYTES

MOST_LINES_PER_ROW = 1_000
UNCLOSED_QUOTE = ("malformed", "A quote opens a field and does not close it. Close the quote, or remove it.")

csv.field_size_limit(max(csv.field_size_limit(), MOST_RECORD_BYTES))


class BadRow(Exception):
    """Carries a fault's kind and reason. It concerns the row's first line only."""


class OpenQuote(BadRow):
    """The lines ran out inside a quoted field, which later lines may yet close."""


def single_spaced(text: str) -> str:
    """Columns that are aligned with spaces and tabs, as fields with one space between them."""
    text = re.sub("  +", " ", text.replace("\t", " "))
    return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")


def read_cells(lines: Sequence[str], start: int, separator: str) -> tuple[list[str], int]:
    """The cells of the row that starts at this line, and how many lines it takes."""
    if len(lines[start]) > MOST_RECORD_BYTES:
        raise BadRow("limit", f"The line is over the limit of {MOST_RECORD_BYTES:,} bytes. Shorten it.")
    if "\0" in lines[start]:
        raise BadRow("malformed", "The line is not text in this encoding. Try `encoding=cp1252`.")
    if '"' not in lines[start]:
        return lines[start].split(separator), 1
    # A row on one line may have spaces around its quotes. One that takes several must be strictly right.
    strict = lines[start].count('"') % 2 == 1
    reader = csv.reader(_lines_from(lines, start), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        raise BadRow(*UNCLOSED_QUOTE) from None


def _lines_from(lines: Sequence[str], start: int) -> Iterator[str]:
    size = 0
    for place in range(start, start + MOST_LINES_PER_ROW):
        if place == len(lines):
            raise OpenQuote(*UNCLOSED_QUOTE)
        size += len(lines[place])
        if size > MOST_RECORD_BYTES or "\0" in lines[place]:
            break
        yield lines[place] + "\n"
    raise BadRow(*UNCLOSED_QUOTE)
