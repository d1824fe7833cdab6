"""Cut delimited text into cells, keeping each row's line number.

polars reads the regular lines: those that hold one row, with the usual number of fields. `read_cells`
reads the others one at a time. Each line ends up in a row, has a fault, or is empty.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_gnb.errors import Fault
from stream_gnb.formats.contents import Block
from stream_gnb.formats.delimited.cells import UNCLOSED_QUOTE, BadRow, OpenQuote, read_cells, single_spaced
from stream_gnb.formats.delimited.layout import Layout
from stream_gnb.formats.json_records import MOST_RECORD_BYTES

NOT_TEXT = re.compile("[\ud800-\udfff\0]")
_MOST_CELLS = 1_200_000  # In one frame. A bad line takes a whole row, however short it is.


class TextRows(NamedTuple):
    frame: pl.DataFrame  # Of text. A line that was no row is all null,
    lines: NDArray[np.int64]
    faults: dict[int, Fault]  # and has its fault here, by its index in the frame.


def split_blocks(blocks: Iterable[Block], layout: Layout) -> Iterator[TextRows]:
    """A block gives rows, even if they are none."""
    held = Block("", 0)  # from a quote that is still open
    for block in _at_most(max(_MOST_CELLS // len(layout.names), 1), blocks):
        if held.text:
            block = Block(held.text + block.text, held.first_line)
        rows, held = _split(block, layout, final=False)
        yield rows
        del rows  # A wide frame is large, so it goes before the next is made.
    if held.text:
        yield _split(held, layout, final=True)[0]


def _at_most(count: int, blocks: Iterable[Block]) -> Iterator[Block]:
    """The same text, in blocks of at most this many lines."""
    for block in blocks:
        if block.text.count("\n") <= count:
            yield block
            continue
        lines = block.text.split("\n")[:-1]
        for start in range(0, len(lines), count):
            yield Block("\n".join([*lines[start : start + count], ""]), block.first_line + start)


def _split(block: Block, layout: Layout, *, final: bool) -> tuple[TextRows, Block]:
    data = _utf8(single_spaced(block.text) if layout.separator == " " else block.text)
    lines = pl.read_lines(data).to_series()[1:]
    regular = _regular(lines, layout, has_quotes=b'"' in data, has_nulls=b"\0" in data)
    rows: dict[int, Sequence[str | None]] = {}
    faults: dict[int, Fault] = {}
    held = Block("", 0)

    texts = [] if regular.all() else lines.to_list()
    stop = 0
    for start in np.flatnonzero(~regular).tolist():
        if start < stop:
            continue
        try:
            cells, length = _read_row(texts, start, layout)
        except BadRow as error:
            if isinstance(error, OpenQuote) and not final:
                held = Block("\n".join(texts[start:]) + "\n", block.first_line + start)
                regular[start:] = False
                break
            # Only this line goes: a stray quote must not swallow the rows below it.
            rows[start], faults[start] = [None] * len(layout.names), Fault(*error.args)
            continue
        stop = start + length
        regular[start:stop] = False
        if cells:
            rows[start] = cells

    if texts:
        data = _utf8("\n".join([*lines.filter(regular).to_list(), ""]))
    frame, places = _read_regular(data, layout), np.flatnonzero(regular)
    if rows:
        others = pl.DataFrame(list(rows.values()), schema=frame.schema, orient="row")
        places = np.concatenate([places, list(rows)])
        order = np.argsort(places)
        frame, places = pl.concat([frame, others])[order], places[order]
    frame.columns = layout.names
    by_index = dict(zip(np.searchsorted(places, list(faults)).tolist(), faults.values(), strict=True))
    return TextRows(frame, places + block.first_line, by_index), held


def _utf8(text: str) -> bytes:
    """With a NUL in place of each byte that was not text, so that its line is refused."""
    text = "\n" + text  # polars would take a start such as "x^" for the mark of compressed data.
    try:
        return text.encode()
    except UnicodeEncodeError:
        return NOT_TEXT.sub("\0", text).encode()


def _regular(lines: pl.Series, layout: Layout, *, has_quotes: bool, has_nulls: bool) -> np.ndarray:
    separator = rf"\x{ord(layout.separator):02x}"
    line = bare = pl.col(lines.name)
    checks = [line.str.len_bytes() <= MOST_RECORD_BYTES]
    if has_nulls:
        checks.append(~line.str.contains("\0", literal=True))
    if has_quotes:
        field = rf'(?:[^"{separator}]*|"(?:[^"]|"")*")'
        checks.append(line.str.contains(f"^{field}(?:{separator}{field})*$"))
        bare = line.str.replace_all(r'"[^"]*"', "")
    checks.append(bare.str.count_matches(layout.separator, literal=True) == layout.fields - 1)
    checks.append(line.str.contains(rf'[^\s"{separator}]'))  # not an empty row
    if strays := layout.fields - len(layout.names):
        checks.append(line.str.ends_with(layout.separator * strays))
    return lines.to_frame().select(pl.all_horizontal(checks)).to_series().to_numpy(writable=True)


def _read_regular(data: bytes, layout: Layout) -> pl.DataFrame:
    schema = dict.fromkeys(map(str, range(max(layout.fields, len(layout.names)))), pl.String)
    if data != b"\n":
        frame = pl.read_csv(data, has_header=False, skip_lines=1, separator=layout.separator, schema=schema)
    else:
        frame = pl.DataFrame(schema=schema)
    return frame if frame.width == len(layout.names) else frame[:, : len(layout.names)]


def _read_row(lines: list[str], start: int, layout: Layout) -> tuple[list[str], int]:
    """The cells of the row that starts at this line (none for an empty one), and how many lines it takes."""
    width = len(layout.names)
    cells, length = read_cells(lines, start, layout.separator)
    filled = max((position for position, cell in enumerate(cells, 1) if cell.strip()), default=0)
    if filled and not filled <= width <= len(cells):
        if length > 1:
            raise BadRow(*UNCLOSED_QUOTE)
        if len(cells) < width:
            raise BadRow("malformed", f"The row ends after field {len(cells)} of {width}. Add the rest.")
        raise BadRow(
            "malformed",
            f"The row has {filled} fields, not {width}. Put quotes around a value that holds the separator.",
        )
    return cells[:width] if filled else [], length
