"""Seeded, awkward input by every way in. test_bounds.py runs it, and an IndexError fails it."""

import contextlib
import json
import random
import sys
import tempfile
import zlib
from pathlib import Path

import msgspec
import numba
import numpy as np
import pandas as pd
from click.testing import CliRunner

from stream_gnb import StreamGNBError, StreamingGNB
from stream_gnb.cli import main
from stream_gnb.formats.reader import RecordReader
from stream_gnb.formats.records import Records
from stream_gnb.model.file_format import HEADER, MAGIC, VERSION
from stream_gnb.plan import BatchReader, EventMapping, guess_plan
from stream_gnb.stream import Processor

rng = random.Random(0)


def row(width, spellings=("f_{}",)):
    """Its names may repeat under other spellings."""
    numbers = rng.sample(range(width), rng.choice([0, 1, width // 2, width]))
    values = [None, 0, 1, -2.5, 1e18, *(rng.gauss(0, 1) for _ in range(9))]
    x = {
        spelling.format(f): rng.choice(values)
        for f in numbers
        for spelling in spellings
        if rng.random() < 0.9
    }
    return x | ({"c": f"v{rng.randrange(30)}"} if rng.random() < 0.7 else {})


def records(width):
    spellings = [["f_{}"], ["F {}"], ["f_{}", "F {}", "f.{}"]]
    rows = [row(width, rng.choice(spellings)) | {"label": rng.randrange(4)} for _ in range(30)]
    return [json.dumps(x | rng.choice([{}, {"f": {"0": 1}}])).encode() for x in rows]


def by_python(model, width):
    for _ in range(30):
        model.predict_proba_one(row(width + 9)), model.explain_one(row(width))
        model.learn_one(row(rng.randint(1, width)), rng.randrange(5), rng.choice([1, 1e-290, 1e9]))
    frame = pd.DataFrame([row(width + 3) for _ in range(40)])
    for columns in (frame.columns, frame.columns[::-1], frame.columns[::7]):
        with contextlib.suppress(StreamGNBError):
            model.predict_then_learn_many(frame[columns], [rng.randrange(7) for _ in range(40)])
            model.predict_proba_many(pd.concat([frame[columns]] * 2)[:-3])
            model.predict_proba_many(frame[columns]), model.joint_log_likelihood_many(frame[columns])


def by_records(model, width):
    table = RecordReader().read(Records(records(width), range(30)))
    plan = guess_plan(table, EventMapping(), categorical=["c"])
    Processor(model, plan, reasons=3).process(BatchReader(plan).read(table))


def by_files_and_a_saved_plan(settings, width):
    """The model's plan has one spelling, and the second file several."""
    with tempfile.TemporaryDirectory() as folder:
        first, second, model = (Path(folder, name) for name in ("first.csv", "second.jsonl", "model.gnb"))
        pd.DataFrame(
            [{f"f_{f}": rng.random() for f in range(width)} | {"label": i % 2} for i in range(9)]
        ).to_csv(first, index=False)
        second.write_bytes(b"\n".join(records(width)))
        for path in (first, second):
            flags = [f"--{'' if value else 'no-'}{name}" for name, value in settings.items()]
            result = CliRunner().invoke(
                main, ["run", str(path), "--model", str(model), *flags], catch_exceptions=False
            )
            assert result.exit_code in (0, 3), result.output
        assert sum(StreamingGNB.load(model).class_counts.values()) > 9


def by_model_files(model, width):
    """Each stored number that is not an array may be an index."""
    body = msgspec.msgpack.decode(model.to_bytes()[HEADER.size :])
    numbers = [name for name, data in body["arrays"].items() if len(data) == 8]
    for name in [*numbers, *rng.sample(sorted(body["arrays"]), 6)]:
        wrong = np.full(
            len(body["arrays"][name]) // 8, rng.choice([-1.0, 0.0, 1.0, 63.5, 64.0, 101.0, 1e300])
        )
        data = msgspec.msgpack.encode(body | {"arrays": body["arrays"] | {name: wrong.tobytes()}})
        with contextlib.suppress(StreamGNBError), np.errstate(all="ignore"):
            loaded = StreamingGNB.from_bytes(HEADER.pack(MAGIC, VERSION, len(data), zlib.crc32(data)) + data)
            for _ in range(3):
                (
                    loaded.explain_one(x := row(width + 9)),
                    loaded.predict_proba_one(x),
                    loaded.learn_one(x, rng.randrange(9)),
                )
            loaded.merge(loaded).predict_one(x)


def run(calibrated):
    for width in (1, 3, 8, 13, 64, 99, 101, 140):
        for mode in ({"adaptive": True}, {"half_life": 0.3}):
            model = StreamingGNB(calibrated=calibrated, categorical=["c"], **mode)
            for way in (by_python, by_records, by_python, by_model_files):
                way(model, width)
        by_files_and_a_saved_plan({"calibrated": calibrated, "adaptive": False}, width)


if __name__ == "__main__":
    assert numba.config.BOUNDSCHECK
    run(sys.argv[1] == "True")
