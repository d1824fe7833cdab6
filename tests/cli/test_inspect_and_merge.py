import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from stream_gnb import StreamingGNB
from stream_gnb.cli import main

ROWS = [
    ({"noise": 1.0, "amount": 10.0, "kind": "shop"}, "ok"),
    ({"noise": 3.0, "amount": 20.0, "kind": "web"}, "ok"),
    ({"noise": 2.0, "amount": 30.0, "kind": "shop"}, "ok"),
    ({"noise": 2.0, "amount": 500.0, "kind": "web"}, "fraud"),
]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, rows=ROWS, **settings):
    model = StreamingGNB(categorical=["kind"], **settings)
    for x, y in rows:
        model.learn_one(x, y)
    model.save(name)
    return model


def cli(command):
    return CliRunner().invoke(main, command, catch_exceptions=False)


def test_inspect_shows_counts_means_and_deviations_with_the_best_feature_first():
    saved("a.gnb")

    output = cli("inspect a.gnb").stdout

    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert {"ok 3 75.0%", "amount fraud 0.999 1 500 -", "ok 3 20 10", 'ok 3 "shop" 67%, "web" 33%'} <= set(
        lines
    )
    assert "amount (1.00), kind (0.33)" in output
    assert "noise" in output
    assert "noise" not in cli("inspect a.gnb --top 2").stdout


def test_inspect_as_json_has_null_for_what_is_undefined():
    saved("a.gnb")

    description = json.loads(cli("inspect a.gnb --json").stdout)

    assert description["classes"] == [{"label": "fraud", "count": 1}, {"label": "ok", "count": 3}]
    assert description["features"][0]["classes"][0] == {
        "label": "fraud",
        "count": 1,
        "mean": 500,
        "deviation": None,
    }


def test_inspect_keeps_markup_and_escapes_as_text():
    saved("a.gnb", [({"[/bold]:smile:": 1.0}, "\x1b[2J"), ({"[/bold]:smile:": 2.0}, "[red]b")])

    output = cli("inspect a.gnb").stdout

    assert all(text in output for text in ("[/bold]:smile:", "\\x1b[2J", "[red]b"))


@pytest.mark.parametrize(
    ("rows", "settings", "said"),
    [
        ([], {}, "learned nothing"),
        (ROWS, {"adaptive": True}, "long memory"),
        (ROWS, {"half_life": 9}, "in rows"),
    ],
)
def test_inspect_says_what_the_figures_cover(rows, settings, said):
    saved("a.gnb", rows, **settings)

    assert said in cli("inspect a.gnb").stdout


def test_merged_parts_equal_the_whole_and_may_replace_a_part():
    whole = saved("whole.gnb")
    for name, rows in {"a.gnb": ROWS[:1], "b.gnb": ROWS[1:3], "c.gnb": ROWS[3:]}.items():
        saved(name, rows)

    assert cli("merge a.gnb b.gnb c.gnb --output a.gnb").exit_code == 0

    merged = StreamingGNB.load("a.gnb")
    assert merged.class_counts == whole.class_counts
    x = {"amount": 90.0, "kind": "web"}
    np.testing.assert_allclose(*(list(model.joint_log_likelihood(x).values()) for model in (merged, whole)))


@pytest.mark.parametrize(
    ("ours", "theirs", "models", "reason"),
    [
        ({}, {"smoothing": 0}, "a.gnb b.gnb", "smoothing is 1.0 in one and 0.0 in the other"),
        ({"half_life": 9}, {"half_life": 9}, "a.gnb b.gnb", "rows"),
        ({}, {}, "a.gnb b.gnb ./a.gnb", "given twice"),
        ({}, {}, "a.gnb notes.txt", "notes.txt"),
        ({}, {}, "a.gnb absent.gnb", "absent.gnb: No such file"),
    ],
)
def test_a_merge_that_would_not_be_exact_is_refused_and_writes_nothing(ours, theirs, models, reason):
    saved("a.gnb", **ours)
    saved("b.gnb", ROWS[1:], **theirs)
    Path("notes.txt").write_text("not a model")

    result = cli(f"merge {models} --output all.gnb")

    assert result.exit_code == 1
    assert reason in result.stderr
    assert not Path("all.gnb").exists()


def test_merging_models_of_different_features_warns():
    saved("a.gnb")
    saved("b.gnb", [({"AMOUNT": 1.0}, "ok")])
    saved("c.gnb", [({"amount": 1.0}, "ok")])

    assert "b.gnb shares no feature" in cli("merge a.gnb b.gnb --output all.gnb").stderr
    assert "shares no feature" not in cli("merge a.gnb c.gnb --output all.gnb").stderr
