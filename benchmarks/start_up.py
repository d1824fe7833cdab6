"""From starting Python to the first prediction, with and without cached kernels; and `--help`."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from benchmarks.results import Result
from benchmarks.shapes import seconds_per_row

FIRST_PREDICTION = "; m = Model(); m.learn_one({'a': 1.0}, 'x'); m.predict_proba_one({'a': 2.0})"
OURS = "from stream_gnb import StreamingGNB as Model" + FIRST_PREDICTION
RIVER = "from river.naive_bayes import GaussianNB as Model" + FIRST_PREDICTION


def measure(quick: bool) -> Iterator[Result]:
    def python(*arguments: str, **environment: str) -> tuple:
        command, variables = [sys.executable, *arguments], os.environ | environment
        return lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=variables), 1

    ours, river, usage = seconds_per_row(
        python("-c", OURS),
        python("-c", RIVER),
        python("-m", "stream_gnb", "--help"),
        rounds=3 if quick else 5,
    )
    note = f"{ours:.2f} s against {river:.2f} s"
    yield Result(
        "start to first prediction", "importing River's model", {"cached": river / ours}, 1 / 1.25, note
    )
    yield Result("--help", "0.2 s", {"cached": 0.2 / usage}, 1, f"{usage:.3f} s")
    for name, arguments in {"prediction": ("-c", OURS), "demo": ("-m", "stream_gnb", "demo")}.items():
        with tempfile.TemporaryDirectory() as empty:
            [cold] = seconds_per_row(python(*arguments, NUMBA_CACHE_DIR=empty), rounds=1)
        yield Result(f"first {name} after installing", "12 s", {"cold": 12 / cold}, 1, f"{cold:.1f} s")
