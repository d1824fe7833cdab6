"""Read delimited text as tables of text, under the names of its header."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, product

import polars as pl

from stream_gnb.errors import Fault, listed, quoted
from stream_gnb.formats.contents import Block, Contents, UnreadableFile
from stream_gnb.formats.delimited.layout import Hints, Layout, find_layout
from stream_gnb.formats.delimited.splitting import NOT_TEXT, TextRows, split_blocks
from stream_gnb.formats.flatten import table_of_frame
from stream_gnb.formats.names import spelling
from stream_gnb.formats.table import Table

_LINES_FOR_LAYOUT = 1_000
_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}
_TOTAL = "totals?:?|grand total|subtotal|sum|summe|gesamt"


def read_delimited(head: str, blocks: Iterator[Block], hints: Hints) -> Contents:
    """`head` is the start of the text, and `blocks` is the rest."""
    while True:
        lines = head.split("\n", _LINES_FOR_LAYOUT)[:-1]
        layout = find_layout(lines, hints)
        has_rows = layout and len(layout.names) > 1 and any(map(str.strip, lines[layout.lines_before_data :]))
        # On a pipe, a title or the header may have arrived alone.
        if has_rows or len(lines) == _LINES_FOR_LAYOUT or not (block := next(blocks, None)):
            break
        head += block.text
    if layout is None:
        raise UnreadableFile("None of its first lines is a row. Check `separator` and `encoding`.")
    if NOT_TEXT.search("".join(layout.names)):
        raise UnreadableFile(
            "The header is not text in this encoding. Name the right one, such as `encoding=cp1252`.",
            layout.header_line,
        )

    names = _header_names(layout, hints.label) if layout.header_line else _positional_names(layout, hints)
    data = chain([Block(head, 1).after(layout.lines_before_data)], blocks)
    tables = _tables(split_blocks(data, layout._replace(names=names)), layout.names)
    return Contents(tables, _notes(layout), separator=layout.separator)


def _notes(layout: Layout) -> list[str]:
    notes = [
        f"separated by {_SEPARATOR_NAMES.get(layout.separator, quoted(layout.separator))}",
        f"header on line {layout.header_line}" if layout.header_line else "no header",
    ]
    if above := layout.header_line - 1 if layout.header_line else layout.lines_before_data:
        notes.append(f"{above} line{'s' * (above > 1)} above the table skipped")
    return notes


def _header_names(layout: Layout, label: str) -> list[str]:
    # An unnamed first column is the index of pandas or R, under the name that pandas would read it by.
    names = [name or (str(place + 1) if place else "Unnamed: 0") for place, name in enumerate(layout.names)]
    if len(labels := [name for name in names if spelling(name) == spelling(label)]) > len(set(labels)):
        raise UnreadableFile(
            f"Several columns are named {quoted(label)}. Rename all but one.", layout.header_line
        )
    unique: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        while name in unique:
            name += f" (column {place})"
        unique[name] = None
    return list(unique)


def _positional_names(layout: Layout, hints: Hints) -> list[str]:
    """The columns' numbers from 1, or the saved model's columns in their order."""
    if not hints.columns:
        return [str(place + 1) for place in range(len(layout.names))]
    unlabelled = [name for name in hints.columns if name != hints.label]
    for width, names in product((layout.fields, len(layout.names)), (hints.columns, unlabelled)):
        if len(names) == width:
            return list(names)
    raise UnreadableFile(
        f"It has no header and {len(layout.names)} columns, but the model was trained on "
        f"{len(hints.columns)}: {listed(hints.columns)}. "
        "Give it the same columns, with or without the label, or add a header."
    )


def _tables(parts: Iterator[TextRows], header: Sequence[str]) -> Iterator[Table]:
    """A row of totals, or the header of a second file that was appended, is known by its first cell."""
    suspect = rf"(?i)^\s*({_TOTAL}|{pl.escape_regex(header[0][:100]) or _TOTAL})\s*$"
    ordinary: set[str] | None = None  # "Sum" is a value like any other if the first rows have it twice.
    for rows in parts:
        first = rows.frame.to_series().alias("first")
        places = first.str.contains(suspect).arg_true()
        words = first.gather(places).str.strip_chars().str.to_lowercase()
        if ordinary is None:
            ordinary = set(words.filter(words.is_duplicated()))
        for place, word in zip(places, words, strict=True):
            if re.fullmatch(_TOTAL, word) and word not in ordinary:
                rows.faults[place] = Fault("malformed", "The row is a total, not an observation. Remove it.")
            elif [(cell or "").strip() for cell in rows.frame.row(place)] == header:
                rows.faults[place] = Fault("malformed", "The row repeats the header. Remove it.")
        table = table_of_frame(rows.frame, rows.lines)
        table.faults |= rows.faults
        yield table
        del rows, table  # As in `split_blocks`.
