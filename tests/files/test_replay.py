"""`run` with labels that come late, against the Python API called in the order that production would."""

from pathlib import Path

import pytest

from stream_gnb import StreamingGNB
from stream_gnb.stream.clock import SUPPORT
from tests.files.running import HEADER, as_json_lines, as_text, payments

ROWS = payments()
FEATURES = [dict(zip(HEADER[:3], row, strict=False)) for row in ROWS]
START = 1_700_000_000


def with_labels_late_by(rows):
    model, expected = StreamingGNB(categorical=["country"]), []
    for n, features in enumerate(FEATURES):
        expected.append(pytest.approx(model.predict_proba_one(features), rel=1e-9))
        if n >= rows:
            model.learn_one(FEATURES[n - rows], ROWS[n - rows][3])
    return expected


def events_and_labels(classes=("ok", "fraud"), id_name="id"):
    """An event every ten seconds, and its label 35 seconds later."""
    events = [{"id": n, "created_at": START + 10 * n} | features for n, features in enumerate(FEATURES)]
    labels = [
        {"id": f"label {n}", id_name: n, "created_at": START + 10 * n + 35, "label": row[3]}
        for n, row in enumerate(ROWS)
        if row[3] in classes
    ]
    return sorted(events + labels, key=lambda record: record["created_at"])


def test_a_delay_holds_each_label_back_and_learns_them_all_in_the_end(run, any_block_size):
    ran = run(as_text([HEADER, *ROWS]), "--delay", 3)
    assert ran.probabilities == with_labels_late_by(3) and "60 predicted, 60 learned" in ran.stderr


@pytest.mark.parametrize("options", [[], ["--label-wait-seconds", 60]], ids=["no wait", "a wait"])
def test_label_records_find_their_events(run, options):
    ran = run(as_json_lines(events_and_labels()), *options)
    assert (ran.status, ran.probabilities) == (0, with_labels_late_by(3)), ran.stderr
    assert "120 read, 60 predicted, 60 learned" in ran.stderr


def test_label_records_may_be_rows_of_a_table(run):
    names = ["id", "created_at", *HEADER]
    text = as_text([names, *(map(record.get, names) for record in events_and_labels())])
    ran = run(text, "--label-wait-seconds", 60)
    assert (ran.status, ran.probabilities) == (0, with_labels_late_by(3)), ran.stderr


def test_a_label_may_hold_its_events_id_under_another_name(run):
    ran = run(as_json_lines(events_and_labels(id_name="payment_id")), "--label-id", "payment_id")
    assert ran.probabilities == with_labels_late_by(3), ran.stderr


def test_an_event_gets_the_default_class_only_once_its_wait_is_over(run):
    records = events_and_labels(["fraud"])
    ran = run(as_json_lines(records), "--label-wait-seconds", 62, "--label-default", "ok", "--model", "m.gnb")
    fine = [n for n, row in enumerate(ROWS) if row[3] == "ok"]
    over = sum(START + 10 * n + 62 <= records[-1 - SUPPORT]["created_at"] for n in fine)
    assert StreamingGNB.load("m.gnb").class_counts == {"ok": over, "fraud": 60 - len(fine)}
    assert f"default class: {over}.\nStill waiting at the end: {len(fine) - over}.\n" in ran.stderr


def test_without_a_time_every_wait_ends_with_the_file(run):
    records = [{"id": 1, "x": 1.5}, {"id": 2, "x": 9.5}, {"id": 2, "label": "fraud"}, {"id": 3, "x": 2.5}]
    ran = run(as_json_lines(records), "--label-wait-seconds", 1, "--label-default", "ok", "--model", "m.gnb")
    assert StreamingGNB.load("m.gnb").class_counts == {"fraud": 1, "ok": 2}
    assert "every wait ends with the file" in ran.stderr


def test_a_delay_overrides_the_wait_of_a_settings_file_but_not_that_of_a_flag(run):
    Path("gnb.toml").write_text('[labels]\nwait_seconds = 60\ndefault = "ok"')
    text = as_text([HEADER, *ROWS])
    assert run(text, "--config", "gnb.toml", "--delay", 3).probabilities == with_labels_late_by(3)
    assert "--delay holds back" in run(text, "--label-wait-seconds", 60, "--delay", 3).stderr


def test_a_half_life_in_rows_is_not_taken_for_one_in_seconds(run):
    ran = run(as_json_lines(events_and_labels()), "--label-wait-seconds", 60, "--half-life", 10)
    assert (ran.status, ran.stdout) == (1, "") and "Use --half-life-seconds" in ran.stderr
