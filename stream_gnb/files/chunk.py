"""What the readers of the formats produce."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_gnb.events import Batch, Reject
from stream_gnb.files.plan import Plan


class Chunk(NamedTuple):
    """Consecutive rows of a table, each with its line, and the lines among them that were no row."""

    frame: pl.DataFrame
    lines: np.ndarray
    rejects: list[Reject]


@dataclass
class Reading:
    plan: Plan
    batches: Iterator[Batch]
    notes: list[str]  # What was found out about the format, for people to check.
