import base64
import json
import os
import re
import subprocess
import sys
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

from stream_gnb.cli import main
from stream_gnb.evaluation.contenders import Contender
from stream_gnb.model import compiled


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
    threshold, _, _, precision, recall = lines[-3].split()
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


def test_the_first_wait_for_a_default_class_does_not_spoil_the_thresholds(tmp_path):
    rng, records = np.random.default_rng(0), []
    for n, is_fraud in enumerate((rng.random(1_500) < 0.1).tolist()):
        records.append({"id": f"e{n}", "at": 1_800_000_000 + n, "x": rng.normal(4 * is_fraud)})
        if is_fraud:
            records.append({"id": f"e{n}", "at": 1_800_000_005 + n, "label": "fraud"})
    path = tmp_path / "chargebacks.jsonl"
    path.write_text("".join(json.dumps(r) + "\n" for r in sorted(records, key=lambda r: r["at"])))

    late = ["--time", "at", "--label-wait-seconds", 200, "--label-default", "ok"]
    summary = json.loads(cli("compare", path, *late, "--json", "--report", tmp_path / "report.html").stdout)

    assert summary["models"][0]["precision"] > 0.9
    assert any(row["precision"] > 0.9 and row["recall"] > 0.7 for row in summary["thresholds"])
    assert "second half" in "".join(Page(tmp_path / "report.html").texts)


@pytest.mark.parametrize("labels", ["a" * 200, "b" + "a" * 200, "a" * 200 + "b", "ab"])
def test_a_file_with_next_to_nothing_to_rank_still_gets_its_report(tmp_path, labels):
    text = "x,label\n" + "".join(f"{n * 37 % 11},{label}\n" for n, label in enumerate(labels))

    result = cli("compare", "-", "--report", tmp_path / "report.html", input=text)

    assert result.exit_code == 0
    assert "Confusion matrix" in Page(tmp_path / "report.html").texts


def test_ctrl_c_ends_it_with_130(launch, tmp_path):
    command = launch(sys.executable, "-m", "stream_gnb", "compare", write(tmp_path / "long", "ab", 100_000))
    command.logged("numbers:")

    command.press_ctrl_c()

    assert command.wait(120) == 130
    assert "Traceback" not in command.log


def test_a_label_cannot_steer_the_terminal(tmp_path):
    stream = write(tmp_path / "escapes.jsonl", ["[bold]ok"] * 9 + ["\x1b[2J\u202e[/]"])

    printed = cli("compare", stream, color=True).output + cli("compare", stream, "--json").output

    assert not {"\x1b", "\u202e"} & set(printed)
    assert "[bold]ok" in printed


@pytest.mark.parametrize("options", [[], ["--delay", 9, "--threshold", "fraud=0.1"]])
def test_no_kernel_is_compiled_or_loaded_while_a_model_is_timed(stream, monkeypatch, options):
    timed, loaded = Contender.process_rows, []

    def counting(*arguments, **more):
        before = compiled._compiled.cache_info().misses
        result = timed(*arguments, **more)
        loaded.append(compiled._compiled.cache_info().misses - before)
        return result

    monkeypatch.setattr(Contender, "process_rows", counting)
    monkeypatch.setattr(compiled, "_compiled", cache(compiled._compiled))

    cli("compare", stream, *options)

    assert set(loaded) == {0}
    assert compiled._compiled.cache_info().misses >= 3


def test_the_manuals_example_prints_the_tables_that_it_shows(tmp_path, pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "quality.md").read_text(encoding="utf-8")
    script, shown = (re.search(rf"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("sh", "text"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    printed = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path})

    def outline(text):
        """Figures and verdicts move with the model's constants and the machine's speed."""
        return {re.sub(r"(unclear|better|worse)|\d[kM]|[-+\d.,%±─ ]", "", line) for line in text.splitlines()}

    assert outline(shown) <= outline(printed.decode())
    assert shown.splitlines()[0] in printed.decode()
    assert (tmp_path / "shuttle.html").exists()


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


def test_the_report_is_written_though_nobody_reads_the_tables(stream, tmp_path):
    command = [sys.executable, "-m", "stream_gnb", "compare", stream, "--report", tmp_path / "report.html"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert "Confusion matrix" in Page(tmp_path / "report.html").texts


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
