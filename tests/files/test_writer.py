import numpy as np
import polars as pl
import pytest

from stream_gnb import StreamingGNB
from stream_gnb.files import prediction_lines
from stream_gnb.model import Coded, Rows
from stream_gnb.plan import Batch
from stream_gnb.stream import Processor, encode_predictions

COUNT = 3_000
IDS = {
    "none": None,
    "integers": pl.Series([None, *range(1, COUNT)]),
    "text": pl.Series([None, *(f"é{{}} {n}" for n in range(1, COUNT))]),
    "text to escape": pl.Series([f'"\\\n\x01\x7f{n}' for n in range(COUNT)]),
    "from JSON": [None, 1.5, True, "a\r\n", 2**63] * (COUNT // 5),
}
KEPT = {
    "integers": {'a"{}': IDS["text to escape"]},
    "text": {"x": pl.Series([None, 1e300, 0.5] * (COUNT // 3)), "y.z": [{"a": [1]}, None] * (COUNT // 2)},
}


@pytest.mark.parametrize("reasons", [0, 3])
@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("classes", [[0, 7, -1], [True, False], ['a"{}', "é,\n\\", 1.5]], ids=str)
def test_the_column_writer_gives_the_bytes_of_the_event_encoder(ids, classes, reasons, monkeypatch):
    random = np.random.default_rng(0)
    codes = random.integers(0, len(classes), COUNT)
    codes[:300], codes[300:700] = -1, 0  # No class at first, then only one.
    # Probabilities come in every size, down to 0.
    values = random.normal(size=(COUNT, 1)) + 30 * codes[:, None] * random.random((COUNT, 1)) ** 0.01
    values[-500:, 0] = np.linspace(-20, 80, 500)
    codes[-500:] = -1
    rare = np.where(random.random((COUNT, 1)) < 0.5, np.nan, random.normal(size=(COUNT, 1)))
    rows = Rows(["x", 'y"{}'], np.hstack([values, rare]), labels=Coded(classes, codes))
    batch = Batch(rows, np.arange(COUNT) * 2, np.zeros(COUNT, np.int8), ids=IDS[ids], kept=KEPT.get(ids, {}))
    outcome = Processor(StreamingGNB(), reasons=reasons).process(batch)
    expected = encode_predictions(outcome)

    monkeypatch.setattr("stream_gnb.files.writer._FEW_ROWS", 1)
    monkeypatch.delattr("stream_gnb.files.writer.encode_predictions")
    assert prediction_lines(outcome).split(b"\n") == [*expected, b""]
