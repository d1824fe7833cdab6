"""Tell a file's format by its first bytes and its name, and hand it to that format's reader."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from stream_gnb.files.options import ReadOptions
from stream_gnb.files.source import Source
from stream_gnb.formats.arff import STARTS_AS_ARFF, read_arff
from stream_gnb.formats.contents import Block, Contents, UnreadableFile
from stream_gnb.formats.delimited.layout import Hints
from stream_gnb.formats.delimited.reading import read_delimited
from stream_gnb.formats.parquet import PARQUET_SIGNATURES, read_parquet
from stream_gnb.formats.reader import RecordReader
from stream_gnb.formats.records import Records
from stream_gnb.plan import SAMPLE_ROWS, EventMapping, Plan, Role

_MOST_HEAD_CHARACTERS = 16 * 2**20
_RECORDS_PER_TABLE = 4_096  # Parsed objects take ten times the memory of their text.
_FRAMING = re.compile(r'\A\x00.{1,4}(?=\{")')  # Confluent's header, on JSON that was dumped from a topic.
_ONE_JSON_VALUE = re.compile(r"\s*(\[\s*(\{|\[|\Z)|\{ *\n\s+\")")
_LIBSVM = re.compile(r"(?:\s*+#.*+)*+\s*+[-+\d.,e]++(?:[ \t]++(?:qid|\d++):[-+\d.eE]++)++[ \t]*+[#\n]")


def contents_of(
    source: Source, mapping: EventMapping, options: ReadOptions, saved: Plan | None
) -> Contents | None:
    """None if the file is empty."""
    if options.format == "parquet" or (not options.format and source.starts_with(*PARQUET_SIGNATURES)):
        if source.path is None:
            raise UnreadableFile("Parquet cannot be read from a pipe or gzip. Pass the plain file's path.")
        return read_parquet(source.path, SAMPLE_ROWS)
    if source.starts_with(b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise UnreadableFile("It is a spreadsheet workbook or a zip archive. Save or unpack it as CSV.")

    blocks = source.blocks(options.encoding)
    head = _head(blocks, source.live)
    if not head.strip():
        return None
    if "\0" in _FRAMING.sub("", head[:1000]).partition("\n")[0]:
        raise UnreadableFile(
            f"It is not {options.encoding} text, gzip or Parquet. "
            'For a spreadsheet\'s "Unicode text", pass `encoding=utf-16`.'
        )
    format = options.format or _text_format(head, source.suffix)
    if format == "csv":
        return read_delimited(head, blocks, _hints(mapping, options, saved))
    blocks = chain([Block(head, 1)], blocks)
    if format == "arff":
        return read_arff(blocks)
    if _ONE_JSON_VALUE.match(head):
        raise UnreadableFile(
            "It is one JSON array, or indented JSON. Put one object on each line, as jq -c does."
        )
    tables = map(RecordReader(paths=mapping.paths).read, chain.from_iterable(map(_records, blocks)))
    return Contents(tables, ["JSON Lines"], fixed_columns=False)


def _head(blocks: Iterator[Block], live: bool) -> str:
    """Enough lines to make a plan; from a pipe, those that have arrived."""
    head = ""
    for block in blocks:
        head += block.text
        enough = live or head.count("\n") > SAMPLE_ROWS + 100  # Titles and a header are no rows.
        if (enough and not head.isspace()) or len(head) > _MOST_HEAD_CHARACTERS:
            break
    return head


def _text_format(head: str, suffix: str) -> str:
    head = _FRAMING.sub("", head[:100_000])
    starts_as_object = re.match(r'\s*\{\s*["}]' if suffix in (".csv", ".tsv") else r"\s*\{", head)
    if starts_as_object or _ONE_JSON_VALUE.match(head) or suffix in (".jsonl", ".ndjson", ".json"):
        return "jsonl"
    if STARTS_AS_ARFF.match(head) or suffix == ".arff":
        return "arff"
    if _LIBSVM.match(head):
        raise UnreadableFile(
            "It is in libsvm's format, which cannot be read. Write it as CSV, or as JSON Lines such as "
            '{"label": 1, "f3": 0.5}.'
        )
    return "csv"


def _hints(mapping: EventMapping, options: ReadOptions, saved: Plan | None) -> Hints:
    label = mapping.label
    if saved and label == EventMapping().label:
        label = saved.column(Role.LABEL) or label
    return Hints(options.separator, options.header, label, mapping.missing, saved.columns if saved else ())


def _records(block: Block) -> Iterator[Records]:
    """Each line that is not empty, as a topic's record would be."""
    lines = block.text.encode(errors="surrogateescape").split(b"\n")[:-1]
    for start in range(0, len(lines), _RECORDS_PER_TABLE):
        some = lines[start : start + _RECORDS_PER_TABLE]
        positions = np.arange(len(some)) + block.first_line + start
        if not all(map(bytes.strip, some)):
            positions = positions[[bool(line.strip()) for line in some]]
            some = list(filter(bytes.strip, some))
        if some:
            yield Records(some, positions)
