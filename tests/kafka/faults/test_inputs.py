"""Input as it really comes: aborted, compressed, bad, huge, and with an id where none belongs."""

import json

import pytest

from stream_gnb import StreamingGNB
from stream_gnb.kafka import export_model
from stream_gnb.kafka.state.encoding import PIECE_BYTES
from stream_gnb.model.limits import MOST_CLASSES, MOST_FEATURES
from stream_gnb.plan import EventMapping
from stream_gnb.stream import WrongMapping
from tests.kafka.group import CLIENTS, eventually

on_both_clients = pytest.mark.parametrize("client", CLIENTS)


@on_both_clients
def test_aborted_input_is_skipped_and_a_trailing_marker_is_not_lost_data(new_group, client):
    group = new_group(client=client, partitions=1)
    topic = group.settings.input_topic
    upstream = group.new_producer(**{"transactional.id": f"{topic}-upstream"})
    upstream.init_transactions()
    for _ in range(3):
        upstream.begin_transaction()
        group.send(group.draw(50), producer=upstream)
        upstream.commit_transaction()
        upstream.begin_transaction()
        group.send([{"id": "aborted", "features": {"a": 1}, "label": "low"}] * 10, producer=upstream)
        upstream.abort_transaction()
    eventually(lambda: group.ends(topic) == [3 * 62], "the last marker")
    group.drain()
    group.delete_records(topic, before=3 * 62)
    group.feed(10)
    group.drain()
    group.assert_exactly_once()


@on_both_clients
def test_every_codec(new_group, client):
    group = new_group(client=client)
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        # The topic insists on the codec, in case the client skips it for a small batch.
        group.set_config(group.settings.input_topic, "compression.type", codec)
        group.send(
            group.draw(200), producer=group.new_producer(**{"compression.type": codec, "linger.ms": 100})
        )
    group.drain()
    group.assert_exactly_once()


@on_both_clients
def test_a_bad_record_is_a_dead_letter_with_its_bytes_source_and_reason(new_group, client):
    group = new_group(client=client, partitions=1)
    group.feed(10)
    group.drain()
    group.send([b"not json", b'{"features": {"a": "twelve"}, "label": "low"}', b'{"id": 3, "label": "low"}'])
    group.producer.produce(group.settings.input_topic, None, b"deleted")
    group.feed(10)
    counts = group.drain()
    letters = group.dead_letters()
    assert [letter["source"] for letter in letters] == [
        {"topic": group.settings.input_topic, "partition": 0, "offset": offset} for offset in (10, 11, 12)
    ]
    assert "not json" in letters[0].values()
    assert "not a number" in letters[1]["reason"]
    assert "`label_wait_seconds`" in letters[2]["reason"]
    assert (counts.tombstones, counts.learned) == (1, 10)
    group.assert_exactly_once()


def test_after_a_first_accepted_record_rejects_never_stop_the_stream(new_group):
    group = new_group(partitions=1, max_poll_records=200)
    group.feed(10)
    group.drain()
    group.send([b"bad"] * 2500)
    group.drain()
    assert [letter["source"]["offset"] for letter in group.dead_letters()] == list(range(10, 2510))
    group.assert_exactly_once()


@on_both_clients
def test_records_near_a_mebibyte(new_group, client):
    group = new_group(client=client, partitions=1)
    size = 2**20 - 400
    good, long_id, long_key = group.draw(3)
    group.send([json.dumps(good).encode().ljust(size), b"\xff" * size, b'"' * size])
    group.send([json.dumps(long_id | {"id": "x" * size}).encode()])
    group.producer.produce(group.settings.input_topic, json.dumps(long_key), b"k" * size)
    group.send([{"id": "last", "features": {"a": 1}}])
    group.drain({"outage_timeout_seconds": 1})
    predictions = group.predictions()
    assert [predictions[0]["id"], predictions[-1]["id"]] == [0, "last"]
    assert sorted(out["source"]["offset"] for out in predictions + group.dead_letters()) == list(range(6))


def test_a_wrong_mapping_stops_the_group_and_mending_it_processes_those_records(new_group):
    group = new_group(max_poll_records=200)
    group.send({"id": event["id"], "after": event} for event in group.draw(3000))
    wrong = EventMapping(features="before")
    for _ in range(2):
        with pytest.raises(WrongMapping):
            group.drain(mapping=wrong)
    letters = [tuple(letter["source"].values()) for letter in group.dead_letters()]
    assert len(letters) == len(set(letters)) < 1000

    mended = EventMapping(features="after.features", label="after.label")
    workers = [group.start(mapping=mended), group.start(mapping=mended)]
    group.wait_until_shared(*workers)
    group.assert_exactly_once()


def test_a_group_that_accepted_nothing_may_change_its_model_settings(new_group):
    group = new_group(partitions=1)
    group.send({"id": n, "features": {"shop": "north"}, "label": "ok"} for n in range(50))
    assert group.drain(model=StreamingGNB(priors={"yes": 0.5, "no": 0.5})).accepted == 0
    assert group.drain(model=StreamingGNB()).learned == 50
    assert export_model(group.settings).category_counts("ok", "shop") == {"north": 50}


@on_both_clients
def test_state_larger_than_a_message_is_stored_in_pieces(new_group, client):
    group = new_group(client=client)
    rows = group.rng.normal(size=(160, 1500)).round(3)
    events = [
        {"id": n, "features": {f"f{i}": value for i, value in enumerate(row)}, "label": n // 2 % 40}
        for n, row in enumerate(rows.tolist())
    ]
    offline = StreamingGNB()
    for event in events:
        offline.learn_one(event["features"], event["label"])
    assert len(offline.to_bytes()) > 2**20 > PIECE_BYTES
    for half in (events[:80], events[80:]):
        group.send(half, partition=0)
        group.drain(warm_start=offline)
    exported, expected = export_model(group.settings), offline.merge(offline)
    assert exported.class_counts == expected.class_counts
    assert exported.variance(39, "f1499") == pytest.approx(expected.variance(39, "f1499"), rel=1e-9)
    assert any(message.key() == b"snapshot/0#2" for message in group.read(group.settings.state_topic_name))


@pytest.mark.parametrize("flooded", ["key", "label"])
def test_a_unique_id_in_every_key_or_label_meets_a_limit_under_a_memory_cap(new_group, flooded):
    group = new_group(partitions=1)
    group.feed(20_000)  # Polls grow to their full size before the flood begins.
    count = MOST_FEATURES + 5000 if flooded == "key" else 5 * MOST_CLASSES
    group.send(
        {"id": n, "features": {f"user-{n}": 1.0}, "label": "low"}
        if flooded == "key"
        else {"id": n, "features": {"a": 1.0}, "label": f"user-{n}"}
        for n in range(group.sent, group.sent + count)
    )
    group.send([{"id": "last", "features": {"a": 100.0}, "label": "low"}])
    for _ in range(2):
        worker = group.start(memory_cap=2**30, settings={"idle_timeout_seconds": 0})
        assert worker.wait_for_exit() == 0, worker.log

    model, letters = export_model(group.settings), group.dead_letters()
    assert len(model.features if flooded == "key" else model.classes) in (MOST_FEATURES, MOST_CLASSES)
    # A feature past the limit is left out of its row. A row cannot do without its label.
    assert {letter["kind"] for letter in letters} == ({"limit"} if flooded == "label" else set())
    assert (
        group.count_predictions(group.ends(group.settings.output_topic)) + len(letters)
        == group.sent + count + 1
    )
    assert group.seen["last"] == 1
