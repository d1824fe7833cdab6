"""Read a Parquet file in chunks. A row's line is its number, from 1."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from stream_gnb.files.chunk import Chunk
from stream_gnb.files.options import UnreadableFile
from stream_gnb.files.plan import SAMPLE_ROWS
from stream_gnb.files.source import Source

_CELLS = 500_000


def parquet_chunks(source: Source) -> Iterator[Chunk]:
    """At least one chunk, even of an empty file. A nested field is a column with a dotted name."""
    if source.path is None:
        raise UnreadableFile("Parquet cannot be read from a pipe or from gzip. Pass the plain file's path.")
    try:
        table = _flat(pl.scan_parquet(source.path.resolve(), glob=False, hive_partitioning=False))
        height = table.select(pl.len()).collect().item()
        step = max(SAMPLE_ROWS, _CELLS // max(len(table.collect_schema()), 1))
        for start in range(0, max(height, 1), step):
            frame = table.slice(start, step).collect()
            yield Chunk(frame, np.arange(start + 1, start + 1 + frame.height), [])
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise UnreadableFile(f"It is not a whole Parquet file ({reason}). Copy or export it again.") from None


def _flat(table: pl.LazyFrame) -> pl.LazyFrame:
    if isinstance(table.collect_schema().get("features"), pl.Struct):
        table = table.unnest("features")  # as in the default event
    while structs := [name for name, kind in table.collect_schema().items() if isinstance(kind, pl.Struct)]:
        table = table.unnest(pl.selectors.by_name(structs), separator=".")
    return table
