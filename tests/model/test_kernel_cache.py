import logging
from pathlib import Path

import numba
import pytest

import stream_gnb
from stream_gnb import StreamingGNB
from stream_gnb.model.kernel_cache import KernelCache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return tmp_path / "stream-gnb" / "kernels"


def run(variant):
    """The variant's answer, and whether it came from the cache."""
    dispatcher = numba.njit(lambda: variant, _nrt=False)
    dispatcher._cache = KernelCache(f"variant{variant}", dispatcher.targetctx.codegen())
    return dispatcher(), bool(dispatcher._cache_hits)


def test_each_variant_is_kept_in_a_file_of_its_own(folder):
    assert [run(1), run(2), run(1), run(2)] == [(1, False), (2, False), (1, True), (2, True)]
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("damage", ["emptied", "truncated", "flipped", "swapped"])
def test_a_damaged_file_costs_one_compile(folder, damage):
    run(1), run(2)
    first, second = sorted(folder.iterdir())
    data = first.read_bytes()
    flipped = data[:900] + bytes([data[900] ^ 1]) + data[901:]
    damaged = {"emptied": b"", "truncated": data[:-9], "flipped": flipped, "swapped": second.read_bytes()}
    first.write_bytes(damaged[damage])
    assert [run(1), run(1)] == [(1, False), (1, True)]


def test_an_unwritable_folder_costs_a_compile_and_says_what_to_set(folder, caplog):
    folder.parent.write_text("a file stands where the folder should be")
    with caplog.at_level(logging.WARNING):
        assert [run(1), run(1)] == [(1, False), (1, False)]
    assert "NUMBA_CACHE_DIR" in caplog.text


def test_nothing_is_written_into_the_package():
    StreamingGNB().warm_up()
    assert not list(Path(stream_gnb.__file__).parent.rglob("*.nb[ic]"))
