"""A small table, ways to write it, and `run` as a user calls it."""

import json
import random
import re
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from stream_gnb import StreamingGNB
from stream_gnb.cli import main

HEADER = ["amount", "item_count", "country", "label"]


def payments(count=60, seed=0):
    """Rows under HEADER."""
    pick = random.Random(seed)
    rows = []
    for _ in range(count):
        fraud = pick.random() < 0.4
        country = pick.choice(["France", "Perú", "Japan"][fraud : 2 + fraud])
        amount = round(pick.gauss(1500 + 900 * fraud, 700), 2)
        rows.append([amount, pick.randint(1, 5) + fraud, country, "fraud" if fraud else "ok"])
    return rows


def as_text(rows, separator=","):
    return "".join(separator.join("" if cell is None else str(cell) for cell in row) + "\n" for row in rows)


def as_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def by_hand(rows, weights=None, times=None, **settings):
    """The probabilities that the Python API gives for rows under HEADER, with no file in between."""
    model, expected = StreamingGNB(categorical=["country"], **settings), []
    for place, (*values, label) in enumerate(rows):
        x = dict(zip(HEADER, values, strict=False))
        expected.append(pytest.approx(model.predict_proba_one(x), rel=1e-9, abs=1e-15))
        if label is not None:
            model.learn_one(x, label, weights[place] if weights else 1.0, times[place] if times else None)
    return expected


class Ran(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def predictions(self):
        return [json.loads(line) for line in self.stdout.split("\n")[:-1]]

    @property
    def probabilities(self):
        return [prediction["probabilities"] for prediction in self.predictions]

    @property
    def lines(self):
        return [prediction["source"]["line"] for prediction in self.predictions]

    @property
    def rejects(self):
        """The reason for each rejected line."""
        found = re.findall(r"^(?!Warning|Error)\S+, line (\d+): (.*)", self.stderr, re.MULTILINE)
        return {int(line): reason for line, reason in found}


def stream_gnb(*arguments, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    return Ran(result.exit_code, result.stdout, result.stderr)
