"""Envelopes from a JSON Lines file to the saved model."""

from pathlib import Path

import polars as pl
import pytest

from stream_gnb import StreamingGNB
from tests.files.running import as_json_lines, stream_gnb

RECORDED = Path(__file__).with_name("debezium")


def change(op, id, amount, label=None):
    row = {"id": id, "amount": amount, "label": label}
    return {"op": op, "before": row if op == "d" else None, "after": None if op == "d" else row}


@pytest.fixture
def run(tmp_path):
    def run_and_load(content, *options):
        (tmp_path / "changes.jsonl").write_text(content)
        ran = stream_gnb("run", tmp_path / "changes.jsonl", "--model", tmp_path / "model.gnb", *options)
        return ran, StreamingGNB.load(tmp_path / "model.gnb") if ran.status == 0 else None

    return run_and_load


@pytest.mark.parametrize("converter", ["schemas", "bare"])
@pytest.mark.parametrize(
    "paths",
    ["--label is_fraud", "--features payload.after --id payload.after.id --label payload.after.is_fraud"],
    ids=["by column", "by whole path"],
)
def test_a_row_is_one_prediction_and_one_label(run, converter, paths):
    late = "--label-wait-seconds 60 --label-default false --ignore created_at --keep payload.source.table"
    ran, model = run((RECORDED / f"{converter}.jsonl").read_text(), *paths.split(), *late.split())
    kept = {"payload.source.table": "payments"}
    assert [(prediction["id"], prediction["kept"]) for prediction in ran.predictions] == [
        (1, kept),
        (2, kept),
    ]
    assert model.class_counts == {True: 1, False: 1}
    assert set(model.features) == {"amount", "rate", "age_days", "channel"}
    assert (model.mean(True, "amount"), model.mean(False, "amount")) == (900, 12.5)


def test_without_a_wait_updates_and_deletes_are_skipped_and_that_is_said_once(run):
    changes = [change("c", 1, 12.5, "ok"), *[change("u", 1, 13.0, "ok")] * 2, change("d", 1, 13.0, "ok")]
    ran, model = run(as_json_lines(changes))
    assert (len(ran.predictions), ran.rejects, model.class_counts) == (1, {}, {"ok": 1})
    assert ran.stderr.count("--label-wait-seconds") == 1


@pytest.mark.parametrize("options", [(), ("--features", "payload")])
def test_a_connect_payload_is_learned(run, options):
    envelope = {"schema": {"type": "struct"}, "payload": {"id": 1, "amount": 12.5, "label": "ok"}}
    assert run(as_json_lines([envelope]), *options)[1].mean("ok", "amount") == 12.5


def test_a_decimal_with_no_schema_names_the_connectors_setting(run):
    ran, _ = run(as_json_lines([change("c", 1, "BOI=", "ok"), change("c", 2, "AV+Q", "ok")]))
    assert ["decimal.handling.mode" in reason for reason in ran.rejects.values()] == [True, True]


def flattened(op, id, amount, label):
    marks = {
        "__op": op,
        "__table": "payments",
        "__lsn": 24_000 + 7 * amount,
        "__deleted": str(op == "d").lower(),
    }
    return {"id": id, "amount": amount, "label": label} | marks


FLATTENED = pl.DataFrame(
    [
        flattened("r", 1, 12, "ok"),
        flattened("c", 2, 900, "ok"),
        flattened("u", 1, 13, "ok"),
        flattened("u", 2, 0, "fraud"),
        flattened("u", 2, 1, "fraud"),
        flattened("d", 2, 1, "fraud"),
        flattened("c", 3, 14, "ok"),
    ]
)


@pytest.mark.parametrize("write", ["write_ndjson", "write_csv", "write_parquet"])
@pytest.mark.parametrize("absent", [[], ["__op"], ["__deleted"]], ids=str)
def test_a_flattened_row_is_one_prediction_and_one_label(tmp_path, write, absent):
    getattr(FLATTENED.drop(absent), write)(tmp_path / "changes")
    late = ["--label-wait-seconds", 60, "--label-default", "ok"]
    ran = stream_gnb("run", tmp_path / "changes", "--model", tmp_path / "model.gnb", *late)
    assert [int(prediction["id"]) for prediction in ran.predictions] == [1, 2, 3]
    assert "0 rejected" in ran.stderr and "repeats skipped: 3." in ran.stderr
    model = StreamingGNB.load(tmp_path / "model.gnb")
    assert (model.class_counts, model.features) == ({"fraud": 1, "ok": 2}, ["amount"])
    assert (model.mean("fraud", "amount"), model.mean("ok", "amount")) == (900, 13)


def test_flattened_rows_may_be_in_capitals_and_have_spaces(tmp_path):
    (tmp_path / "changes.csv").write_text(FLATTENED.write_csv().upper().replace(",", ", "))
    ran = stream_gnb("run", tmp_path / "changes.csv")
    assert len(ran.predictions) == 3 and 'numbers: "AMOUNT"\n' in ran.stderr


def test_underscores_alone_do_not_make_a_field_debeziums(run):
    _, model = run(as_json_lines([{"__typename": "Card", "amount": 12.5, "label": "ok"}]))
    assert model.features == ["__typename", "amount"]


def test_rows_with_no_id_are_never_learned_as_the_default_class(run):
    changes = [
        {"op": op, "before": None, "after": {"payment": number, "amount": 12.5, "label": label}}
        for number in range(3)
        for op, label in [("c", "ok"), ("u", "fraud")]
    ]
    late = ["--label-wait-seconds", 60, "--label-default", "ok"]
    ran, _ = run(as_json_lines(changes), *late)
    assert ran.status != 0 and not ran.predictions and "Set --id to its primary key" in ran.stderr
    assert run(as_json_lines(changes), *late, "--id", "payment")[1].class_counts == {"fraud": 3}
