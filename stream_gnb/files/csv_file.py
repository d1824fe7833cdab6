"""Read CSV, TSV and their kin."""

from collections.abc import Iterator
from itertools import chain, product

from stream_gnb.errors import listed, quoted
from stream_gnb.events import EventMapping
from stream_gnb.files.chunk import Reading
from stream_gnb.files.columns import read_table
from stream_gnb.files.delimited import NOT_TEXT, split_blocks
from stream_gnb.files.layout import Layout, find_layout
from stream_gnb.files.names import spelling
from stream_gnb.files.options import ReadOptions, UnreadableFile
from stream_gnb.files.plan import Plan
from stream_gnb.files.roles import Role
from stream_gnb.files.source import Block

_LINES_FOR_LAYOUT = 1_000
_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs"}


def read_csv(
    head: str, blocks: Iterator[Block], mapping: EventMapping, options: ReadOptions, saved: Plan | None
) -> Reading:
    """`head` is the start of the text, and `blocks` is the rest."""
    label = mapping.label
    if saved and label == EventMapping().label:
        label = saved.column(Role.LABEL) or label
    while True:
        lines = head.split("\n", _LINES_FOR_LAYOUT)[:-1]
        layout = find_layout(lines, label, mapping.missing, options)
        has_rows = layout and len(layout.names) > 1 and "".join(lines[layout.lines_before_data :]).strip()
        # On a pipe, a title or the header may have arrived alone.
        if has_rows or len(lines) == _LINES_FOR_LAYOUT or not (block := next(blocks, None)):
            break
        head += block.text
    if layout is None:
        raise UnreadableFile("None of its first lines is a row. Check --separator and --encoding.")
    if NOT_TEXT.search("".join(layout.names)):
        raise UnreadableFile(
            f"The header is not {options.encoding} text. Name the encoding, such as --encoding cp1252.",
            layout.header_line,
        )

    names = _header_names(layout, label) if layout.header_line else _positional_names(layout, saved)
    data = Block(head.split("\n", layout.lines_before_data)[-1], layout.lines_before_data + 1)
    reading = read_table(
        split_blocks(chain([data], blocks), layout._replace(names=names)),
        mapping,
        options,
        saved,
        layout.separator,
    )
    separator = _SEPARATOR_NAMES.get(layout.separator, quoted(layout.separator))
    reading.notes[:0] = [
        f"separated by {separator}",
        f"header on line {layout.header_line}" if layout.header_line else "no header",
    ]
    if above := layout.header_line - 1 if layout.header_line else layout.lines_before_data:
        reading.notes.append(f"{above} line{'s' * (above > 1)} above the table skipped")
    return reading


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


def _positional_names(layout: Layout, saved: Plan | None) -> list[str]:
    """The columns' numbers from 1, or the saved model's columns in their order."""
    if not saved or not saved.columns:
        return [str(place + 1) for place in range(len(layout.names))]
    unlabelled = [name for name in saved.columns if saved.roles[name] != Role.LABEL]
    for width, names in product((layout.fields, len(layout.names)), (saved.columns, unlabelled)):
        if len(names) == width:
            return list(names)
    raise UnreadableFile(
        f"It has no header and {len(layout.names)} columns, but the model was trained on "
        f"{len(saved.columns)}: {listed(saved.columns)}. "
        "Give it the same columns, with or without the label, or add a header."
    )
