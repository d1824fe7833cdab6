"""What a healthy group predicts."""

import json
import threading
import time

import numpy as np
import pytest
from click.testing import CliRunner

from stream_gnb import StreamingGNB
from stream_gnb.cli import main
from stream_gnb.kafka import Worker, export_model
from stream_gnb.kafka.pacing import WRITE_ALLOWANCE
from stream_gnb.stream import LateLabels
from tests.kafka.group import CLASSES, CLIENTS


def assert_same_predictions(found, expected):
    assert [(p["id"], p["prediction"]) for p in found] == [(p["id"], p["prediction"]) for p in expected]
    for ours, theirs in zip(found, expected, strict=True):
        assert ours["probabilities"] == pytest.approx(theirs["probabilities"], rel=1e-9)


@pytest.mark.parametrize(
    ("client", "adaptive"), [("kafka-python", False), ("confluent", False), ("kafka-python", True)]
)
def test_one_partition_gives_the_same_predictions_as_run_across_restarts(
    new_group, tmp_path, client, adaptive
):
    group = new_group(client=client, partitions=1, max_poll_records=70)
    events = group.draw(900)
    for start in range(0, 900, 300):
        group.send(events[start : start + 300])
        group.drain(model=StreamingGNB(adaptive=adaptive))

    file = tmp_path / "events.jsonl"
    file.write_text("".join(json.dumps(event) + "\n" for event in events))
    result = CliRunner().invoke(main, ["run", str(file), "--label", "label", *["--adaptive"] * adaptive])
    assert result.exit_code == 0, result.output
    assert_same_predictions(group.predictions(), [json.loads(line) for line in result.stdout.splitlines()])


def test_adaptive_with_late_labels_predicts_the_same_with_and_without_restarts(new_group):
    steady, restarted = new_group(partitions=1), new_group(partitions=1, max_poll_records=37)
    events = steady.draw(600)
    labels = [{"id": event["id"], "label": event.pop("label")} for event in events]
    records = events[:20] + [record for pair in zip(events[20:], labels, strict=False) for record in pair]
    arguments = {"model": StreamingGNB(adaptive=True), "late_labels": LateLabels(wait_seconds=3600)}
    steady.send(records)
    steady.drain(**arguments)
    for start in range(0, len(records), 401):
        restarted.send(records[start : start + 401])
        restarted.drain(**arguments)
    assert_same_predictions(restarted.predictions(), steady.predictions())


def test_a_prediction_has_the_inputs_key_its_source_and_the_reasons_asked_for(new_group):
    group = new_group(partitions=1)
    group.feed(50)
    group.drain(reasons=2)
    messages = group.read(group.settings.output_topic)
    first, last = json.loads(messages[0].value()), json.loads(messages[-1].value())
    assert [message.key() for message in messages] == [b"%d" % n for n in range(50)]
    assert (first["prediction"], first["probabilities"]) == (None, {})
    assert last["source"] == {"topic": group.settings.input_topic, "partition": 0, "offset": 49}
    assert len(last["reasons"]) == 2


def test_a_half_life_follows_record_time_across_partitions_and_restarts(new_group):
    group = new_group(partitions=3)
    seconds = int(time.time()) - 5000 + np.arange(400) * 10
    for part in np.split(seconds, 2):
        for event, second in zip(group.draw(200), part.tolist(), strict=True):
            group.send([event], flush=False, timestamp=1000 * second)
        group.send([])
        group.drain(model=StreamingGNB(half_life=600))
    model = export_model(group.settings)
    weights = 2 ** ((seconds - seconds[-1]) / 600)
    for label in CLASSES:
        own = np.array(group.labels) == label
        assert model.class_counts[label] == pytest.approx(weights[own].sum(), rel=1e-9)
        assert model.mean(label, "a") == pytest.approx(
            np.average(np.array(group.rows)[own, 0], weights=weights[own]), rel=1e-9
        )


def test_one_record_from_the_far_future_does_not_erase_a_forgetting_model(new_group):
    group = new_group(partitions=1)
    group.set_config(group.settings.input_topic, "message.timestamp.after.max.ms", str(2**62))
    group.feed(100)
    group.send(group.draw(1), timestamp=2000 * int(time.time()))
    group.drain(model=StreamingGNB(half_life=3600))
    assert 100 < sum(export_model(group.settings).class_counts.values()) <= 101


def test_export_of_a_running_group_holds_all_that_was_published(new_group):
    group = new_group(partitions=4)
    group.start()
    group.feed(2000)
    group.wait_for_predictions()
    group.assert_equals_offline_fit(export_model(group.settings))


def test_stop_from_another_thread_ends_run(new_group):
    group = new_group()
    group.feed(100)
    worker, results = Worker(group.settings), []
    thread = threading.Thread(target=lambda: results.append(worker.run()), daemon=True)
    thread.start()
    group.wait_for_predictions()
    worker.stop()
    thread.join(30)
    assert [counts.learned for counts in results] == [100]


@pytest.mark.parametrize("client", CLIENTS)
def test_the_idle_timeout_counts_from_the_last_record(new_group, client):
    group = new_group(client=client, idle_timeout_seconds=5)
    worker = group.start().wait_for("Restored")
    for _ in range(3):
        time.sleep(2)
        group.feed(10)
    assert worker.wait_for_exit() == 0
    group.assert_exactly_once()


def test_snapshots_of_a_large_model_do_not_outgrow_the_predictions(new_group):
    group = new_group(partitions=2, max_poll_records=10)
    wide = [{"id": n, "features": {f"f{i}": n * i for i in range(2000)}, "label": n % 3} for n in range(6)]
    group.send(wide, partition=0)
    group.send(({"id": n, "features": {"f1": n}, "label": n % 3} for n in range(3000)), partition=0)
    start = time.monotonic()
    group.drain()
    allowance = WRITE_ALLOWANCE * (time.monotonic() - start)
    state = group.read(group.settings.state_topic_name)
    written = [len(message.value()) for message in state if message.key() == b"snapshot/0"]
    shared = [len(message.value()) for message in state if message.key() == b"shared/0"]
    predictions = sum(len(message.value()) for message in group.read(group.settings.output_topic))
    assert max(written) > 100_000
    assert sum(written) < predictions + allowance + 2 * max(written)
    assert 2 * sum(shared) < predictions + allowance
