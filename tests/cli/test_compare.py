import base64
import json
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

from stream_gnb.cli import main


def write(path, labels, rows=300):
    rng = np.random.default_rng(0)
    classes = rng.permutation(np.arange(rows) % len(labels))
    events = ({"x": c + rng.normal(0, 0.3), "label": labels[c]} for c in classes.tolist())
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


@pytest.fixture
def stream(tmp_path):
    return write(tmp_path / "stream.jsonl", ["ok", "fraud"])


def cli(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href") or name.startswith("on")]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_table_and_the_json_agree_with_each_other_and_with_run(stream):
    table = cli("compare", stream).stdout
    summary = json.loads(cli("compare", stream, "--json").stdout)

    models = {model["name"]: model for model in summary["models"]}
    assert list(models) == ["default", "adaptive", "river", "majority", "last_label"]
    assert f"{models['default']['accuracy']:.2%} of {summary['rows_scored']}" in cli("run", stream).stderr
    for line, model in zip(table.splitlines()[4:9], models.values(), strict=True):
        assert f"{model['accuracy']:.2%}" in line
    assert models["majority"]["against_river"]["significant"]
    assert "worse" in table.splitlines()[7]


def test_delay_holds_labels_back(stream):
    assert cli("compare", stream, "--delay", 50).stdout.startswith(
        "249 rows scored, 2 classes, labels 50 rows"
    )


def test_a_csv_on_a_pipe_with_words_gaps_and_a_bad_row():
    rows = [f"{i % 2 + i / 100},{'pq'[i % 2]},{'ab'[i % 2]}" for i in range(60)] + [
        "?,p,a",
        "inf,p,a",
        "1,p,",
    ]

    result = cli("compare", "-", "--label", "y", input="\n".join(["x,kind,y", *rows, ""]))

    assert result.exit_code == 3
    assert "stdin, line 63:" in result.stderr
    assert result.stdout.startswith("60 rows scored")
    assert 'did not see "kind"' in result.stdout
    assert "too few rows" in result.stdout


def test_the_report_loads_nothing_and_keeps_markup_in_a_label_as_text(tmp_path):
    labels = ["<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "$\\frac{$ {{ 7*7 }}"]
    stream = write(tmp_path / "<b>.jsonl", labels)

    cli("compare", stream, "--report", tmp_path / "report.html")

    page = Page(tmp_path / "report.html")
    assert not {"script", "link", "b"} & set(page.tags)
    assert {*labels, "<b>.jsonl"} <= set(page.texts)
    assert len(page.links) == 2
    for link in page.links:
        svg = base64.b64decode(link.removeprefix("data:image/svg+xml;base64,"))
        assert ElementTree.fromstring(svg).tag.endswith("svg")


def test_the_report_joins_the_rarest_of_many_classes(tmp_path):
    cli("compare", write(tmp_path / "many.jsonl", range(60)), "--report", tmp_path / "report.html")

    page = Page(tmp_path / "report.html")
    assert page.texts.count("(10 more)") == 2 * 3
    assert page.tags.count("td") == 5 * 5 + 3 * (51 * 51 + 1)


def test_only_the_report_needs_the_extra(stream, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    monkeypatch.delitem(sys.modules, "stream_gnb.evaluation.report", raising=False)

    refused = cli("compare", stream, "--report", tmp_path / "report.html")

    assert (refused.exit_code, refused.output.count("\n")) == (1, 1)
    assert "pip install 'stream-gnb[report]'" in refused.stderr
    assert cli("compare", stream).exit_code == 0


@pytest.mark.parametrize(("name", "reason"), [("stream.jsonl", "overwrite"), ("absent/a.html", "no folder")])
def test_a_wrong_report_path_is_refused_before_any_work(stream, name, reason):
    before = stream.read_bytes()

    result = cli("compare", stream, "--report", stream.parent / name)

    assert (result.exit_code, result.stdout) == (1, "")
    assert reason in result.stderr
    assert stream.read_bytes() == before


def test_an_empty_file_is_one_clear_error():
    result = cli("compare", "-", input="")

    assert result.exit_code == 1
    assert "but there are 0" in result.stderr
