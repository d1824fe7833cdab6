"""A group that an earlier release began, and a rolling deploy that changes its settings."""

import base64
import json
import struct
import zlib
from collections import Counter
from pathlib import Path

import pytest

from stream_gnb import StreamingGNB
from stream_gnb.kafka import export_model
from stream_gnb.stream import LateLabels
from tests.kafka.commands import operate
from tests.kafka.group import CLIENTS

AN_HOUR = LateLabels(wait_seconds=3600)


def recreate(group, folder):
    """Put a recorded group's input and state on the broker, under this group's names.

    The recording holds what a release wrote for the records `before`, and predicted for those `after`.
    Never record it again.
    """
    recorded = json.loads((Path(__file__).parents[1] / folder / "group.json").read_text())
    settings = group.settings
    group.set_config(settings.input_topic, "retention.ms", "-1")
    group.create_topic(settings.state_topic_name, 2, {"cleanup.policy": "compact"})
    renames = {recorded["group"]: settings.group_id, recorded["topic_id"]: group.topic_id()}
    for key, text in recorded["state"].items():
        entry = base64.b64decode(text)
        body = entry[18:]
        for old, new in renames.items():
            body = body.replace(old.encode(), new.encode())
        entry = entry[:14] + struct.pack(">I", zlib.crc32(body)) + body
        partition = 0 if key.startswith(("manifest", "shared")) else 1
        group.producer.produce(settings.state_topic_name, entry, key, partition)
    for n, record in enumerate(recorded["before"] + recorded["after"]):
        group.send([record], flush=False, timestamp=recorded["first_timestamp_ms"] + 1000 * n)
    group.send([])
    return recorded


@pytest.mark.parametrize(
    ("folder", "model"), [("format-1", None), ("format-1", StreamingGNB(smoothing=2)), ("format-2", None)]
)
def test_a_recorded_group_goes_on_with_the_same_predictions_and_its_waiting_rows(new_group, folder, model):
    group = new_group(partitions=1)
    recorded = recreate(group, folder)
    for _ in range(2):
        group.drain(model=model, late_labels=AN_HOUR)

    found, expected = group.predictions(), recorded["predictions"]
    assert [(p["id"], p["prediction"]) for p in found] == [(p["id"], p["prediction"]) for p in expected]
    for ours, theirs in zip(found, expected, strict=True):
        assert ours["probabilities"] == pytest.approx(theirs["probabilities"], rel=1e-9)
    exported = export_model(group.settings)
    assert exported.class_counts == recorded["class_counts"]
    assert not exported.calibrated
    # Format 1 had no plan, so it learned the time. It still does.
    assert ("created_at" in exported.features) == (folder == "format-1")


@pytest.mark.parametrize("new_plan", [False, True])
def test_a_reset_moves_a_group_of_format_1_to_the_calibrated_model(new_group, new_plan, tmp_path):
    group = new_group(partitions=1)
    recorded = recreate(group, "format-1")
    flags = ["--save-to", tmp_path / "old.gnb"]
    if new_plan:
        flags += ["--label", "label"]  # The default, and yet it was given.
        assert "Name its topic in --input-topic" in operate(group, "reset", *flags, exit_code=1)
        flags += ["--input-topic", group.settings.input_topic]
    said = operate(group, "reset", *flags)
    assert "now has a calibrated model that is empty" in said
    assert ("To give it a plan" in said) != new_plan
    group.drain(late_labels=AN_HOUR)

    old, new = StreamingGNB.load(tmp_path / "old.gnb"), export_model(group.settings)
    assert (old.calibrated, new.calibrated) == (False, True)
    assert ("created_at" in new.features) != new_plan
    assert Counter(old.class_counts) + Counter(new.class_counts) == recorded["class_counts"]
    assert [p["id"] for p in group.predictions()] == [p["id"] for p in recorded["predictions"]]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_worker_that_adds_a_label_topic_waits_for_the_old_members(new_group, client):
    group = new_group(client=client)
    labels = f"{group.settings.group_id}-labels"
    group.create_topic(labels, 2)
    group.feed(100)
    old = group.start()
    group.wait_for_predictions()
    new = group.start(settings={"label_topic": labels}, late_labels=AN_HOUR)
    new.wait_for("Waiting for the workers that were started without `label_topic`")

    events = group.draw(100)
    group.send([{"id": event["id"], "label": event.pop("label")} for event in events], labels)
    old.stop()
    group.send(events)
    group.assert_exactly_once()
