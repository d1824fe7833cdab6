"""`stream-gnb run` as a whole process, beside a River script and beside its own plain path.

python -m benchmarks.files [--quick] [river] [scale] [paths] [reasons] [wide]
"""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.results import Result

ROWS = 2_000_000
RIVER_ROWS = 40_000

RIVER_SCRIPT = """
import json, sys, time
from river import naive_bayes, stream

source, target, *names = sys.argv[1:]
model = naive_bayes.GaussianNB()
started = time.perf_counter()
with open(target, "w") as output:
    rows = stream.iter_csv(source, target="label", converters=dict.fromkeys(names, float))
    for line, (x, y) in enumerate(rows, 2):
        p = model.predict_proba_one(x)
        best = max(p, key=p.get) if p else None
        output.write(json.dumps({"prediction": best, "probabilities": p, "source": {"line": line}}) + "\\n")
        model.learn_one(x, y)
print(time.perf_counter() - started)
"""

# A child's peak memory starts at its parent's, so a small process does the measuring.
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
ran = subprocess.run(sys.argv[1:], stderr=subprocess.PIPE, text=True)
seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
summary = ran.stderr[ran.stderr.rfind("Rows: "):] if "Rows: " in ran.stderr else ran.stderr
print(seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024), summary)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def table(rows: int, features: int = 10, classes: int = 3) -> pl.DataFrame:
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=rows)
    values = (random.normal(size=(rows, features)) + 0.4 * labels[:, None]).round(4)
    frame = pl.DataFrame(values, [f"f{n}" for n in range(features)])
    return frame.with_columns(label=pl.Series(["ok", "review", "fraud"]).gather(labels))


def run(path: Path, rows: int, *options: str, output: str | None = None, repeats: int = 3) -> Cost:
    """The run with the median time. Every row must be accounted for."""
    costs, predictions = [], path.with_name("predictions.jsonl")
    for _ in range(repeats):
        predictions.unlink(missing_ok=True)
        command = [
            sys.executable,
            "-m",
            "stream_gnb",
            "run",
            path,
            "--output",
            output or predictions,
            *options,
        ]
        report = subprocess.check_output([sys.executable, "-c", LAUNCHER, *command], text=True)
        seconds, megabytes, summary = report.split(" ", 2)
        if not summary.startswith(f"Rows: {rows:,} read"):
            raise RuntimeError(summary)
        costs.append(Cost(float(seconds), float(megabytes)))
    return sorted(costs)[repeats // 2]


def beside_river(folder: Path, rows: int) -> Iterator[Result]:
    """River runs a sample. Its loop's time is scaled to all rows; its start-up counts once."""
    targets = {"--calibrated": 35, "--no-calibrated": 50}
    ratios, notes = defaultdict(dict), defaultdict(list)
    for features, classes in [(10, 2), (10, 3)]:
        frame = table(rows, features, classes)
        frame.write_csv(path := folder / "table.csv")
        frame.head(RIVER_ROWS).write_csv(sample := folder / "sample.csv")
        command = [sys.executable, "-c", RIVER_SCRIPT, sample, folder / "river.jsonl", *frame.columns[:-1]]
        started = time.perf_counter()
        loop = json.loads(subprocess.check_output(command))
        river = time.perf_counter() - started - loop + loop * rows / RIVER_ROWS
        for flag in targets:
            ours = run(path, rows, flag).seconds
            ratios[flag][f"{features}x{classes}"] = river / ours
            notes[flag].append(f"{ours:.2f} s against {river:.0f} s")
    for flag, target in targets.items():
        name, peer = f"run {flag} on {rows:,} CSV rows", "iter_csv + GaussianNB + json"
        # On fewer rows, start-up is most of our time.
        yield Result(name, peer, ratios[flag], target if rows == ROWS else None, "; ".join(notes[flag]))


def at_scale(folder: Path, rows: int) -> Iterator[Result]:
    """Predictions go to the null device, so that the disk's speed is no part of the ratio."""
    frame = table(rows)
    frame.write_csv(small := folder / "table.csv")
    with (large := folder / "large.csv").open("wb") as file:
        for part in range(10):
            frame.write_csv(file, include_header=not part)
    short = run(small, rows, output=os.devnull)
    long = run(large, 10 * rows, output=os.devnull, repeats=1)
    large.unlink()
    name, peer = f"run on {10 * rows:,} rows", f"{rows:,} rows"
    note = f"{long.seconds:.1f} s against {short.seconds:.2f} s"
    yield Result(f"{name}, speed per row", peer, {"10x3": 10 * short.seconds / long.seconds}, 1, note)
    note = f"{long.megabytes:.0f} MB against {short.megabytes:.0f} MB"
    yield Result(f"{name}, memory", "500 MB", {"10x3": 500 / long.megabytes}, 1, note)


def other_paths(folder: Path, rows: int) -> Iterator[Result]:
    plain, place = table(rows), pl.int_range(pl.len())
    words = pl.Series([f"value {n}" for n in range(20)])
    gaps = [pl.when((place + n) % 10 > 0).then(f"f{n}").alias(f"f{n}") for n in range(10)]
    categories = [words.gather(plain[f"f{n}"].abs().cast(int) * 3 + n).alias(f"f{n}") for n in range(3)]
    bad_cells = pl.when(place % 100 == 7).then(pl.lit("12 EUR")).otherwise(pl.col("f4").cast(str)).alias("f4")
    long_rows = pl.when(place % 100 == 7).then(pl.lit("ok,ok")).otherwise("label").alias("label")
    writers = {
        "plain": plain.write_csv,
        "JSON Lines": plain.write_ndjson,
        "Parquet": plain.write_parquet,
        "aligned columns": lambda path: path.write_text(plain.write_csv().replace(",", "   ")),
        "categories": plain.with_columns(categories).write_csv,
        "missing values": lambda path: plain.with_columns(gaps).write_csv(path, null_value="NA"),
        "1% bad cells": plain.with_columns(bad_cells).write_csv,
        "1% ragged rows": lambda path: plain.with_columns(long_rows).write_csv(path, quote_style="never"),
        "decimal commas": lambda path: plain.write_csv(path, separator=";", decimal_comma=True),
        "all quoted": lambda path: plain.write_csv(path, quote_style="always"),
    }
    costs = {}
    for name, write in writers.items():
        write(path := folder / "table")
        costs[name] = run(path, rows, repeats=1)
    ratios = {name: costs["plain"].seconds / cost.seconds for name, cost in costs.items() if name != "plain"}
    for name, ratio in ratios.items():
        seconds, megabytes = costs[name]
        note = f"{seconds:.2f} s against {costs['plain'].seconds:.2f} s, in {megabytes:.0f} MB"
        yield Result(f"run with {name}", "plain CSV", {"10x3": ratio}, 1 / 3, note)


def with_reasons(folder: Path, rows: int) -> Iterator[Result]:
    table(rows).write_csv(path := folder / "table.csv")
    for flag in ("--calibrated", "--no-calibrated"):
        without, ours = (run(path, rows, flag, *more).seconds for more in ((), ("--reasons", "3")))
        note = f"{ours:.2f} s against {without:.2f} s"
        yield Result(f"run {flag} --reasons 3", "no reasons", {"10x3": without / ours}, 0.5, note)


def widest(folder: Path, rows: int) -> Iterator[Result]:
    height = 600 * rows // ROWS
    table(height, 19_999, 2).write_csv(path := folder / "wide.csv")
    seconds, megabytes = run(path, height, repeats=1)
    note = f"{seconds:.1f} s, in {megabytes:.0f} MB"
    yield Result(f"run on {height} x 19,999, memory", "700 MB", {"19999x2": 700 / megabytes}, 1, note)


PARTS = {
    "river": beside_river,
    "scale": at_scale,
    "paths": other_paths,
    "reasons": with_reasons,
    "wide": widest,
}


def measure(quick: bool, parts: tuple[str, ...] = ()) -> Iterator[Result]:
    with TemporaryDirectory() as folder:
        for write in (table(100).write_csv, table(100).write_ndjson):
            write(warm_up := Path(folder, "table"))
            for flag in ("--calibrated", "--no-calibrated"):
                run(warm_up, 100, flag, repeats=1)  # The kernels are compiled before anything is timed.
        for part in parts or PARTS:
            yield from PARTS[part](Path(folder), ROWS // 10 if quick else ROWS)


if __name__ == "__main__":
    for result in measure("--quick" in sys.argv, tuple(part for part in sys.argv[1:] if part in PARTS)):
        print(result, flush=True)
