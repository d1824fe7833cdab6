"""On a real broker: what `send` sends, `serve` predicts as `run` does."""

import json
import tomllib
from pathlib import Path

import pytest

from stream_gnb.kafka import read_topic
from tests.files.running import HEADER, as_json_lines, as_text, payments, stream_gnb

ROWS = payments(300)
# Its features bear the names that events reserve, and it has weights, gaps and bad rows.
AWKWARD = as_text(
    [
        ["Payments"],
        ["key", "day", "weight", "id", "label", "outcome", "w"],
        *(
            [f"p{n}", "31.01.2024", a, i if n % 7 else "-", *rest, n % 3]
            for n, (a, i, *rest) in enumerate(ROWS)
        ),
        ["bad", "", "inf", 1, "Japan", "ok", 1],
        ["short"],
        ["unlabelled", "", 1, 1, "NA", "", ""],
    ],
    ";",
).replace(".", ",")
LATE = as_json_lines(
    record
    for n, row in enumerate(ROWS)
    for record in [
        {"id": n} | dict(zip(HEADER[:3], row, strict=False)),
        *([{"id": n - 5, "label": ROWS[n - 5][3]}] if n >= 5 else []),
    ]
)


def send(settings, name, *options):
    connection = ["--bootstrap-servers", settings.servers, "--topic", settings.input_topic]
    return stream_gnb("send", name, *connection, "--partitions", 1, *options)


@pytest.mark.parametrize(
    ("text", "options", "needed"),
    [
        (as_text(row[2:] + row[:2] for row in [HEADER, [None, 1, "NA", "ok"], *ROWS]), [], {}),
        (
            as_json_lines({"id": n} | dict(zip(HEADER, row, strict=True)) for n, row in enumerate(ROWS)),
            [],
            {},
        ),
        (
            as_text([["n", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]),
            ["--numeric", "n", "--categorical", "item_count"],
            {"model": {"categorical": ["item_count"]}, "events": {"numeric": ["n"]}},
        ),
        (LATE, [], {"labels": {"wait_seconds": 3_600}}),
        (
            AWKWARD,
            [
                "--label",
                "outcome",
                "--id",
                "key",
                "--weight",
                "w",
                "--missing",
                "-",
                "--ignore",
                "day",
                "--numeric",
                "id",
            ],
            {
                "events": {
                    "id": "_id",
                    "label": "_label",
                    "weight": "_weight",
                    "numeric": ["id"],
                    "missing": ["", "-"],
                }
            },
        ),
    ],
    ids=["csv", "jsonl", "against the guess", "late labels", "awkward"],
)
def test_a_sent_file_gets_the_predictions_of_run(run, kafka_settings, text, options, needed):
    ran = run(text, *options, name="data")
    sent = send(kafka_settings, "data", *options)
    assert (sent.status, sent.rejects) == (ran.status, ran.rejects)
    assert tomllib.loads(sent.stdout) == needed
    Path("serve.toml").write_text(sent.stdout)
    assert_served_alike(ran, kafka_settings, "--config", "serve.toml")


def test_with_a_registry_events_are_avro_and_later_features_are_sent_too(
    run, kafka_settings, registry_url, monkeypatch
):
    monkeypatch.setattr("stream_gnb.files.recognition._RECORDS_PER_TABLE", 100)
    names = ["Amount (EUR)", "item_count", "country", "label"]
    records = [{"id": n} | dict(zip(names, row, strict=True)) for n, row in enumerate(ROWS)]
    for record in records[:150]:
        del record["item_count"]
    ran = run(as_json_lines(records), name="data")
    sent = send(kafka_settings, "data", "--schema-registry-url", registry_url)
    assert (sent.status, sent.stdout) == (0, ""), sent.stderr
    assert {value[0] for _, value in read_topic(kafka_settings, kafka_settings.input_topic)} == {0}
    assert_served_alike(ran, kafka_settings, "--schema-registry-url", registry_url)


def test_late_labels_can_be_avro_too(run, kafka_settings, registry_url):
    ran, registry = run(LATE, name="data"), ["--schema-registry-url", registry_url]
    assert send(kafka_settings, "data", *registry).status == 0
    assert_served_alike(ran, kafka_settings, *registry, "--label-wait-seconds", 3_600)


def assert_served_alike(ran, kafka_settings, *options):
    served = stream_gnb(
        *("serve", *options, "--idle-timeout", 0.1),
        *("--bootstrap-servers", kafka_settings.servers, "--group-id", kafka_settings.group_id),
        *("--input-topic", kafka_settings.input_topic, "--output-topic", kafka_settings.output_topic),
    )
    assert served.status == 0, served.stderr
    records = list(read_topic(kafka_settings, kafka_settings.output_topic))
    assert len(records) >= 300
    for (key, value), expected in zip(records, ran.predictions, strict=True):
        prediction = json.loads(value)
        assert key == (None if expected["id"] is None else str(expected["id"]).encode())
        assert (prediction["id"], prediction["prediction"]) == (expected["id"], expected["prediction"])
        assert prediction["probabilities"] == pytest.approx(expected["probabilities"], rel=1e-9)


def test_a_late_label_is_sent_as_one_under_its_events_key(kafka_settings):
    events = [{"id": "a", "features": {"x": 1.5}}, {"id": "a", "label": "ok"}]
    Path("events.jsonl").write_text(as_json_lines(events))
    assert send(kafka_settings, "events.jsonl").status == 0
    records = read_topic(kafka_settings, kafka_settings.input_topic)
    assert [(key, json.loads(value)) for key, value in records] == [(b"a", event) for event in events]


def test_a_wrong_mapping_sends_nothing(kafka_settings):
    Path("data.csv").write_text("x,label\n" + "many,a\n" * 1_000 + "1,a\n")
    sent = send(kafka_settings, "data.csv", "--numeric", "x")
    assert sent.status == 1 and "mapping is probably wrong" in sent.stderr
    assert not list(read_topic(kafka_settings, kafka_settings.input_topic))
