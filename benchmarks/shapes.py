"""The streams that the in-process benchmarks run on, and how they are timed."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

TUNED = [(4, 2), (10, 3), (20, 5), (100, 10), (500, 2), (500, 40)]
HELD_OUT = [(6, 6), (37, 3), (250, 17)]  # Not looked at while the code was tuned.


@dataclass
class Stream:
    name: str
    X: np.ndarray
    y: np.ndarray

    @property
    def cells(self) -> int:
        return self.X.shape[1] * len(np.unique(self.y))

    def head(self, rows: int) -> "Stream":
        """The first rows; a short stream is repeated."""
        picked = np.arange(rows) % len(self.y)
        return Stream(self.name, self.X[picked], self.y[picked])

    def spread(self, rows: int) -> "Stream":
        """Rows from all along the stream, so that a sample has all of its classes."""
        picked = np.linspace(0, len(self.y) - 1, rows).astype(int)
        return Stream(self.name, self.X[picked], self.y[picked])

    def pairs(self) -> list[tuple[dict[str, Any], Any]]:
        names = [f"f{j}" for j in range(self.X.shape[1])]
        rows = (dict(zip(names, row, strict=True)) for row in self.X.tolist())
        return list(zip(rows, self.y.tolist(), strict=True))


def generated(features: int, classes: int, rows: int = 100_000) -> Stream:
    random = np.random.default_rng(features * classes)
    y = random.integers(classes, size=rows)
    X = random.standard_normal((rows, features))
    X += (random.standard_normal((classes, features)) * 2 / np.sqrt(features))[y]
    return Stream(f"{features}x{classes}", X, y)


def streams(quick: bool, data: Path | None) -> Iterator[Stream]:
    for shape in TUNED[:4] if quick else TUNED + HELD_OUT:
        yield generated(*shape)
    for path in sorted(data.glob("*.csv.gz")) if data else ():
        frame = pl.read_csv(path, infer_schema_length=None)
        labels = frame["label"].rank("dense").cast(pl.Int64).to_numpy()
        yield Stream(
            path.name.removesuffix(".csv.gz"),
            frame.drop("label").cast(pl.Float64).to_numpy(order="c"),
            labels,
        )


def seconds_per_row(*contenders: tuple[Callable[[], object], int], rounds: int = 3) -> list[float]:
    """Each contender is a run and its number of rows. They take turns, and each one's best round counts."""
    best = [np.inf] * len(contenders)
    for _ in range(rounds):
        for index, (run, rows) in enumerate(contenders):
            start = time.perf_counter()
            run()
            best[index] = min(best[index], (time.perf_counter() - start) / rows)
    return best
