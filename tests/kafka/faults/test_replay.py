"""Each dead letter goes back once."""

import json
import signal
import uuid
from collections import Counter

import pytest

from stream_gnb.formats.records import Reject
from stream_gnb.plan import EventMapping
from stream_gnb.stream import dead_letter_key, encode_dead_letter
from tests.kafka.commands import flags_for, operate
from tests.kafka.faults.interrupted_command import INTERRUPTED
from tests.kafka.group import CLIENTS


@pytest.fixture
def started(new_group):
    def make(**settings):
        group = new_group(**settings)
        group.feed(50)
        group.drain()
        return group

    return make


def input_records(group):
    messages = group.read(group.settings.input_topic)
    return Counter((m.partition(), m.key(), m.value(), tuple(m.headers() or ())) for m in messages)


def add_letter(group, reject, topic=None, partition=0):
    letter = encode_dead_letter(reject, topic or group.settings.input_topic, partition)
    group.producer.produce(group.settings.dead_letter_topic_name, letter, dead_letter_key(reject), 0)
    group.send([])


def test_records_go_back_as_they_were_and_one_that_is_rejected_again_waits_for_the_next_run(started):
    group = started(dead_letter_topic=f"letters-{uuid.uuid4()}")
    before = input_records(group)
    for partition, key, value in [
        (0, b"text", "nö JSON".encode()),
        (1, None, b"\xff\x00"),
        (1, b"empty", b""),
    ]:
        group.producer.produce(group.settings.input_topic, value, key, partition)
    group.send([])
    group.drain()
    bad = input_records(group) - before

    assert f'sent back to "{group.settings.input_topic}": 3.' in operate(group, "replay")
    assert "no new dead letters" in operate(group, "replay")
    assert input_records(group) == before + bad + bad
    group.drain()
    operate(group, "replay")
    assert input_records(group) == before + bad + bad + bad
    group.assert_exactly_once()


def test_a_record_that_now_reads_is_predicted_and_learned_once(new_group):
    group = new_group()
    good, odd = group.draw(100), group.draw(5)
    group.send(good)
    group.send([event | {"weight": "heavy"} for event in odd])
    group.drain(mapping=EventMapping(weight="weight"))
    assert len(group.dead_letters()) == 5
    operate(group, "replay")
    group.drain(mapping=EventMapping(weight="other"))
    group.assert_exactly_once()


def test_headers_go_back_too_and_letters_that_cannot_are_counted(started):
    group = started()
    before = input_records(group)
    add_letter(group, Reject(0, "body", "", b"k", b"body", headers={"__value_schema_id": b"\0\0\0\0\7"}))
    add_letter(group, Reject(0, "size", "", value=b"x" * 1_000_000))
    add_letter(group, Reject(0, "json", "", key=b"k" * 20_000, value=b"{"))
    add_letter(group, Reject(0, "label", ""))
    add_letter(group, Reject(0, "json", "", value=b"{"), partition=7)
    add_letter(group, Reject(0, "json", "", value=b"{"), topic=f"{group.settings.group_id}-deleted")
    group.send([b"somebody else's", json.dumps({"value": "{}"})], group.settings.dead_letter_topic_name)

    said = operate(group, "replay")
    assert input_records(group) - before == {(0, b"k", b"body", (("__value_schema_id", b"\0\0\0\0\7"),)): 1}
    for count in ("too large to keep whole: 2", "holds no record: 1", "is gone: 2", "not a dead letter: 2"):
        assert count in said


def test_a_record_that_was_read_again_when_the_group_started_over_goes_back_only_once(new_group):
    group = new_group()
    group.send([b"not JSON"] * 3)
    group.drain(mapping=EventMapping(label="other"))
    group.drain()
    assert len(group.dead_letters()) == 6
    operate(group, "replay")
    assert input_records(group).total() == 6


@pytest.mark.parametrize("client", CLIENTS)
def test_a_replay_that_is_killed_or_freezes_repeats_nothing(started, launch, client):
    group = started(client=client)
    before = input_records(group)
    for number in range(40):
        group.send([b"bad %d" % number], partition=number % 2)
    group.drain()
    bad = input_records(group) - before

    # Each partition's letters are a transaction. The first dies with all sent, and the second after a commit.
    for method, nth in (("deliver", 2), ("commit", 1)):
        killed = launch(*INTERRUPTED, "SIGKILL", method, nth, "replay", *flags_for(group))
        assert killed.wait(60) == -signal.SIGKILL
    assert 0 < (input_records(group) - before - bad).total() < 40
    frozen = launch(*INTERRUPTED, "SIGSTOP", "deliver", 1, "replay", *flags_for(group))
    frozen.logged("INTERRUPTED")
    operate(group, "replay")
    frozen.send_signal(signal.SIGCONT)
    assert frozen.wait(60) == 1
    assert "The replay broke off" in frozen.log
    assert input_records(group) == before + bad + bad
