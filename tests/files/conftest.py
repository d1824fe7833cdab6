from pathlib import Path

import pytest

from tests.files.running import stream_gnb


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    """Write text or bytes to a file, and run it."""

    def write_and_run(content, *options, name="data.csv"):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return stream_gnb("run", name, *options)

    return write_and_run


@pytest.fixture(params=[None, 97], ids=["one block", "tiny blocks"])
def any_block_size(request, monkeypatch):
    """Blocks end inside rows, characters and quotes, and the plan sees only the start."""
    if request.param:
        monkeypatch.setattr("stream_gnb.files.source.BLOCK_BYTES", request.param)
        monkeypatch.setattr("stream_gnb.files.recognition.SAMPLE_ROWS", -80)
