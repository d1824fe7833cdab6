"""The examples in the README, the docs and the docstrings run as written, and their links lead somewhere."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from stream_gnb import StreamingGNB
from stream_gnb.model import classifier

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def python_examples(page):
    """Those that need a broker are run by the Kafka tests."""
    return [block for block in blocks(page, "python") if "bootstrap_servers" not in block]


@pytest.mark.parametrize("page", list(filter(python_examples, PAGES)), ids=lambda page: page.name)
def test_a_pages_python_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in python_examples(page):
        exec(compile(example, page.name, "exec"), names)


def test_the_models_docstring_is_right():
    results = doctest.testmod(classifier)
    assert results.attempted and not results.failed


def test_the_readmes_commands_learn_the_same_from_a_file_and_from_kafka(start_broker, tmp_path):
    script = "".join(block for block in blocks(PAGES[0], "sh") if "pip install" not in block)
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "STREAM_GNB_BOOTSTRAP_SERVERS": start_broker().bootstrap_servers,
    }
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | environment, check=True)

    from_file, from_kafka = (StreamingGNB.load(tmp_path / name) for name in ("phishing.gnb", "group.gnb"))
    assert from_kafka.class_counts == from_file.class_counts == {0: 702, 1: 548}
    assert from_kafka.mean(1, "https") == pytest.approx(from_file.mean(1, "https"), rel=1e-9)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
