"""A reset replaces the model and nothing else, whole or not at all."""

import signal
from collections import Counter

import pytest

from stream_gnb import StreamingGNB
from stream_gnb.kafka import export_model
from stream_gnb.kafka.clients import Clients
from stream_gnb.plan import EventMapping
from stream_gnb.stream import LateLabels
from tests.kafka.commands import flags_for, operate
from tests.kafka.faults.interrupted_command import INTERRUPTED
from tests.kafka.group import CLIENTS, eventually

LATE = LateLabels(wait_seconds=3600)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))


def weight(model):
    return sum(model.class_counts.values())


def assert_goes_on_from_the_reset(group):
    assert Counter(prediction["id"] for prediction in group.predictions()) == Counter(range(group.sent))
    group.assert_equals_offline_fit(export_model(group.settings))


@pytest.mark.parametrize("client", CLIENTS)
def test_a_rollback_forgets_wrong_labels_and_keeps_offsets_and_waiting_events(new_group, client, tmp_path):
    group = new_group(client=client)
    group.feed(200)
    group.drain(late_labels=LATE)
    export_model(group.settings).save("good.gnb")
    group.send([event | {"label": "wrong"} for event in group.draw(50)])
    del group.rows[-50:], group.labels[-50:]
    waiting = group.draw(30)
    group.send([event | {"label": None} for event in waiting])
    group.drain(late_labels=LATE)

    said = operate(group, "reset", "--model", "good.gnb")
    (saved,) = tmp_path.glob(f"{group.settings.group_id}-*.gnb")
    assert f"Saved the old model to {saved.name}." in said
    assert StreamingGNB.load(saved).class_counts["wrong"] == 50
    assert weight(export_model(group.settings)) == 200

    group.send([{"id": event["id"], "label": event["label"]} for event in waiting])
    group.feed(40)
    group.drain(late_labels=LATE)
    assert_goes_on_from_the_reset(group)


def test_an_empty_model_drops_a_leak_gains_a_field_and_keeps_the_other_settings(new_group):
    group = new_group()

    def send(count, **more):
        events = [
            {"id": event["id"], "verdict": event["label"], "leak": len(event["label"]), **event["features"]}
            | {"zip": 10 + event["id"] % 3}
            | more
            for event in group.draw(count)
        ]
        group.send(events)
        return events

    send(100)
    model = {"smoothing": 2.0, "calibrated": False, "categorical": ["zip"]}
    group.drain(model=model, mapping=EventMapping(label="verdict", ignore=("d",)), late_labels=LATE)
    waiting = send(10, device="ios", verdict=None)
    group.drain(late_labels=LATE)

    operate(group, "reset", "--ignore", "leak", "--half-life-seconds", 1e9)
    assert export_model(group.settings).classes == []
    group.send([{"id": event["id"], "verdict": "low"} for event in waiting])
    send(20, device="android")
    assert group.drain(late_labels=LATE).predicted == 20
    model = export_model(group.settings)
    assert weight(model) == pytest.approx(30)
    assert {*model.features, *model.categorical} == {"a", "b", "c", "zip", "device"}
    assert set(model.categorical) == {"zip", "device"}
    assert (model.settings.smoothing, model.calibrated, model.settings.half_life) == (2, False, 1e9)
    assert Counter(prediction["id"] for prediction in group.predictions()) == Counter(range(130))


def test_a_refusal_changes_nothing(new_group, tmp_path):
    group = new_group()
    assert "There is no model" in operate(group, "reset", exit_code=1)
    group.feed(100)
    worker = group.start()
    group.wait_for_predictions()
    assert "is running. Stop its workers first" in operate(group, "reset", exit_code=1)
    worker.stop()

    StreamingGNB(smoothing=3).save("other.gnb")
    for flags, reason in [
        (("--label", "labell"), '"labell"'),
        (("--model", "other.gnb", "--smoothing", 2), "smoothing=3"),
        (("--save-to", "other.gnb"), "other.gnb exists"),
        (("--save-to", "no-folder/old.gnb"), "No such file"),
        (("--half-life", 100), "counts rows"),
    ]:
        assert reason in operate(group, "reset", *flags, exit_code=1)
    assert [path.name for path in tmp_path.glob("*.gnb")] == ["other.gnb"]
    group.assert_exactly_once()


def test_a_reset_that_is_killed_before_its_commit_leaves_the_group_as_it_was(new_group, launch):
    group = new_group()
    group.feed(100)
    group.drain()
    quick = {"STREAM_GNB_SESSION_TIMEOUT_MS": "6000", "STREAM_GNB_TRANSACTION_TIMEOUT_MS": "2000"}
    killed = launch(
        *INTERRUPTED, "SIGKILL", "deliver", 1, "reset", *flags_for(group), "--save-to", "old.gnb", env=quick
    )
    assert killed.wait(60) == -signal.SIGKILL
    group.assert_equals_offline_fit(StreamingGNB.load("old.gnb"))
    group.feed(50)
    group.drain()
    group.assert_exactly_once()


def test_a_worker_that_starts_during_a_reset_waits_and_goes_on_from_the_new_model(new_group, launch):
    group = new_group()
    group.feed(100)
    group.drain()
    group.rows, group.labels = [], []
    frozen = launch(*INTERRUPTED, "SIGSTOP", "begin", 1, "reset", *flags_for(group))
    frozen.logged("INTERRUPTED")
    group.feed(50)
    worker = group.start()
    with Clients(group.settings) as clients:
        eventually(lambda: clients.admin.members(group.settings.group_id) == 2, "the worker to knock")
    assert not worker.assignments
    frozen.send_signal(signal.SIGCONT)
    assert frozen.wait(60) == 0
    group.wait_for_predictions()
    worker.stop()
    assert_goes_on_from_the_reset(group)
