"""How a group comes by its plan, with no broker. `test_plans.py` has the same on a real one."""

import logging

import pytest

from stream_gnb.kafka import Refusal
from stream_gnb.plan import EventMapping, Role
from stream_gnb.stream import LateLabels, WrongMapping
from tests.kafka.driver import Driver
from tests.kafka.group import payments

FRAUD = EventMapping(label="outcome.fraud")


def test_an_empty_topic_waits_and_its_first_events_may_come_to_another_workers_partition(caplog):
    caplog.set_level(logging.INFO)
    driver = Driver(partitions=3)
    workers = driver.start(0, mapping=FRAUD), driver.start(1, 2, mapping=FRAUD)
    driver.run(*workers)
    assert driver.state().manifest.awaits_plan
    assert 'Waiting for the first events in "events"' in caplog.text

    driver.send(payments(200), partition=2)
    driver.run(*workers, seconds=2)
    assert [prediction["id"] for prediction in driver.predictions()] == [f"p{n}" for n in range(200)]
    assert driver.state().model().features == ["amount", "card.country", "card.age_days"]
    assert 'Plan: categories: "card.country"' in caplog.text


def test_a_trickle_of_first_events_is_not_waited_on_for_long():
    driver = Driver()
    session = driver.start(mapping=FRAUD)
    for payment in payments(30):
        driver.send([payment])
        driver.run(session, seconds=0.1)
    assert len(driver.predictions()) == 30


def test_records_that_no_plan_could_read_are_rejected_once_and_decide_nothing():
    driver = Driver()
    driver.send([b"not json", None])
    session = driver.start(mapping=FRAUD)
    driver.run(session)
    assert (len(driver.dead_letters()), driver.state().manifest.awaits_plan) == (1, True)
    driver.send(payments(50))
    driver.run(session, seconds=2)
    assert (len(driver.dead_letters()), len(driver.predictions())) == (1, 50)
    assert driver.state().manifest.plan.categorical == ("card.country",)


@pytest.mark.parametrize(
    ("records", "reason"),
    [
        ([b"not json"] * 1000, "offset 0, not json"),
        ([{"note": f"note {n}"} for n in range(1000)], "`(features|categorical)`"),
    ],
)
def test_a_topic_of_records_that_give_no_plan_stops_the_group(records, reason):
    driver = Driver()
    driver.send(records)
    with pytest.raises(WrongMapping, match=reason):
        driver.start()


@pytest.mark.parametrize("model", [{}, {"categorical": ["card.age_days"]}])
def test_labels_that_come_before_any_event_wait_for_the_plan(model):
    driver, events = Driver(), payments(2500)
    driver.send([{"id": event["id"], "outcome": event.pop("outcome")} for event in events])
    session = driver.start(model=model, mapping=FRAUD, late_labels=LateLabels(wait_seconds=60))
    driver.run(session)
    assert driver.state().manifest.awaits_plan
    driver.send(events)
    driver.run(session, seconds=3)
    model = driver.state().model()
    assert ("card.country" in model.categorical, sum(model.class_counts.values())) == (True, 2500)


def test_settings_override_the_guess_and_need_not_be_repeated():
    driver, events = Driver(), payments(200)
    driver.send(events[:100])
    mapping = EventMapping(label="outcome.fraud", ignore=["amount"], numeric=["created_at"])
    driver.run(driver.start(mapping=mapping))
    driver.send(events[100:])
    driver.run(driver.start())
    model = driver.state().model()
    assert model.features == ["created_at", "card.country", "card.age_days"]
    assert sum(model.class_counts.values()) == 200


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"ignore": ["amount"]}, "amount"),
        ({"numeric": ["card.country"]}, "card.country"),
        ({"missing": ["-1"]}, "`missing`"),
    ],
)
def test_a_restart_may_not_change_what_the_model_sees(change, named):
    driver = Driver()
    driver.send(payments(100))
    driver.run(driver.start(mapping=FRAUD))
    with pytest.raises(Refusal, match=f"plan is settled.*{named}.*stream-gnb reset"):
        driver.start(mapping=EventMapping(**change))


def test_a_restart_may_say_where_late_labels_hold_their_ids():
    driver, late = Driver(), LateLabels(wait_seconds=60)
    events = payments(100)
    outcome = events[-1].pop("outcome")
    driver.send(events)
    driver.run(driver.start(mapping=FRAUD, late_labels=late))
    driver.run(driver.start(mapping=EventMapping(label_id="payment"), late_labels=late))
    assert driver.state().manifest.plan.having(Role.LABEL_ID) == ["payment"]
    driver.send([{"id": "chargeback-1", "payment": "p99", "outcome": outcome}])
    driver.run(driver.start(late_labels=late))
    assert sum(driver.state().model().class_counts.values()) == 100


@pytest.mark.parametrize(
    ("categorical", "mapping"),
    [
        (["card"], {"ignore": ["amount", "not_yet"], "missing": ["-1"]}),
        (["payload.after.card.age_days"], {"features": "payload.after", "id": "payload.source.lsn"}),
        (["not_yet"], {"include": ["amount", "card"], "numeric": ["created_at"]}),
    ],
)
def test_the_first_starts_settings_may_be_repeated_or_left_out_however_they_spell_a_name(
    categorical, mapping
):
    driver = Driver()
    given = {"model": {"categorical": categorical}, "mapping": EventMapping(label="outcome.fraud", **mapping)}
    for first, arguments in [(0, given), (100, given), (200, {})]:
        rows = enumerate(payments(100, first), first)
        changes = ({"op": "c", "before": None, "after": row, "source": {"lsn": n}} for n, row in rows)
        driver.send({"schema": None, "payload": change} for change in changes)
        driver.run(driver.start(**arguments))
    ids = [prediction["id"] for prediction in driver.predictions()]
    assert ids == [n if "id" in mapping else f"p{n}" for n in range(300)]
    assert sum(driver.state().model().class_counts.values()) == 300
