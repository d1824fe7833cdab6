import json
import signal
import subprocess
from pathlib import Path

import pytest

from stream_gnb import StreamingGNB
from tests.files.running import HEADER, as_json_lines, as_text, by_hand, payments, stream_gnb
from tests.processes import STREAM_GNB

ROWS = payments()
CLEAN = as_text([HEADER, *ROWS])


def start(*arguments):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*STREAM_GNB, "run", *arguments], encoding="utf-8", bufsize=1, **pipes)


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        (["--smoothing", 0], {"smoothing": 0}),
        (["--priors", "ok=0.9,fraud=0.1"], {"priors": {"ok": 0.9, "fraud": 0.1}}),
        (["--half-life", 10], {"half_life": 10}),
        (["--adaptive"], {"adaptive": True}),
    ],
    ids=str,
)
def test_model_flags_apply_and_last_across_a_resume(run, options, settings):
    first = run(as_text([HEADER, *ROWS[:30]]), "--model", "m.gnb", *options)
    second = run(as_text([HEADER, *ROWS[30:]]), "--model", "m.gnb")
    assert first.probabilities + second.probabilities == by_hand(ROWS, **settings)
    assert run(CLEAN, "--model", "m.gnb", *options).status == 0


def test_a_half_life_in_seconds_lasts_across_a_resume(run):
    rows = [[place * place, *row] for place, row in enumerate(ROWS)]
    run(as_text([["t", *HEADER], *rows[:30]]), "--model", "m.gnb", "--half-life-seconds", 500, "--time", "t")
    expected = by_hand(ROWS, times=[row[0] for row in rows], half_life=500)
    assert run(as_text([["t", *HEADER], *rows[30:]]), "--model", "m.gnb").probabilities == expected[30:]


@pytest.mark.parametrize(
    "options", [["--smoothing", 2], ["--adaptive"], ["--half-life-seconds", 10]], ids=str
)
def test_a_flag_that_contradicts_the_saved_model_is_refused(run, options):
    run(CLEAN, "--model", "m.gnb", "--half-life", 10)
    ran = run(CLEAN, "--model", "m.gnb", *options)
    assert ran.status == 1 and f"Error: {options[0]} is" in ran.stderr


def test_reasons_are_the_strongest_features(run):
    run(CLEAN, "--model", "m.gnb")
    ran = run("amount,item_count,country\n4000,3,Perú\n", "--model", "m.gnb", "--no-learn", "--reasons", 1)
    why = StreamingGNB.load("m.gnb").explain_one({"amount": 4000, "item_count": 3, "country": "Perú"})
    assert ran.predictions[0]["reasons"] == {"amount": pytest.approx(why.features["amount"])}


def test_no_learn_scores_labels_and_leaves_the_model_alone(run):
    run(CLEAN, "--model", "m.gnb")
    before = Path("m.gnb").read_bytes()
    ran = run(CLEAN, "--model", "m.gnb", "--no-learn")
    right = sum(p["prediction"] == row[3] for p, row in zip(ran.predictions, ROWS, strict=True))
    assert f"0 learned, 0 rejected.\nAccuracy {right / 60:.2%} of 60 scored" in ran.stderr
    assert Path("m.gnb").read_bytes() == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--no-learn"], "needs a trained model"),
        (["--no-learn", "--model", "typo.gnb"], "typo.gnb does not exist"),
        (["--model", "absent/m.gnb"], "folder"),
        (["--model", "data.csv"], "data.csv is not"),
        (["--separator", "::"], "one ASCII character"),
        (["--encoding", "hex"], "not a text encoding"),
        (["--time-format", "soon", "--time", "amount", "--half-life-seconds", 1], "neither a unit"),
    ],
    ids=str,
)
def test_wrong_options_are_refused_before_any_work(run, options, cause):
    ran = run(CLEAN, *options)
    assert (ran.status, ran.stdout) == (1, "") and cause in ran.stderr


def test_output_goes_to_a_file_that_a_failed_start_leaves_alone(run):
    expected = run(CLEAN).stdout
    assert run(CLEAN, "--output", "out.jsonl").stdout == ""
    assert run(CLEAN, "--output", "out.jsonl", "--label", "lable").status == 1
    assert Path("out.jsonl").read_text() == expected


@pytest.mark.parametrize("output", ["data.csv", "./data.csv", "soft", "hard", "m.gnb"])
def test_output_never_overwrites_the_input_or_the_model(output):
    Path("data.csv").write_text(CLEAN)
    Path("soft").symlink_to("data.csv")
    Path("hard").hardlink_to("data.csv")
    ran = stream_gnb("run", "data.csv", "--model", "m.gnb", "--output", output)
    assert ran.status == 1 and "would overwrite" in ran.stderr
    assert Path("data.csv").read_text() == CLEAN


def test_output_never_overwrites_a_redirected_input():
    Path("data.csv").write_text(CLEAN)
    with Path("data.csv").open() as stdin:
        ran = subprocess.run(
            [*STREAM_GNB, "run", "-", "--output", "data.csv"], stdin=stdin, capture_output=True
        )
    assert b"would overwrite" in ran.stderr and Path("data.csv").read_text() == CLEAN


def test_many_classes_are_predicted_in_parts_without_losing_a_row(run, monkeypatch):
    text = CLEAN.replace("France", "France,x")
    whole = run(text)
    monkeypatch.setattr("stream_gnb.stream.replay.MOST_PROBABILITIES", 10)
    assert run(text) == whole and whole.rejects


@pytest.mark.parametrize(
    ("start_lines", "spell"),
    [
        (["Payments\n", as_text([HEADER]), "a,short\n"], lambda row: as_text([row])),
        ([], lambda row: as_json_lines([dict(zip(HEADER, row, strict=True))])),
    ],
    ids=["csv", "jsonl"],
)
def test_a_pipe_is_answered_row_by_row_and_saved_on_interruption(start_lines, spell):
    with start("-", "--model", "m.gnb") as process:
        process.stdin.writelines(start_lines)
        for row, expected in zip(ROWS[:10], by_hand(ROWS), strict=False):
            process.stdin.write(spell(row))
            assert json.loads(process.stdout.readline())["probabilities"] == expected
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 130
    assert sum(StreamingGNB.load("m.gnb").class_counts.values()) == 10


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_file_leaves_the_saved_model_as_it_was(run, number):
    run(CLEAN, "--model", "m.gnb")
    before = Path("m.gnb").read_bytes()
    Path("long.csv").write_text(CLEAN + as_text(ROWS) * 2_000)
    with start("long.csv", "--model", "m.gnb") as process:
        process.stdout.readline()  # The rest waits in the full pipe.
        process.send_signal(number)
        _, stderr = process.communicate()
    assert process.returncode != 0 and "Traceback" not in stderr
    assert Path("m.gnb").read_bytes() == before


def test_two_runs_on_one_model_lose_nothing(run):
    with start("-", "--model", "m.gnb") as process:
        process.stdin.write(as_text([HEADER, ROWS[0]]))
        process.stdout.readline()
        run(CLEAN, "--model", "m.gnb")
        _, stderr = process.communicate()
    assert process.returncode == 1 and f"m.gnb.{process.pid}" in stderr
    counts = [sum(StreamingGNB.load(path).class_counts.values()) for path in sorted(Path().glob("m.gnb*"))]
    assert counts == [60, 1]
