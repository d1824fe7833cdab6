import base64
import json
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

from stream_gnb import StreamingGNB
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
    assert list(models) == ["default", "adaptive", "plain", "river", "majority", "last_label"]
    assert f"{models['default']['accuracy']:.2%} of {summary['rows_scored']}" in cli("run", stream).stderr
    for line, model in zip(table.splitlines()[4:10], models.values(), strict=True):
        assert f"{model['accuracy']:.2%}" in line
    assert models["majority"]["against_river"]["significant"]
    assert "worse" in table.splitlines()[8]


def test_a_rare_class_leads_with_ranking_and_a_threshold_can_be_chosen_in_the_terminal(tmp_path):
    stream = write(tmp_path / "rare.jsonl", ["ok"] * 10 + ["card fraud"] + ["ok"] * 10, rows=1_500)

    printed = cli("compare", stream, "--peers").stdout

    lines = printed.splitlines()
    assert lines[2].split()[:3] == ["Model", "Avg", "prec."]
    assert "River forest" in printed
    assert [line.split()[-2:] for line in lines if line.startswith("Majority")] == [["no", "skill"]]
    assert lines[-1] == "To alert at a threshold P, pass --threshold 'card fraud=P'."
    threshold, _, _, precision, recall = lines[-6].split()
    chosen = json.loads(cli("compare", stream, "--threshold", f"card fraud={threshold}", "--json").stdout)
    assert chosen["positive"] == "card fraud"
    assert (chosen["models"][0]["precision"], chosen["models"][0]["recall"]) == pytest.approx(
        (float(precision[:-1]) / 100, float(recall[:-1]) / 100), abs=0.005
    )


def test_the_positive_class_is_spelt_as_a_label_is(tmp_path):
    stream = write(tmp_path / "three.jsonl", [True, 7, "x"])

    for spelling, label in (("True", True), ("7.0", 7)):
        summary = json.loads(cli("compare", stream, "--positive", spelling, "--json").stdout)
        assert summary["positive"] == summary["models"][0]["positive"] == label
    refused = cli("compare", stream, "--positive", "y")
    assert refused.exit_code == 1
    assert '--positive names the class "y"' in refused.stderr


def test_label_records_in_the_file_score_as_the_same_delay_does(stream, tmp_path):
    events = list(map(json.loads, stream.read_text().splitlines()))
    records = [(n, {"id": f"e{n}", "x": event["x"]}) for n, event in enumerate(events)]
    records += [(n + 20.5, {"id": f"e{n}", "label": event["label"]}) for n, event in enumerate(events)]
    late = tmp_path / "late.jsonl"
    late.write_text("".join(json.dumps(record) + "\n" for _, record in sorted(records)))

    joined, delayed = (
        json.loads(cli("compare", *arguments, "--json").stdout)
        for arguments in ([late], [stream, "--delay", 20])
    )

    assert joined["rows_scored"] == delayed["rows_scored"] == 279
    for one, other in zip(joined["models"], delayed["models"], strict=True):
        assert one["log_loss"] == pytest.approx(other["log_loss"])


def test_a_label_cannot_steer_the_terminal(tmp_path):
    stream = write(tmp_path / "escapes.jsonl", ["[bold]ok"] * 9 + ["\x1b[2J\u202e[/]"])

    printed = cli("compare", stream, color=True).output

    assert not {"\x1b", "\u202e"} & set(printed)
    assert "[bold]ok" in printed


def test_no_compile_is_timed(stream, monkeypatch):
    order = []
    warm_up, process_rows = StreamingGNB.warm_up, StreamingGNB.process_rows
    monkeypatch.setattr(StreamingGNB, "warm_up", lambda model: order.append("warm") or warm_up(model))
    monkeypatch.setattr(
        StreamingGNB, "process_rows", lambda *a, **k: order.append("timed") or process_rows(*a, **k)
    )

    cli("compare", stream)

    assert order == ["warm"] * 3 + ["timed"] * 3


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
    assert len(page.links) == 3
    for link in page.links:
        svg = base64.b64decode(link.removeprefix("data:image/svg+xml;base64,"))
        assert ElementTree.fromstring(svg).tag.endswith("svg")


def test_the_report_joins_the_rarest_of_many_classes(tmp_path):
    cli("compare", write(tmp_path / "many.jsonl", range(60)), "--report", tmp_path / "report.html")

    page = Page(tmp_path / "report.html")
    assert page.texts.count("(10 more)") == 2 * 4
    assert 4 * 51 * 51 < page.tags.count("td") < 4 * 51 * 51 + 1_000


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
