"""JSON Lines and Parquet give what CSV gives."""

import gzip
import io
from datetime import datetime, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

from tests.files.running import HEADER, as_json_lines, as_text, by_hand, payments, stream_gnb

ROWS = payments()
EXPECTED = by_hand(ROWS)
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
EVENTS = [{"features": dict(zip(HEADER[:3], row, strict=False)), "label": row[3]} for row in ROWS]
DAYS = [datetime(2024, 1, 1) + timedelta(days) for days in range(60)]


def parquet(frame):
    frame.write_parquet(file := io.BytesIO(), row_group_size=7)
    return file.getvalue()


def test_flat_records_get_a_plan(run, any_block_size):
    extras = [{"ID": n, "day": str(DAYS[n]), "note": f"note {n}", "tags": ["x"] * n} for n in range(60)]
    text = as_json_lines(extra | record for extra, record in zip(extras, RECORDS, strict=True))
    ran = run("\ufeff" + text.replace("\n", "\r\n \r\n").replace('"label"', '"Label"'), "--ignore", "note")
    assert ran.probabilities == EXPECTED
    assert [(p["id"], p["source"]["line"]) for p in ran.predictions] == [(n, 2 * n + 1) for n in range(60)]


def test_nested_records_get_a_plan_too(run):
    text = as_json_lines({"order": {"a": a, "n": [n], "to": to}, "out": {"y": y}} for a, n, to, y in ROWS)
    assert run(gzip.compress(text.encode()), "--label", "out.y", name="x.gz").probabilities == EXPECTED


def test_events_get_a_plan_as_on_a_topic():
    text = as_json_lines(EVENTS)
    assert stream_gnb("run", "-", "--categorical", "country", stdin=text).probabilities == EXPECTED
    assert stream_gnb("run", "-", stdin=text).probabilities == EXPECTED


def test_json_that_was_dumped_from_a_topic_may_keep_its_header(run):
    lines = as_json_lines(RECORDS).encode().splitlines(keepends=True)
    assert run(b"".join(b"\0\0\0\0\xc8" + line for line in lines)).probabilities == EXPECTED


def test_an_envelope_is_read_by_its_paths(run):
    text = as_json_lines({"payload": {"after": record, "ts": 1}} for record in RECORDS)
    options = ["--features", "payload.after", "--label", "payload.after.label", "--categorical", "country"]
    assert run(text, *options).probabilities == EXPECTED


def test_a_key_that_the_first_records_lack_is_learned(run):
    ran = run('{"x": 1, "label": "a"}\n' * 1_200 + '{"y": 1, "label": "a"}\n', "--model", "m.gnb")
    assert ran.status == 0 and '"y"' in stream_gnb("inspect", "m.gnb", "--json").stdout


def test_later_text_is_not_used_and_is_pointed_out_once(run):
    ran = run('{"x": 1, "label": "a"}\n' * 1_200 + '{"x": 2, "os": "ios", "label": "a"}\n' * 5_000)
    assert ran.status == 0 and ran.stderr.count('"os" is not used') == 1


@pytest.mark.parametrize(
    "line", [b"{oops", b"[1]", b'{"amount": "x"}', b'{"country": "\xff"}', b'{"a":' * 5_000]
)
def test_a_bad_record_is_reported_by_line(run, line):
    ran = run(line + b"\n" + as_json_lines(RECORDS).encode(), name="data.jsonl")
    assert (list(ran.rejects), ran.probabilities) == ([1], EXPECTED), ran.stderr


@pytest.mark.parametrize("records", [RECORDS, EVENTS], ids=["flat", "events"])
def test_a_mistyped_label_lists_the_keys(run, records):
    ran = run(as_json_lines(records), "--label", "lable")
    assert ran.status == 1 and 'country", "label".' in ran.stderr


def test_a_model_goes_on_from_one_format_to_the_next(run):
    run(as_text([["Amount", "Item Count", "Country", "Label"], *ROWS[:20]]), "--model", "m.gnb")
    assert run(as_json_lines(RECORDS[20:40]), "--model", "m.gnb").probabilities == EXPECTED[20:40]
    assert run(parquet(pl.DataFrame(RECORDS[40:50])), "--model", "m.gnb").probabilities == EXPECTED[40:50]
    assert run(as_json_lines(EVENTS[50:]), "--model", "m.gnb").probabilities == EXPECTED[50:]


def test_parquet_types_are_read(run):
    frame = pl.DataFrame(RECORDS).with_columns(
        amount=pl.Series([Decimal(str(row[0])) for row in ROWS]),
        country=pl.col("country").cast(pl.Categorical),
        id=pl.int_range(60),
        day=pl.Series(DAYS),
        tags=["a", "b"],
    )
    ran = run(parquet(frame), name="a [1].parquet")
    assert ran.probabilities == EXPECTED
    assert [(p["id"], p["source"]["line"]) for p in ran.predictions] == [(n, n + 1) for n in range(60)]


def test_a_parquet_list_of_numbers_is_features_as_in_json(run):
    records = [{"x": row[:2], "country": row[2], "label": row[3]} for row in ROWS]
    frame = pl.DataFrame(RECORDS).select(pl.concat_list(HEADER[:2]).alias("x"), *HEADER[2:])
    assert run(parquet(frame)).probabilities == EXPECTED
    assert run(as_json_lines(records)).probabilities == EXPECTED


def test_parquet_is_read_in_chunks(run, monkeypatch):
    monkeypatch.setattr("stream_gnb.formats.parquet._TABLE_BYTES", 1)
    rows = payments(2_500)
    ran = run(parquet(pl.DataFrame(rows, HEADER, orient="row")))
    assert (ran.probabilities, ran.lines) == (by_hand(rows), list(range(1, 2_501)))


def test_parquet_may_hold_events_or_a_pandas_index(run):
    assert run(parquet(pl.DataFrame(EVENTS))).probabilities == EXPECTED
    assert run(pd.DataFrame(RECORDS, index=[n * n for n in range(60)]).to_parquet()).probabilities == EXPECTED


def test_parquet_on_stdin_asks_for_a_path():
    assert "path" in stream_gnb("run", "-", stdin=parquet(pl.DataFrame(RECORDS))).stderr


def test_times_are_read_from_json_and_parquet(run):
    expected = by_hand(ROWS, times=[86_400 * day for day in range(60)], half_life=5e5)
    frame = pl.DataFrame(RECORDS).with_columns(day=pl.Series(DAYS))
    assert run(parquet(frame), "--half-life-seconds", 5e5).probabilities == expected
    assert run(frame.write_ndjson(), "--half-life-seconds", 5e5).probabilities == expected
    in_ms = frame.with_columns(pl.col("day").dt.epoch("ms")).write_ndjson()
    assert run(in_ms, "--half-life-seconds", 5e5).probabilities == expected
