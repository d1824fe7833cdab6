from datetime import UTC, datetime
from pathlib import Path

import pytest

from stream_gnb import StreamingGNB
from tests.files.running import HEADER, as_text, by_hand, payments

ROWS = payments()
CLEAN = as_text([HEADER, *ROWS])
EXPECTED = by_hand(ROWS)
TIMES = [1_705_000_000 + 21_600 * place - 1_705_000_000 % 60 for place in range(len(ROWS))]


def timed(spell):
    return as_text(
        [["paid_at", *HEADER], *([spell(time), *row] for time, row in zip(TIMES, ROWS, strict=True))]
    )


def dates(format):
    return timed(lambda time: datetime.fromtimestamp(time, UTC).strftime(format))


def test_the_plan_is_printed_once(run, any_block_size):
    text = as_text([["id", "paid", *HEADER], *([f"p{n}", "2024-01-31", *row] for n, row in enumerate(ROWS))])
    ran = run(text)
    assert ran.stderr.partition("Rows:")[0].splitlines() == [
        "data.csv: separated by commas, header on line 1",
        '  label: "label"',
        '  id: "id"',
        '  numbers: "amount", "item_count"',
        '  categories: "country"',
        '  not used (date or time): "paid"',
    ]
    assert [prediction["id"] for prediction in ran.predictions] == [f"p{n}" for n in range(60)]


def test_a_scale_with_a_word_in_it_is_a_category(run):
    assert 'categories: "doors"' in run("doors,label\n" + "2,a\n3,b\n4,a\n5more,b\n" * 10).stderr


@pytest.mark.parametrize(
    ("options", "line"),
    [
        (["--categorical", "Item Count"], 'categories: "item_count", "country"'),
        (["--ignore", "AMOUNT", "--ignore", "3"], 'not used (ignored): "amount", "country"'),
        (["--include", "country"], 'not used (ignored): "amount", "item_count"'),
        (["--id", "amount"], 'id: "amount"'),
        (["--label", "country"], 'categories: "label"'),
    ],
)
def test_options_override_the_guess(run, options, line):
    assert f"  {line}\n" in run(CLEAN, *options).stderr


def test_a_settings_file_overrides_the_guess(run):
    Path("settings.toml").write_text('[events]\nlabel = "outcome"\nignore = ["extra"]\n')
    text = as_text([[*HEADER[:3], "outcome", "extra"], *([*row, row[3] == "ok"] for row in ROWS)])
    assert run(text, "--config", "settings.toml").probabilities == EXPECTED


@pytest.mark.parametrize("option", ["--label", "--ignore", "--categorical", "--numeric", "--weight", "--id"])
def test_a_mistyped_column_lists_the_columns(run, option):
    ran = run("Title\n" + CLEAN, option, "lable")
    assert ran.status == 1
    assert f'Pass {option} with one of these: "amount", "item_count", "country", "label".' in ran.stderr


def test_a_class_given_for_the_label_column_lists_the_columns(run):
    assert '"amount", "item_count"' in run(CLEAN, "--label", "fraud").stderr.partition("Error")[2]


def test_two_features_with_one_name_are_both_used(run):
    assert run(CLEAN.replace("item_count", "amount")).probabilities == EXPECTED


def test_weights_count(run):
    weights = [place % 3 for place in range(len(ROWS))]
    text = as_text(
        [["w", *HEADER], *([w if w != 1 else "", *row] for w, row in zip(weights, ROWS, strict=True))]
    )
    assert run(text, "--weight", "w").probabilities == by_hand(ROWS, weights)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (timed(int), []),
        (timed(lambda time: time * 1000), ["--time-format", "ms"]),
        (timed(lambda time: time * 1000), []),
        (timed(lambda time: time * 10**6), []),
        (timed(lambda time: time * 10**9), []),
        (timed(lambda time: 25_569 + time / 86_400), ["--time-format", "days"]),
        (dates("%Y-%m-%dT%H:%M:%SZ"), []),
        (dates("%Y-%m-%d %H:%M:%S.000+02:00"), []),
        (dates("%d/%m/%Y %H:%M"), []),
        (dates("%m/%d/%Y %I:%M %p"), []),
        (dates("%d %b %Y %H:%M"), ["--time", "Paid At"]),
        (dates("%Y%m%d-%H%M"), ["--time", "paid_at", "--time-format", "%Y%m%d-%H%M"]),
    ],
    ids=range(12),
)
def test_a_half_life_in_seconds_follows_the_time_column(run, text, options):
    ran = run(text, "--half-life-seconds", 100_000, *options)
    assert ran.probabilities == by_hand(ROWS, times=TIMES, half_life=100_000), ran.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (dates("01/02/%Y"), "with the day or with the month"),
        (dates("%d/%m/%y"), "unknown format"),
        (dates("%Y%m%d"), "a year, month and day"),
        (timed(lambda time: time * 100), "smaller than seconds"),
        (timed(lambda time: 25_569 + time // 86_400), "count of days"),
        (CLEAN, "Pass --time"),
    ],
    ids=range(6),
)
def test_an_unclear_time_stops_the_run(run, text, cause):
    ran = run(text, "--half-life-seconds", 60)
    assert ran.status == 1 and cause in ran.stderr


def test_a_bad_time_is_a_bad_row(run):
    ran = run(dates("%Y-%m-%d") + "soon,1,1,Japan,ok\n,1,1,Japan,ok\n", "--half-life-seconds", 60)
    assert list(ran.rejects) == [62, 63] and '"paid_at" is "soon"' in ran.rejects[62]


def test_a_half_life_in_rows_pays_no_heed_to_the_time_column(run):
    assert run(timed(int), "--half-life", 9, "--time", "paid_at").probabilities == by_hand(ROWS, half_life=9)


@pytest.mark.parametrize(
    "rest",
    [
        as_text([["Label", "COUNTRY", "Item Count", "amount"], *(row[::-1] for row in ROWS[40:])], ";"),
        as_text(ROWS[40:]),
    ],
    ids=["another spelling and order", "no header"],
)
def test_a_saved_plan_reads_the_next_file(run, rest):
    run(as_text([HEADER, *ROWS[:40]]), "--model", "m.gnb")
    assert run(rest, "--model", "m.gnb").probabilities == EXPECTED[40:]
    assert sorted(StreamingGNB.load("m.gnb").features) == sorted(HEADER[:3])


def test_a_saved_plan_wins_over_the_guess(run):
    options = ["--label", "y", "--categorical", "zone", "--ignore", "leak", "--no-calibrated"]
    run("zone,leak,y\n1,1,a\n2,2,b\n", *options, "--model", "m.gnb")
    ran = run("zone,leak,colour,y\n1,1,red,a\n", "--model", "m.gnb")
    assert ran.probabilities == [pytest.approx({"a": 2 / 3, "b": 1 / 3})]
    assert StreamingGNB.load("m.gnb").features == ["zone"]


def test_a_file_without_header_or_label_lines_up_with_the_saved_plan(run):
    run(as_text(row[::-1] for row in ROWS), "--label", "1", "--model", "m.gnb")
    labelled = run(as_text(row[::-1] for row in ROWS), "--model", "m.gnb", "--no-learn")
    unlabelled = run(as_text(row[2::-1] for row in ROWS), "--model", "m.gnb", "--no-learn")
    assert unlabelled.probabilities == labelled.probabilities and len(labelled.lines) == 60
    assert "trained on 4" in run("1,2\n", "--model", "m.gnb", "--no-learn").stderr


@pytest.mark.parametrize(
    "options", [["--categorical", "amount"], ["--numeric", "country"], ["--label", "country"]]
)
def test_an_option_that_contradicts_the_saved_plan_is_refused(run, options):
    run(CLEAN, "--model", "m.gnb")
    ran = run(CLEAN, "--model", "m.gnb", *options)
    assert ran.status == 1 and "saved model" in ran.stderr


def test_a_model_from_python_gives_the_plan_its_features(run):
    model = StreamingGNB(categorical=["Zone"])
    model.learn_one({"Zone": 1, "size": 1.0}, "a")
    model.learn_one({"Zone": 2, "size": 2.0}, "b")
    model.save("m.gnb")
    ran = run("zone,other\n1,5\n", "--model", "m.gnb", "--no-learn")
    assert ran.probabilities == [pytest.approx(model.predict_proba_one({"Zone": 1}))]
    assert 'in the saved model but not in the file: "size"' in ran.stderr


def test_a_file_with_none_of_the_models_features_is_refused(run):
    run(CLEAN, "--model", "m.gnb")
    ran = run("height,width\n1,2\n", "--model", "m.gnb", "--no-learn")
    assert (ran.status, ran.stdout) == (1, "")
    assert '"height"' in ran.stderr.partition("Error")[2] and '"amount"' in ran.stderr.partition("Error")[2]
