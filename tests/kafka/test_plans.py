"""A topic of real-looking events through `serve`: its plan, where it starts, and what it publishes."""

import json
import time
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from stream_gnb.cli import main
from stream_gnb.kafka import export_model
from stream_gnb.kafka.state import read_state
from stream_gnb.model.limits import MOST_VALUES_PER_CATEGORY
from stream_gnb.plan import EventMapping, Plan, Role
from tests.kafka.group import CLIENTS, payments

LABEL = ("--label", "outcome.fraud")
FEATURES = ["amount", "card.country", "card.age_days"]


def invoke(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def serve(group, *arguments):
    names = ("bootstrap_servers", "group_id", "input_topic", "output_topic", "client", "label_topic")
    values = {name.replace("_", "-"): getattr(group.settings, name) for name in names}
    flags = [f"--{name}={value}" for name, value in values.items() if value]
    return invoke("serve", *flags, "--idle-timeout", 0, *arguments)


def test_nested_events_need_only_the_label_and_a_new_field_stops_nothing(new_group):
    group = new_group()
    group.send(payments(300))
    log = serve(group, *LABEL).stderr
    assert all(f'"{name}"' in log for name in (*FEATURES, "created_at", "customer_id"))

    newer = {"device": "ios", "settled_at": 1_760_000_000, "basket_size": 3}
    group.send(event | newer for event in payments(300, first=300))
    log = serve(group).stderr
    assert log.count('"device" is not in the group\'s plan') == 1
    model = export_model(group.settings)
    assert (sorted(model.features), model.categorical) == (
        sorted([*FEATURES, "basket_size"]),
        ("card.country",),
    )
    assert (model.class_counts, group.dead_letters()) == ({False: 480, True: 120}, [])
    assert Plan.of(model).column(Role.LABEL) == "outcome.fraud"


@pytest.mark.parametrize("client", CLIENTS)
def test_two_workers_wait_on_an_empty_topic_and_then_read_alike(new_group, client):
    group = new_group(client=client, partitions=4)
    workers = [group.start(mapping=EventMapping(label="outcome.fraud")) for _ in range(2)]
    group.wait_until_shared(*workers)
    group.send(payments(200), partition=3)
    group.wait_for_predictions(200)
    group.send(payments(200, first=200))
    group.wait_for_predictions(400)
    model = export_model(group.settings)
    assert (model.features, model.class_counts) == (FEATURES, {False: 320, True: 80})
    assert set(group.seen.values()) == {1}


def test_a_warm_starts_plan_wins_and_its_file_need_not_be_given_again(new_group, tmp_path):
    group, file, saved = new_group(), tmp_path / "past.jsonl", tmp_path / "past.gnb"
    file.write_text("".join(json.dumps(event) + "\n" for event in payments(200)))
    invoke("run", file, *LABEL, "--ignore", "card.age_days", "--model", saved)
    # Alone, these would pass for measurements.
    events = [event | {"created_at": 0.5 * (n % 7)} for n, event in enumerate(payments(200, first=200))]
    group.send(events[:100])
    serve(group, "--warm-start", saved)
    group.send(events[100:])
    serve(group)
    model = export_model(group.settings)
    assert (model.features, model.class_counts) == (["amount", "card.country"], {False: 320, True: 80})


def test_a_category_past_its_limit_costs_no_event_its_prediction_or_its_label(new_group):
    group, count = new_group(client="confluent", partitions=1), MOST_VALUES_PER_CATEGORY + 500
    group.send({"id": n, "amount": n % 7 + 0.5, "shop": f"s{n}", "label": n % 2} for n in range(count))
    counts = group.drain(model={"categorical": ["shop"]})
    assert (counts.predicted, counts.learned, counts.left_out, group.dead_letters()) == (
        count,
        count,
        500,
        [],
    )


def test_a_dry_run_shows_the_plan_and_predictions_and_leaves_no_trace(new_group):
    group = new_group()
    group.send([*payments(200), b"not json"])
    result = serve(group, *LABEL, "--dry-run")
    assert 'categories: "card.country"' in result.stderr
    assert "200 predicted, 200 learned, 1 rejected" in result.stderr
    shown = [json.loads(line) for line in result.stdout.splitlines()]
    assert [prediction["group"] for prediction in shown] == [group.settings.group_id] * 10
    assert all(len(prediction["probabilities"]) == 2 for prediction in shown)
    assert [name for name in group.admin.list_topics().topics if group.settings.group_id in name] == [
        group.settings.input_topic
    ]
    groups = group.admin.list_consumer_groups().result().valid
    assert group.settings.group_id not in [found.group_id for found in groups]


def test_a_dry_run_of_a_group_that_has_begun_uses_its_model_and_plan(new_group):
    group = new_group(partitions=1)
    group.send(payments(10))
    serve(group, *LABEL)
    before = read_state(group.settings)
    first = json.loads(serve(group, "--dry-run").stdout.splitlines()[0])
    assert (first["id"], first["prediction"]) == ("p0", True)
    assert read_state(group.settings) == before


def test_a_plan_outlives_its_flags_though_no_record_was_read_under_them(new_group):
    group = new_group()
    group.send(payments(200))
    serve(group, *LABEL, "--ignore", "card.age_days", "--start-from", "latest")
    serve(group)
    group.send(payments(100, first=200))
    serve(group)
    model = export_model(group.settings)
    assert (model.features, model.class_counts) == (["amount", "card.country"], {False: 80, True: 20})


@pytest.mark.parametrize("start", ["latest", "a time"])
def test_the_start_is_fixed_for_both_topics_at_the_first_start_though_no_record_comes(new_group, start):
    group, now = new_group(label_topic=f"labels-{time.time_ns()}"), time.time()
    events = payments(200)
    labels = [{"id": event["id"], "outcome": event.pop("outcome")} for event in events]
    group.send(events[:100], timestamp=int(now - 100) * 1000)
    group.send(labels[:100], group.settings.label_topic, timestamp=int(now - 100) * 1000)
    start = datetime.fromtimestamp(now - 50, UTC).isoformat() if start == "a time" else start
    arguments = (*LABEL, "--label-wait-seconds", 3600)
    serve(group, *arguments, "--start-from", start)
    assert group.predictions() == []

    group.send(events[100:])
    group.send(labels[100:], group.settings.label_topic)
    serve(group, *arguments, "--start-from", "latest")
    assert sorted(p["id"] for p in group.predictions()) == [event["id"] for event in events[100:]]
    state = read_state(group.settings)
    assert state.model().class_counts == {False: 80, True: 20}
    assert [snapshot.progress.join.waiting for snapshot in state.snapshots.values()] == [0, 0]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_threshold_and_kept_fields_may_change_at_any_restart(new_group, client):
    group = new_group(client=client, partitions=1)
    group.send(payments(200))
    serve(group, *LABEL)
    events = payments(200, first=200)
    group.send([*events, b'{"id": "p400", "amount": "Infinity"}'], headers={"trace": b"t-1"})
    serve(group, "--threshold", "true=0.02", "--keep", "customer_id", "--keep-header", "trace")

    later = group.predictions()[200:]
    assert [p["prediction"] for p in later] == [p["probabilities"]["true"] >= 0.02 for p in later]
    assert any(p["prediction"] and p["probabilities"]["true"] < 0.5 for p in later)
    assert [p["kept"] for p in later] == [{"customer_id": e["customer_id"], "trace": "t-1"} for e in events]
    assert {p["group"] for p in later} == {group.settings.group_id}
    assert "--missing" in group.dead_letters()[0]["reason"]
