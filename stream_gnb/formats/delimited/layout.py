"""Find a delimited file's separator and header from its first lines."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from stream_gnb.formats.delimited.cells import BadRow, read_cells, single_spaced
from stream_gnb.formats.names import is_position, spelling

_SEPARATORS = "\t;|,"  # the rarest in ordinary text first, since that one wins a tie
_MOST_ROWS, _LEAST_ROWS, _MOST_CHARACTERS = 100, 8, 500_000  # Of a wide table, fewer rows are looked at.
_ALIGNED = re.compile(r"^[^\t;|,]*$|[^\s;|,]  +[^\s;|,]")  # No other separator, or a gap within a field.
_NUMBER = re.compile(r"[+-]?[$€£]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)? ?[%€]?")


class Hints(NamedTuple):
    """What the user, or a saved model, says of the table. None leaves the choice to `find_layout`."""

    separator: str | None
    header: bool | None
    label: str  # Its name or position.
    missing: Collection[str]
    columns: Sequence[str]  # Their names, should the file have no header.


class Layout(NamedTuple):
    separator: str
    names: list[str]  # "" where the header names nothing
    header_line: int  # 0 without a header
    lines_before_data: int
    fields: int  # in a usual line, which may end in stray separators


class _Row(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def numbers(self) -> int:
        return sum(map(_is_number, self.cells))

    def names(self, column: str) -> bool:
        return not is_position(column) and spelling(column) in map(spelling, self.cells)


def find_layout(lines: Sequence[str], hints: Hints) -> Layout | None:
    """None if no line holds a row."""
    label = hints.label
    excel_line = re.fullmatch(r'"?sep=([\t -!#-~])"?\s*', lines[0]) if lines else None
    skipped = 1 if excel_line else 0
    separators = hints.separator or (excel_line[1] if excel_line else _likely_separators(lines))
    tables = {separator: list(_first_rows(lines, separator, skipped)) for separator in separators}
    separator = max(tables, key=lambda separator: _fitness(tables[separator], label))
    rows = tables[separator]
    if not rows:
        return None

    fields = _usual_width(rows)
    header = None if hints.header is False else _header(rows, fields, hints)
    if header is None:
        width = max(_filled_width(row) for row in rows if len(row.cells) == fields)
        if label.isdecimal() and int(label) <= fields:
            width = max(width, int(label))
        # Only a lone phrase is taken for a title here. Any other short row is reported as one.
        titles = list(takewhile(lambda row: _filled_width(row) == 1 < width and not row.numbers, rows))
        return Layout(separator, [""] * width, 0, titles[-1].last_line if titles else skipped, fields)

    data = [row for row in rows if row.first_line > header.last_line]
    names = header.cells
    fields = _usual_width(data) if data else len(names)
    data = [row for row in data if len(row.cells) == fields]
    if separator == " " and len(names) > fields:  # Names of several words, with wider gaps between them.
        spaced = re.split(r"\s\s+|\t", lines[header.first_line - 1].removeprefix("#").strip())
        names = spaced if len(spaced) == fields else names
    if fields == len(names) + 1 and _has_row_names(data, lines, separator):
        names = ["", *names]
    width = max(map(_filled_width, [header._replace(cells=names), *data]))
    return Layout(separator, names[:width], header.first_line, header.last_line, max(fields, width))


def _likely_separators(lines: Sequence[str]) -> str:
    """Any table's text has spaces in it, so they are tried only where the columns look aligned."""
    starts = [line[:1_000] for line in islice(filter(str.strip, lines), _MOST_ROWS)]
    aligned = sum(_ALIGNED.search(start) is not None for start in starts)
    return _SEPARATORS + " " * (aligned * 2 > len(starts))


def _first_rows(lines: Sequence[str], separator: str, start: int) -> Iterator[_Row]:
    if separator == " ":
        # numpy and gnuplot write the header as a comment.
        lines = [single_spaced(line.removeprefix("#")) for line in lines]
    count = characters = 0
    while start < len(lines) and count < (_MOST_ROWS if characters < _MOST_CHARACTERS else _LEAST_ROWS):
        try:
            cells, length = read_cells(lines, start, separator)
        except BadRow:
            cells, length = [], 1
        if any(cells := [cell.strip() for cell in cells]):
            count, characters = count + 1, characters + len(lines[start])
            yield _Row(start + 1, start + length, cells)
        start += length


def _fitness(rows: list[_Row], label: str) -> tuple[float, ...]:
    """The right separator sets the label's name apart, and cuts most rows alike, into numbers."""
    if not rows:
        return ()
    width = _usual_width(rows)
    usual = [row for row in rows if len(row.cells) == width]
    return (
        width > 1,
        any(len(row.cells) > 1 and row.names(label) for row in rows),
        len(usual) * 2 > len(rows),
        sum(row.numbers for row in usual[:10]) / len(usual[:10]),
        len(usual),
        width,
    )


def _usual_width(rows: list[_Row]) -> int:
    # Counted from the end, so that a tie goes to the data and not to what stands above it.
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _filled_width(row: _Row) -> int:
    return max(position for position, cell in enumerate(row.cells, 1) if cell)


def _header(rows: list[_Row], fields: int, hints: Hints) -> _Row | None:
    width = max(_filled_width(row) for row in rows if len(row.cells) == fields)
    # A title is narrower than the table, or mostly empty where a spreadsheet padded it.
    wide = [row for row in rows if len(row.cells) >= width - 1 and sum(map(bool, row.cells)) * 2 > width]
    if not wide:
        wide = rows
    words = [row for row in wide if not row.numbers]
    for row in [*words, *wide[:1]]:
        if row.names(hints.label):
            return row

    first = next(row for row in [*wide, *rows] if len(row.cells) >= width or row in words[:1])
    below = [row for row in rows if row.first_line > first.last_line and len(row.cells) == fields]
    if hints.header or _stands_out(first, below, hints.missing):
        return first
    return next((row for row in rows if not row.numbers and row.names(hints.label)), None)


def _stands_out(row: _Row, below: list[_Row], missing: Collection[str]) -> bool:
    """Whether a row differs from those below it as a header does."""
    if not below:
        return not row.numbers
    names = [cell for cell in row.cells if cell]
    if len(names) > 2 and names == [str(position) for position in range(len(names))]:
        return True  # what pandas calls columns that have no names
    columns = list(zip(row.cells, *(other.cells for other in below), strict=False))
    above_numbers = [top for top, *rest in columns if sum(map(_is_number, rest)) * 2 > len(rest)]
    if above_numbers:
        numbers = sum(map(_is_number, above_numbers))
        words = sum(top not in missing for top in above_numbers if top and not _is_number(top))
        return words > numbers
    return not row.numbers and not any(top in rest for top, *rest in columns if top)


def _has_row_names(data: list[_Row], lines: Sequence[str], separator: str) -> bool:
    """The header leaves out R's row names, which are in quotes, and the index of a printed data frame."""
    is_printed = separator == " " and all(row.cells[0].isdecimal() for row in data)
    return (
        (is_printed or all(lines[row.first_line - 1].startswith('"') for row in data))
        and len({row.cells[0] for row in data}) == len(data)
        and any(row.cells[-1] for row in data)
    )


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None
