"""Cut delimited text into cells, keeping each row's line number.

polars reads the regular lines: those that hold one row, with the usual number of fields. `read_cells`
reads the others one at a time. Each line ends up in a row, in a reject, or is empty.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from stream_gnb.events import MOST_RECORD_BYTES, Reject
from stream_gnb.files.cells import UNCLOSED_QUOTE, BadRow, OpenQuote, read_cells
from stream_gnb.files.chunk import Chunk
from stream_gnb.files.layout import Layout
from stream_gnb.files.source import Block

NOT_TEXT = re.compile("[\ud800-\udfff\0]")


def split_blocks(blocks: Iterable[Block], layout: Layout) -> Iterator[Chunk]:
    """The cells as text. A block gives a chunk, even an empty one."""
    held = Block("", 0)  # from a quote that is still open
    for block in blocks:
        if held.text:
            block = Block(held.text + block.text, held.first_line)
        chunk, held = _split(block, layout, final=False)
        yield chunk
    if held.text:
        yield _split(held, layout, final=True)[0]


def _split(block: Block, layout: Layout, *, final: bool) -> tuple[Chunk, Block]:
    data = _utf8(block.text)
    lines = pl.read_lines(data).to_series()[1:]
    regular = _regular(lines, layout, has_quotes=b'"' in data, has_nulls=b"\0" in data)
    rows: dict[int, list[str]] = {}
    rejects = []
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
            rejects.append(Reject(block.first_line + start, *error.args))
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
    return Chunk(frame, places + block.first_line, rejects), held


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
    if layout.separator == " ":
        checks.append(~line.str.contains("^ |  "))
    return lines.to_frame().select(pl.all_horizontal(checks)).to_series().to_numpy(writable=True)


def _read_regular(data: bytes, layout: Layout) -> pl.DataFrame:
    schema = dict.fromkeys(map(str, range(max(layout.fields, len(layout.names)))), pl.String)
    if data != b"\n":
        frame = pl.read_csv(data, has_header=False, skip_lines=1, separator=layout.separator, schema=schema)
    else:
        frame = pl.DataFrame(schema=schema)
    return frame[:, : len(layout.names)]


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
