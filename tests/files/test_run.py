import json
import shutil
import signal
import subprocess
import sys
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
        (["--no-calibrated"], {"calibrated": False}),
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


def test_a_model_file_of_format_1_goes_on_as_plain_naive_bayes(run):
    shutil.copy(Path(__file__).with_name("format-1.gnb"), "m.gnb")  # That release's run on ROWS[:30].
    rest = as_text([HEADER, *ROWS[30:]])
    refused = run(rest, "--model", "m.gnb", "--calibrated")
    assert refused.status == 1 and "--calibrated is on, but m.gnb was made with it off" in refused.stderr
    assert run(rest, "--model", "m.gnb").probabilities == by_hand(ROWS, calibrated=False)[30:]
    assert run(rest, "--model", "m.gnb", "--no-calibrated").status == 0


def test_a_row_that_spells_each_feature_twice_is_rejected_and_the_saved_model_is_right(run):
    def record(spelling, n):
        return {spelling.format(place): (n * 7 + place) % 11 for place in range(64)} | {"label": "ab"[n % 2]}

    run(as_json_lines(record("f_{}", n) for n in range(6)), "--model", "m.gnb")
    records = [*(record("F {}", n) for n in range(6, 1_007)), record("F {}", 0) | record("f_{}", 0)]
    ran = run(as_json_lines(records), "--model", "m.gnb")
    assert (ran.status, list(ran.rejects)) == (3, [1_002])

    saved, expected = StreamingGNB.load("m.gnb"), [record("f_{}", n) for n in range(1_007)]
    assert (saved.features, saved.class_counts) == ([f"f_{n}" for n in range(64)], {"a": 504, "b": 503})
    for name in saved.features:
        assert saved.weight("a", name) == 504
        assert saved.mean("a", name) == pytest.approx(sum(record[name] for record in expected[::2]) / 504)


def test_a_threshold_changes_the_predictions_and_nothing_that_is_learned(run):
    ran = run(CLEAN, "--threshold", "ok=0.8")
    assert ran.probabilities == by_hand(ROWS)
    expected = ["ok" if p["ok"] >= 0.8 else "fraud" for p in ran.probabilities[10:]]
    assert [p["prediction"] for p in ran.predictions[10:]] == expected
    assert expected != [p["prediction"] for p in run(CLEAN).predictions[10:]]
    assert 'Class "ok"' in ran.stderr


def test_a_threshold_for_no_class_is_pointed_out(run):
    assert '"Fraud" is not a class' in run(CLEAN, "--threshold", "Fraud=0.1", "--model", "m.gnb").stderr
    ran = run(CLEAN, "--threshold", "Fraud=0.1", "--model", "m.gnb", "--no-learn")
    assert (ran.status, ran.stdout) == (1, "") and '"fraud"' in ran.stderr


def test_kept_columns_are_copied_and_keep_their_roles(run):
    ran = run(CLEAN, "--keep", "country", "--keep", "amount")
    assert ran.probabilities == by_hand(ROWS)
    kept = [(p["kept"]["country"], float(p["kept"]["amount"])) for p in ran.predictions]
    assert kept == [(row[2], row[0]) for row in ROWS]


def test_the_summary_leads_with_a_rare_class(run):
    rows = [row for place, row in enumerate(payments(1_000)) if row[3] == "ok" or place % 20 == 0]
    ran = run(as_text([HEADER, *rows]))
    pairs = [(p["prediction"], row[3]) for p, row in zip(ran.predictions[1:], rows[1:], strict=True)]
    recall = pairs.count(("fraud", "fraud")) / sum(label == "fraud" for _, label in pairs)
    first = ran.stderr.partition("rejected.\n")[2].splitlines()[0]
    assert first.startswith('Class "fraud"') and f"recall {recall:.1%}" in first


@pytest.mark.parametrize(
    "spell", [as_json_lines, lambda rs: as_text([rs[0], *map(dict.values, rs)])], ids=["jsonl", "csv"]
)
def test_no_learn_needs_no_label_even_if_the_settings_name_one(run, spell):
    Path("gnb.toml").write_text('[events]\nlabel = "outcome"')
    records = [dict(zip([*HEADER[:3], "outcome"], row, strict=True)) for row in ROWS]
    options = ["--config", "gnb.toml", "--model", "m.gnb"]
    run(spell(records), *options)
    labelled = run(spell(records), *options, "--no-learn")
    ran = run(spell([{name: r[name] for name in HEADER[:3]} for r in records]), *options, "--no-learn")
    assert (ran.status, ran.probabilities) == (0, labelled.probabilities) and len(ran.lines) == 60


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak from /proc.")
def test_the_widest_table_stays_under_700_megabytes(run):
    run("x,label\n1,a\n2,b\n")  # Compiling has a peak of its own.
    rows = [",".join(str((n * place) % 97 / 8) for place in range(19_999)) for n in range(1, 8)]
    header = ",".join(f"f{place}" for place in range(19_999))
    Path("wide.csv").write_text(f"{header},label\n" + "".join(f"{rows[n % 7]},{n % 2}\n" for n in range(600)))
    code = (
        "from stream_gnb.cli import main; "
        "main(['run', 'wide.csv', '--output', 'out'], standalone_mode=False); "
        "print(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) * 1024 < 700e6
    assert Path("out").read_text().count("\n") == 600


def test_run_starts_without_river_or_a_kafka_client():
    Path("data.csv").write_text(CLEAN)
    code = (
        "import sys; from stream_gnb.cli import main; main(['run', 'data.csv'], standalone_mode=False); "
        "print({'river', 'kafka', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")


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
