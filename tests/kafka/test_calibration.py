"""A group's calibrated weights are only averaged, so they are judged by the predictions that they give."""

import numpy as np
import pytest

from stream_gnb import StreamingGNB
from stream_gnb.kafka import export_model
from tests.kafka.group import CLASSES, FEATURES, eventually


def alike(group, count):
    """Events whose features nearly repeat one another, so that plain Naive Bayes is far too sure."""
    events = group.draw(count)
    for event, row in zip(events, group.rows[-count:], strict=True):
        row[1:] = (row[0] + group.rng.normal(scale=0.3, size=len(row) - 1)).round(4).tolist()
        event["features"] = dict(zip(FEATURES, row, strict=True))
    return events


def log_loss(probabilities, events):
    return -np.mean([np.log(found[e["label"]]) for found, e in zip(probabilities, events, strict=True)])


def loss_of(model, events):
    return log_loss([model.predict_proba_one(event["features"]) for event in events], events)


def fit(events, **settings):
    model = StreamingGNB(**settings)
    for event in events:
        model.learn_one(event["features"], event["label"])
    return model


def test_the_weights_survive_a_restore_a_rebalance_an_export_and_a_warm_start(new_group):
    group, heir = new_group(client="confluent"), new_group(client="confluent", seed=1)
    taught, held_out = alike(group, 4000), alike(heir, 1000)
    group.send(taught)
    group.drain()
    exported = export_model(group.settings)
    expected = loss_of(fit(taught), held_out)
    assert loss_of(fit(taught, calibrated=False), held_out) > 1.2 * expected

    first = group.start().wait_for("Restored")
    restored = first.model()
    second = group.start()
    group.wait_until_shared(first, second)
    for model in (exported, restored, first.model(), second.model()):
        assert model.steps > 0
        assert loss_of(model, held_out) == pytest.approx(loss_of(exported, held_out), rel=1e-9)
    assert loss_of(exported, held_out) < 1.05 * expected

    heir.send({"id": event["id"], "features": event["features"]} for event in held_out)
    heir.drain(warm_start=exported)
    published = [p["probabilities"] for p in sorted(heir.predictions(), key=lambda p: p["id"])]
    assert log_loss(published, held_out) == pytest.approx(loss_of(exported, held_out), rel=1e-9)


@pytest.mark.parametrize(("one_class_each", "calibrated"), [(False, True), (True, False), (True, True)])
def test_two_workers_on_four_partitions_are_nearly_as_good_as_one_model(
    new_group, one_class_each, calibrated
):
    group = new_group(client="confluent", partitions=4)
    workers = [group.start(model={"calibrated": calibrated}) for _ in range(2)]
    group.wait_until_shared(*workers)

    def send(events):
        for event in events:
            place = {"partition": (0, 2, 3)[CLASSES.index(event["label"])]} if one_class_each else {}
            group.send([event], flush=False, **place)
        group.send([])
        group.wait_for_predictions()
        return events

    taught = [event for _ in range(25) for event in send(alike(group, 2000))]
    exported = export_model(group.settings)
    eventually(lambda: all(w.model().class_counts == exported.class_counts for w in workers), "sharing")
    later = [event for _ in range(15) for event in send(alike(group, 200))]
    group.assert_exactly_once()

    alone = loss_of(fit(taught, calibrated=calibrated), later)
    published = sorted(group.predictions(), key=lambda p: p["id"])[len(taught) :]
    live, saved = log_loss([p["probabilities"] for p in published], later), loss_of(exported, later)
    print(f"log loss: {alone:.4f} alone, {live:.4f} in the group, {saved:.4f} exported")
    # With one class on each partition no trust can be learned, so the model keeps its first.
    assert max(live, saved) < (1.15 if one_class_each and calibrated else 1.05) * alone
