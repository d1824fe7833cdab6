"""Workers that die, freeze, stall, come and go. Most of it is waiting, so cases run side by side."""

import re
import signal
import time

import pytest

from stream_gnb.kafka import Refusal, export_model
from tests.kafka.faulty_worker import BATCH_STEPS, Fault
from tests.kafka.group import CLIENTS, eventually

on_both_clients = pytest.mark.parametrize("client", CLIENTS)


@on_both_clients
def test_kill_after_each_step_of_a_batch_and_during_restore(new_group, client):
    faults = [*(Fault(step, "kill") for step in BATCH_STEPS), Fault("restore", "kill", nth=1)]
    groups = [new_group(client=client, max_poll_records=100) for _ in faults]
    for group, fault in zip(groups, faults, strict=True):
        if fault.step == "restore":
            group.feed(300)
            group.drain()
        group.feed(1000)
        group.start(fault)
    for group, fault in zip(groups, faults, strict=True):
        victim = group.workers[0].wait_for(f"FAULT kill after {fault.step}")
        assert victim.wait_for_exit() == -signal.SIGKILL
        group.start()
    for group in groups:
        group.assert_exactly_once()


@on_both_clients
def test_kills_at_random_moments_under_load(new_group, client):
    group = new_group(client=client, partitions=4)
    workers = [group.start(), group.start()]
    group.wait_until_shared(*workers)
    with group.feeding():
        for victim in workers:
            group.wait_for_predictions(group.sent + 50)
            time.sleep(group.rng.uniform(0, 0.2))
            victim.kill()
            assert victim.process.exitcode == -signal.SIGKILL
            group.start()
    group.assert_exactly_once()


@on_both_clients
def test_a_frozen_worker_cannot_commit_after_the_takeover(new_group, client):
    steps = ("poll", "outputs", "state", "offsets")
    groups = [new_group(client=client, partitions=1, max_poll_records=100) for _ in steps]
    for group, step in zip(groups, steps, strict=True):
        group.feed(600)
        group.start(Fault(step, "freeze"))
    for group in groups:
        group.workers[0].wait_for("FAULT freeze")
        group.start()
    for group in groups:
        group.wait_for_predictions()
        group.workers[0].thaw()
    for group in groups:
        group.workers[0].wait_for("Dropping uncommitted work")
        group.feed(200)
    for group in groups:
        group.assert_exactly_once()


def test_a_worker_that_froze_during_its_restore_does_not_take_its_successors_state_for_a_conflict(new_group):
    group = new_group(partitions=1)
    group.feed(100)
    group.drain()
    frozen = group.start(Fault("extents", "freeze_and_hear_nothing", nth=1)).wait_for("FAULT freeze")
    group.feed(100)
    group.drain()
    frozen.thaw()
    frozen.wait_for("Looking again")
    group.feed(100)
    group.assert_exactly_once()


def test_a_worker_that_stalls_past_the_poll_interval_is_fenced_though_it_sent_heartbeats(new_group):
    group = new_group(partitions=1, max_poll_records=100, max_poll_interval_ms=6000)
    group.feed(600)
    stalled = group.start(Fault("poll", "stall", seconds=12)).wait_for("FAULT stall")
    group.start()
    stalled.wait_for("Consumer poll timeout has expired")
    eventually(lambda: len(stalled.assignments) > 1, "the stalled worker to join again")
    group.feed(200)
    group.assert_exactly_once()
    assert "group metadata mismatch" in stalled.log


@on_both_clients
def test_a_restore_may_take_longer_than_the_poll_interval(new_group, client):
    group = new_group(client=client, partitions=4, max_poll_interval_ms=6000)
    group.feed(100)
    worker = group.start(Fault("start", "restore_slowly", nth=1, seconds=2))
    group.assert_exactly_once()
    assert float(re.search(r"Restored .* in (\S+) s", worker.log)[1]) > 6


def test_restore_waits_for_an_open_transaction_below_the_last_snapshot(new_group):
    group = new_group(partitions=1)
    first = group.start()
    group.feed(300)
    group.wait_for_predictions()
    zombie = group.new_producer(**{"transactional.id": f"{group.settings.group_id}-zombie"})
    zombie.init_transactions()
    zombie.begin_transaction()
    zombie.produce(group.settings.state_topic_name, b"never committed", b"snapshot/0", partition=1)
    zombie.flush()
    group.feed(300)
    group.wait_for_predictions()
    first.stop()

    second = group.start().wait_for("which an open transaction may hold back")
    assert not second.assignments
    zombie.abort_transaction()
    group.feed(300)
    group.assert_exactly_once()


@on_both_clients
def test_one_then_four_then_two_workers_under_load(new_group, client):
    group = new_group(client=client, partitions=4)
    with group.feeding():
        first = group.start()
        group.wait_for_predictions(100)
        others = [group.start() for _ in range(3)]
        group.wait_until_shared(first, *others)
        group.wait_for_predictions(group.sent + 100)
        for worker in others[1:]:
            worker.stop()
        group.wait_until_shared(first, others[0])
        group.wait_for_predictions(group.sent + 100)
    assert {len(owned) for owned in first.assignments} >= {4, 1, 2}
    group.assert_exactly_once()


@on_both_clients
def test_a_partition_that_leaves_and_comes_back_is_restored_again(new_group, client):
    group = new_group(client=client)
    with group.feeding():
        home = group.start()
        group.wait_for_predictions(100)
        visitor = group.start()
        group.wait_until_shared(home, visitor)
        group.wait_for_predictions(group.sent + 100)
        visitor.stop()
        group.wait_until_shared(home)
    assert [len(owned) for owned in home.assignments] == [2, 1, 2]
    group.assert_exactly_once()


def test_a_slow_join_is_not_thrown_away(new_group, start_broker):
    broker = start_broker(properties={"group.initial.rebalance.delay.ms": 3000})
    groups = [new_group(broker.bootstrap_servers, client=client) for client in (*CLIENTS, "kafka-python")]
    started = time.monotonic()
    for group in groups:
        group.feed(500)
        group.start(Fault("start", "work_between_polls", nth=1, seconds=2))
    for group in groups:
        group.workers[0].wait_for("FAULT work_between_polls").wait_for("Restored")
        assert time.monotonic() - started > 3
    # Even between bare polls there is a small gap for a join to end in, so one of the two will do.
    assert 1 in [group.workers[0].log.count("Successfully joined") for group in groups]
    for group in groups:
        group.assert_exactly_once()


@on_both_clients
def test_sigterm_in_the_middle_of_a_batch_finishes_it_and_exits_0(new_group, client):
    group = new_group(client=client, partitions=1, max_poll_records=100)
    group.feed(1000)
    worker = group.start(Fault("outputs", "terminate")).wait_for("FAULT terminate")
    assert worker.wait_for_exit() == 0
    written = group.read(group.settings.output_topic, "read_uncommitted")
    assert 0 < len(group.predictions()) == len(written) < 1000
    group.drain()
    group.assert_exactly_once()


def test_a_commit_whose_answer_is_lost_is_neither_repeated_nor_waited_for_forever(new_group):
    group = new_group(max_poll_records=100)
    group.feed(600)
    worker = group.start(Fault("offsets", "lose_the_commits_answer"))
    worker.wait_for("commit_transaction got no answer")
    eventually(lambda: len(worker.assignments) == 2, "a second restore")
    group.assert_exactly_once()


def test_a_commit_that_lands_early_can_repeat_predictions_but_never_loses_one_or_learns_twice(new_group):
    before_state, after_state = groups = [new_group(partitions=1, max_poll_records=100) for _ in range(2)]
    for group, step in zip(groups, ("outputs", "state"), strict=True):
        group.feed(500)
        group.start(Fault(step, "commit_early")).wait_for("FAULT commit_early").wait_for_exit()

    before_state.drain()
    sources = [prediction["source"]["offset"] for prediction in before_state.predictions()]
    assert len(sources) > 500
    assert set(sources) == set(range(500))
    before_state.assert_equals_offline_fit(export_model(before_state.settings))

    with pytest.raises(Refusal, match="`resume_from=state`"):
        after_state.drain()
    after_state.drain({"resume_from": "state"})
    after_state.assert_exactly_once()


@on_both_clients
def test_retention_that_overtakes_a_running_worker_stops_it(new_group, client):
    group = new_group(client=client, partitions=1, session_timeout_ms=30_000)
    group.feed(100)
    worker = group.start(Fault("commit", "freeze", nth=1)).wait_for("FAULT freeze")
    for _ in range(2):  # The first answers a fetch that was already waiting.
        group.feed(100)
        time.sleep(0.5)
    group.delete_records(group.settings.input_topic, before=250)
    worker.thaw()
    assert worker.wait_for_exit() == 3
    assert "retention has deleted all before 250" in worker.log
