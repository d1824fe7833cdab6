import copy
import os
import pickle
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from stream_gnb import IncompatibleModels, ModelFileError, StreamingGNB
from stream_gnb.model.file_format import HEADER, MAGIC

FIXTURES = Path(__file__).parent / "format_1"
QUERY = {"amount": 140, 7: 0.5, "card": "credit"}
# Every later release must open these files and give these answers. Never write them again.
FORMAT_1 = {
    "plain": (
        {"priors": {"ok": 0.7, 3: 0.2, False: 0.1}, "smoothing": 0.5},
        pytest.approx(0.3236828635297288, rel=1e-9),
    ),
    "half_life": ({"half_life": 20.0}, pytest.approx(0.20523620480403285, rel=1e-9)),
    "adaptive": ({"adaptive": True}, pytest.approx(0.967907840918059, abs=1e-4)),
}
FORMAT_2 = {
    "calibrated": ({"priors": {"ok": 0.7, 3: 0.2, False: 0.1}, "smoothing": 0.5}, 0.2945855850976721),
    "half_life": ({"half_life": 20.0}, 0.18867558294666328),
    "adaptive": ({"adaptive": True}, 0.856222325319411),
    "plain": ({"calibrated": False}, 0.19623721739694652),
}


def example(**settings):
    model = StreamingGNB(categorical=["card"], **settings)
    model.metadata["note"] = "an example"
    for i in range(40):
        x = {"amount": 50 * (i % 3) + 9 * (i % 11), 7: i % 5 / 4, "card": ["debit", "credit"][i % 4 > 0]}
        model.predict_one(x)
        model.learn_one(x, ["ok", 3, False][i % 3], t=1000.0 + i)
    return model


@pytest.mark.parametrize("name", FORMAT_1)
def test_a_format_1_file_opens_whole(name):
    settings, probability = FORMAT_1[name]
    loaded = StreamingGNB.load(FIXTURES / f"{name}.gnb")
    assert loaded.settings == example(**settings, calibrated=False).settings
    assert [(c, type(c)) for c in loaded.classes] == [(False, bool), (3, int), ("ok", str)]
    assert loaded.features == ["amount", 7, "card"]
    assert loaded.metadata == {"note": "an example"}
    assert loaded.predict_proba_one(QUERY)[3] == probability


@pytest.mark.parametrize("name", FORMAT_2)
def test_a_format_2_file_opens_whole(name):
    settings, probability = FORMAT_2[name]
    loaded = StreamingGNB.load(FIXTURES.with_name("format_2") / f"{name}.gnb")
    assert loaded.settings == example(**settings).settings
    assert (loaded.features, loaded.metadata) == (["amount", 7, "card"], {"note": "an example"})
    assert loaded.steps == (37 if loaded.calibrated else 0)
    assert loaded.predict_proba_one(QUERY)[3] == pytest.approx(probability, rel=1e-9)


def test_a_format_1_model_goes_on_learning_as_a_plain_one():
    loaded, fresh = StreamingGNB.load(FIXTURES / "half_life.gnb"), example(half_life=20, calibrated=False)
    for model in (loaded, fresh):
        model.learn_one(QUERY | {"card": "gift", "new": 1}, "new", t=1100)
    loaded = StreamingGNB.from_bytes(loaded.to_bytes())
    assert loaded.predict_proba_one(QUERY) == pytest.approx(fresh.predict_proba_one(QUERY), rel=1e-9)
    with pytest.raises(IncompatibleModels, match="format 1 has calibrated=False"):
        loaded.merge(example(half_life=20))


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_copy_is_equal_and_independent(duplicate):
    model = example()
    before, twin = model.to_bytes(), duplicate(model)
    assert twin.to_bytes() == before
    twin.learn_one(QUERY, "ok")
    assert model.to_bytes() == before != twin.to_bytes()


@pytest.mark.parametrize(
    ("damage", "word"),
    [
        (lambda data: b"", "truncated"),
        (lambda data: data[:12], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: pickle.dumps({}), "not a stream-gnb model"),
        (lambda data: data[:8] + b"\x03" + data[9:], "newer"),
        (lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:], "damaged"),
        (lambda data: data + b"\n", "damaged"),
        (lambda data: HEADER.pack(MAGIC, 1, 1, zlib.crc32(b"\x90")) + b"\x90", "damaged"),
    ],
)
def test_a_bad_file_gets_an_error_that_says_which_kind(tmp_path, damage, word):
    path = tmp_path / "m.gnb"
    path.write_bytes(damage(example().to_bytes()))
    with pytest.raises(ModelFileError, match=rf"m\.gnb is .*{word}"):
        StreamingGNB.load(path)


def test_a_failed_save_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    path = tmp_path / "m.gnb"
    example().save(path)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*m\.gnb"):
        StreamingGNB().save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == example().to_bytes()


def test_metadata_with_any_keys_loads():
    model = example()
    model.metadata |= {2024: "x", (1, 2): {None: 1.5}}
    assert StreamingGNB.from_bytes(model.to_bytes()).metadata == model.metadata


@pytest.mark.parametrize("value", [object(), 2**70, "\ud800", {frozenset({1}): np.ones(2)}], ids=type)
def test_metadata_that_would_not_load_is_refused_and_the_old_file_stays(tmp_path, value):
    model, path = example(), tmp_path / "m.gnb"
    model.save(path)
    model.metadata["bad"] = value
    with pytest.raises(ModelFileError, match="metadata cannot be saved"):
        model.save(path)
    assert path.read_bytes() == example().to_bytes()


def test_merging_changes_neither_model():
    first, second = example(half_life=9), example(half_life=9)
    second.learn_one({"new": 1}, "new", t=2000)
    before = first.to_bytes(), second.to_bytes()
    first.merge(second).learn_one(QUERY, "ok", t=3000)
    assert (first.to_bytes(), second.to_bytes()) == before


def test_models_with_other_settings_do_not_merge():
    with pytest.raises(IncompatibleModels, match=r"smoothing is 1\.0 in one and 0\.0 in the other"):
        example().merge(example(smoothing=0))


def test_reading_a_model_does_not_import_numba():
    code = "from stream_gnb import *; import sys; StreamingGNB.load('plain.gnb'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=FIXTURES, text=True).split()
    assert "numpy" in modules and "numba" not in modules
