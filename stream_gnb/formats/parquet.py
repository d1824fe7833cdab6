"""Read a Parquet file as tables. A row's line is its number, from 1."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from stream_gnb.formats.contents import Contents, UnreadableFile
from stream_gnb.formats.flatten import table_of_frame
from stream_gnb.formats.table import Table

PARQUET_SIGNATURES = (b"PAR1\x15", b"PAR1\x19")
_TABLE_BYTES = 4 * 2**20


def read_parquet(path: Path, least_rows: int) -> Contents:
    """Each table but the last has at least `least_rows`."""
    return Contents(_tables(path, least_rows), ["Parquet"])


def _tables(path: Path, least_rows: int) -> Iterator[Table]:
    try:
        scan = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
        start, step = 0, least_rows
        while True:
            frame = scan.slice(start, step).collect()
            yield table_of_frame(frame, np.arange(start + 1, start + 1 + frame.height))
            if frame.height < step:
                return
            # A column of booleans takes a bit a row here, and eight bytes as a feature.
            row_bytes = max(frame.estimated_size() / step, 8 * frame.width, 1)
            start, step = start + step, max(least_rows, int(_TABLE_BYTES / row_bytes))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise UnreadableFile(f"It is not a whole Parquet file ({reason}). Copy or export it again.") from None
