"""Read ARFF, the format of Weka and MOA: a header that declares each attribute, then rows much like CSV's."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import polars as pl

from stream_gnb.errors import Fault, listed, quoted
from stream_gnb.formats.contents import Block, Contents, UnreadableFile
from stream_gnb.formats.delimited.layout import Layout
from stream_gnb.formats.delimited.splitting import NOT_TEXT, TextRows, split_blocks
from stream_gnb.formats.flatten import table_of_frame
from stream_gnb.formats.table import Table

STARTS_AS_ARFF = re.compile(r"(?:\s*+%.*+)*+\s*+@(?:relation|attribute)\s", re.IGNORECASE)

_MOST_HEADER_CHARACTERS = 16 * 2**20
_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_QUOTED_OR_COMMENT = re.compile(rf"(?<![^\s,{{])({_QUOTED})|%.*")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]++)\s*(\{{.*\}}|\w+)\s*(.*)", re.IGNORECASE)
_VALUE = re.compile(rf"{_QUOTED}|[^\s,](?:[^,]*[^\s,])?")
# A date's format is given as Java's SimpleDateFormat takes it.
_DATE_PARTS = {"yyyy": "%Y", "yy": "%y", "MMM": "%b", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M"}
_DATE_PARTS |= {"ss": "%S", ".SSS": "%.3f", "XXX": "%#z", "'Z'": "Z", "Z": "%#z", "'": ""}

# A nominal attribute has its values, and a date its format. Numbers and strings are read as in CSV.
_Type = list[str] | str | None


def read_arff(blocks: Iterator[Block]) -> Contents:
    attributes, first_rows = _header(blocks)
    first_row = _as_csv(first_rows.text.partition("\n")[0])
    if re.search(r"^\s*\{|\}\s*$", first_row):
        what = "is sparse ARFF" if first_row.lstrip().startswith("{") else "has ARFF's row weights"
        raise UnreadableFile(
            f"It {what}, in braces, which cannot be read. Write it as dense ARFF or as CSV.",
            first_rows.first_line,
        )
    names = list(attributes)
    layout = Layout("," if "," in first_row else " ", names, 0, 0, len(names))
    data = (Block(_as_csv(block.text), block.first_line) for block in chain([first_rows], blocks))
    tables = (_table(rows, attributes) for rows in split_blocks(data, layout))
    return Contents(tables, ["ARFF"], label=names[-1] if isinstance(attributes[names[-1]], list) else None)


def _header(blocks: Iterator[Block]) -> tuple[dict[str, _Type], Block]:
    """The attributes, and the rest of the block in which the first row is."""
    attributes: dict[str, _Type] = {}
    in_data, size = False, 0
    for block in blocks:
        for index, text in enumerate(block.text.split("\n")):
            text = _QUOTED_OR_COMMENT.sub(lambda match: match[1] or "", text).strip()
            if text and in_data:
                return attributes, block.after(index)
            if text.lower() == "@data" and attributes:
                in_data = True
            elif text and not text.lower().startswith("@relation"):
                name, kind = _attribute(text, block.first_line + index)
                if name in attributes:
                    reason = f"{quoted(name)} is declared twice. Rename one."
                    raise UnreadableFile(reason, block.first_line + index)
                attributes[name] = kind
        if (size := size + len(block.text)) > _MOST_HEADER_CHARACTERS:
            break
    if not in_data:
        raise UnreadableFile("Its ARFF header has no end. Put a line @data above the rows.")
    return attributes, Block("", 0)


def _attribute(text: str, line: int) -> tuple[str, _Type]:
    if NOT_TEXT.search(text):
        raise UnreadableFile("The line is not text in this encoding. Try `encoding=cp1252`.", line)
    if not (declaration := _ATTRIBUTE.fullmatch(text)):
        raise UnreadableFile(
            f"{quoted(text)} is neither @attribute NAME TYPE nor @data. Fix it, or start it with %.", line
        )
    name, kind = _unquoted(declaration[1]), declaration[2]
    if kind.startswith("{"):
        return name, list(dict.fromkeys(_unquoted(value).strip() for value in _VALUE.findall(kind[1:-1])))
    if kind.lower() == "date":
        java_format = _unquoted(declaration[3]) or "yyyy-MM-dd'T'HH:mm:ss"
        return name, re.sub("|".join(map(re.escape, _DATE_PARTS)), lambda m: _DATE_PARTS[m[0]], java_format)
    if kind.lower() in ("numeric", "real", "integer", "string"):
        return name, None
    raise UnreadableFile(
        f"{quoted(name)} has the type {quoted(kind)}, which cannot be read. Make it numeric, string, date "
        "or {a,list,of,values}. A name with a space in it needs quotes.",
        line,
    )


def _unquoted(text: str) -> str:
    return re.sub(r"""\\(['"%\\])""", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text


def _as_csv(text: str) -> str:
    """Without comments, and with CSV's quotes. Each row stays on its line."""

    def requoted(match: re.Match[str]) -> str:
        return '"' + _unquoted(match[1]).replace('"', '""') + '"' if match[1] else ""

    if any(mark in text for mark in "'\"%"):
        text = _QUOTED_OR_COMMENT.sub(requoted, text)
    return text.replace(",\n", "\n")  # MOA ends each row with a comma.


def _table(rows: TextRows, attributes: dict[str, _Type]) -> Table:
    frame = rows.frame.select(pl.all().str.strip_chars().replace("?", None))
    for place, (name, kind) in enumerate(attributes.items()):
        if kind is None:
            continue
        typed = text = frame.to_series(place).alias("text")
        if isinstance(kind, list):
            typed = text.cast(pl.Enum(kind), strict=False)
            for row in (typed.is_null() & (text != "")).arg_true():
                reason = f"{quoted(name)} is {quoted(text[row])}, but the header declares {listed(kind)}."
                rows.faults.setdefault(row, Fault("value", f"{reason} Fix the value, or declare it."))
        else:
            with suppress(pl.exceptions.PolarsError):  # With a format that polars lacks, it stays text.
                typed = text.str.to_datetime(kind, time_unit="us", strict=False)
        frame.replace_column(place, typed.alias(name))
    table = table_of_frame(frame, rows.lines)
    table.faults |= rows.faults
    return table
