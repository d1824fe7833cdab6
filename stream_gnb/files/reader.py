"""The one way in: tell a file's format, and read it as batches."""

import os
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stream_gnb.errors import listed, printable
from stream_gnb.events import Batch, EventMapping
from stream_gnb.events.values import number_of
from stream_gnb.files.chunk import Reading
from stream_gnb.files.columns import read_table
from stream_gnb.files.csv_file import read_csv
from stream_gnb.files.json_lines import read_json_lines
from stream_gnb.files.options import ReadOptions, UnreadableFile
from stream_gnb.files.parquet import parquet_chunks
from stream_gnb.files.plan import FEATURE_ROLES, SAMPLE_ROWS, Plan
from stream_gnb.files.roles import Role
from stream_gnb.files.source import Block, Source, open_source

_MOST_HEAD_CHARACTERS = 16 * 2**20
_BATCHES_AHEAD = 2


@dataclass
class Reader:
    """Iterate over it once. Every row of the file is in one batch, as a row or as a reject."""

    name: str
    plan: Plan
    description: list[str]  # The format and the plan, as lines for people.
    piped: bool  # If so, it cannot be read again.
    batches: Iterator[Batch]

    def __iter__(self) -> Iterator[Batch]:
        return self.batches


@contextmanager
def read_file(
    path: str | os.PathLike[str],
    mapping: EventMapping | None = None,
    options: ReadOptions | None = None,
    saved: Plan | None = None,
) -> Iterator[Reader]:
    """Read CSV, TSV, JSON Lines or Parquet from a path, or from standard input for "-"."""
    mapping, options = mapping or EventMapping(), options or ReadOptions()
    name = "stdin" if path == "-" else printable(os.fspath(path))
    try:
        with open_source(path) as source, ThreadPoolExecutor(1) as thread:
            reading = _read(source, Path(path).name.lower().removesuffix(".gz"), mapping, options, saved)
            lines = list(reading.plan.describe())
            expected = saved.having(*FEATURE_ROLES, Role.WEIGHT) if saved else []
            if absent := [column for column in expected if column not in reading.plan.roles]:
                lines.append(f"in the saved model but not in the file: {listed(absent, 30)}")
            description = [f"{name}: {', '.join(reading.notes)}", *(f"  {line}" for line in lines)]
            batches = _without_placeholders(reading.batches, mapping)
            if not source.piped:
                batches = _read_ahead(batches, thread)
            yield Reader(name, reading.plan, description, source.piped, batches)
    except UnreadableFile as error:
        error.name = name
        raise


def _read(
    source: Source, file_name: str, mapping: EventMapping, options: ReadOptions, saved: Plan | None
) -> Reading:
    if options.format == "parquet" or (not options.format and source.starts_with(b"PAR1\x15", b"PAR1\x19")):
        reading = read_table(parquet_chunks(source), mapping, options, saved)
        reading.notes.insert(0, "Parquet")
        return reading
    if source.starts_with(b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise UnreadableFile("It is a spreadsheet workbook or a zip archive. Save or unpack it as CSV.")

    blocks = source.blocks(options.encoding)
    head = _head(blocks, source.live)
    if not head.strip():
        return Reading(saved or Plan({}), iter(()), ["empty"])
    if "\0" in head[:1000].partition("\n")[0]:
        raise UnreadableFile(
            f"It is not {options.encoding} text, gzip or Parquet. "
            'For a spreadsheet\'s "Unicode text", pass --encoding utf-16.'
        )
    if options.format == "csv":
        return read_csv(head, blocks, mapping, options, saved)
    if re.match(r"\s*(\[\s*(\{|\[|\Z)|\{ *\n\s+\")", head):
        raise UnreadableFile(
            "It is one JSON array, or indented JSON. Put one object on each line, as jq -c does."
        )
    looks_like_json = re.match(r'\s*\{\s*["}]' if file_name.endswith((".csv", ".tsv")) else r"\s*\{", head)
    if options.format == "jsonl" or looks_like_json or file_name.endswith((".jsonl", ".ndjson", ".json")):
        whole_sample = source.ended or head.count("\n") >= SAMPLE_ROWS or not source.live
        return read_json_lines(head, blocks, mapping, options, saved, whole_sample=whole_sample)
    return read_csv(head, blocks, mapping, options, saved)


def _head(blocks: Iterator[Block], live: bool) -> str:
    """Enough lines to make a plan; from a pipe, those that have arrived."""
    head = ""
    for block in blocks:
        head += block.text
        enough = head.count("\n") > SAMPLE_ROWS + 100 or (live and not head.isspace())
        if (enough and not head.isspace()) or len(head) > _MOST_HEAD_CHARACTERS:
            break
    return head


def _without_placeholders(batches: Iterator[Batch], mapping: EventMapping) -> Iterator[Batch]:
    """A word for missing may be a number, such as -999, which the file may also spell -999.0."""
    numbers = [number_of(word, ()) for word in mapping.missing]
    placeholders = [number for number in numbers if number is not None and not np.isnan(number)]
    for batch in batches:
        if placeholders:
            batch.rows.values = np.where(np.isin(batch.rows.values, placeholders), np.nan, batch.rows.values)
        yield batch


def _read_ahead(batches: Iterator[Batch], thread: Executor) -> Iterator[Batch]:
    """polars releases the GIL, so the next batches are parsed while the caller works on this one."""
    coming = deque(thread.submit(next, batches, None) for _ in range(_BATCHES_AHEAD))
    while (batch := coming.popleft().result()) is not None:
        coming.append(thread.submit(next, batches, None))
        yield batch
