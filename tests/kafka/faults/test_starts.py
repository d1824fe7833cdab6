"""Every way to start a group, and every refusal to."""

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import NewPartitions

from stream_gnb import StreamGNBError, StreamingGNB
from stream_gnb.kafka import Refusal, Worker, export_model
from stream_gnb.stream import LateLabels
from tests.kafka.group import CLIENTS, eventually


@pytest.fixture
def trained(new_group):
    """A stopped group that has worked through 100 events in one partition."""
    group = new_group(partitions=1)
    group.feed(100)
    group.drain()
    return group


def model_of(group, count):
    """A model of events that never go to the topic."""
    model = StreamingGNB()
    for event in group.draw(count):
        model.learn_one(event["features"], event["label"])
    group.sent -= count
    return model


def reset_offset(group, offset):
    wanted = ConsumerGroupTopicPartitions(
        group.settings.group_id, [TopicPartition(group.settings.input_topic, 0, offset)]
    )
    group.admin.alter_consumer_group_offsets([wanted])[group.settings.group_id].result()


def add_partitions(group, total):
    topic = group.settings.input_topic
    group.admin.create_partitions([NewPartitions(topic, total)])[topic].result()
    eventually(lambda: group.partitions(topic) == total, "new partitions")
    group.producer = group.new_producer()


@pytest.mark.parametrize("partitions", [1, 8])
def test_a_warm_start_counts_once_when_workers_race_on_first_start(new_group, partitions):
    group = new_group(partitions=partitions)
    warm_start = model_of(group, 200)
    group.feed(800)
    racers = [group.start(warm_start=warm_start, settings={"client": client}) for client in CLIENTS * 2]
    for racer in racers:
        racer.wait_for("Restored")
    group.assert_exactly_once()
    assert all(prediction["prediction"] for prediction in group.predictions())

    for arguments in ({"warm_start": warm_start}, {}):
        group.feed(50)
        group.drain(**arguments)
    group.assert_exactly_once()


def test_a_warm_start_is_kept_by_a_restart_before_any_event(new_group):
    group = new_group()
    group.drain(warm_start=model_of(group, 50))
    group.feed(50)
    group.drain()
    group.assert_exactly_once()


def test_a_warm_start_that_knows_none_of_the_features_is_refused(new_group):
    group = new_group()
    stranger = StreamingGNB()
    stranger.learn_one({"height": 2.0}, "low")
    group.feed(10)
    with pytest.raises(StreamGNBError, match="height"):
        group.drain(warm_start=stranger)
    assert group.predictions() == []


def test_a_missing_input_topic_is_an_error_and_creates_nothing(new_group):
    group = new_group()
    with pytest.raises(Refusal, match='The topic "absent-input" does not exist'):
        group.drain({"input_topic": "absent-input"})
    assert not any(map(group.partitions, ["absent-input", group.settings.state_topic_name]))


@pytest.mark.parametrize("client", CLIENTS)
def test_added_partitions_are_read_from_their_first_record(new_group, client):
    group = new_group(client=client, partitions=1)
    worker = group.start()
    group.feed(100)
    group.wait_for_predictions()
    add_partitions(group, 3)
    group.feed(300)
    group.assert_exactly_once()
    assert worker.assignments[-1] == [0, 1, 2]


def test_added_partitions_stop_a_group_that_joins_labels(new_group):
    group, late = new_group(partitions=1), LateLabels(wait_seconds=60)
    worker = group.start(late_labels=late)
    group.feed(100)
    group.wait_for_predictions()
    add_partitions(group, 2)
    assert worker.wait_for_exit() == 3
    assert "went from 1 to 2 partitions" in worker.log
    group.feed(100)
    group.drain({"resume_from": "state"}, late_labels=late)
    group.drain(late_labels=late)
    group.assert_exactly_once()


def test_expired_group_offsets_go_on_from_the_snapshot(trained):
    name = trained.settings.group_id
    trained.admin.delete_consumer_groups([name])[name].result()
    trained.feed(100)
    trained.drain()
    trained.assert_exactly_once()


def test_reset_offsets_are_refused_until_the_state_is_chosen(trained):
    reset_offset(trained, 40)
    with pytest.raises(Refusal, match=r"state is at offset 100, .* reset to 40\. Pass `resume_from=state`"):
        trained.drain()
    trained.drain({"resume_from": "state"})
    trained.feed(100)
    trained.drain()
    trained.assert_exactly_once()


def test_reset_offsets_can_be_followed_on_purpose(trained):
    trained.feed(100)
    reset_offset(trained, 170)
    assert trained.drain({"resume_from": "group"}).learned == 30
    assert sum(export_model(trained.settings).class_counts.values()) == 130


def test_retention_that_passed_the_snapshot_is_refused(trained):
    trained.feed(100)
    trained.delete_records(trained.settings.input_topic, before=150)
    with pytest.raises(
        Refusal, match=r"offset 100, but retention has deleted all before 150. Pass `resume_from"
    ):
        trained.drain()
    assert trained.drain({"resume_from": "state"}).learned == 50


def test_a_recreated_input_is_refused_even_when_it_is_longer(trained):
    trained.delete_topic(trained.settings.input_topic)
    trained.create_topic(trained.settings.input_topic, 1)
    trained.producer = trained.new_producer()
    trained.feed(150)
    with pytest.raises(Refusal, match=r"recreated or renamed. Pass `resume_from=state`"):
        trained.drain()
    trained.drain({"resume_from": "state"})
    trained.assert_exactly_once()


def test_changed_model_settings_are_refused(trained):
    with pytest.raises(Refusal, match=r"learned with smoothing=1\.0, not 0\.0"):
        trained.drain(model=StreamingGNB(smoothing=0))


def test_a_warm_start_for_a_group_that_has_learned_is_refused(trained):
    with pytest.raises(Refusal, match="Leave `warm_start` out"):
        trained.drain(warm_start=export_model(trained.settings))


def test_a_second_group_on_the_state_topic_is_refused(trained):
    intruder = {
        "group_id": f"{trained.settings.group_id}-2",
        "state_topic": trained.settings.state_topic_name,
    }
    with pytest.raises(Refusal, match=f'belongs to the group "{trained.settings.group_id}"'):
        trained.drain(intruder)
    trained.assert_exactly_once()


def test_missing_state_is_refused(trained):
    trained.delete_topic(trained.settings.state_topic_name)
    with pytest.raises(Refusal, match="no model in"):
        export_model(trained.settings)
    with pytest.raises(Refusal, match="group is at offset 100, but its state is missing"):
        trained.drain()
    trained.feed(30)
    assert trained.drain({"resume_from": "group"}).learned == 30


@pytest.mark.parametrize(
    ("partition", "key", "value", "fault"),
    [(1, "snapshot/0", b"garbage", "was not written by stream-gnb"), (0, "manifest", None, "is missing")],
)
def test_corrupt_state_is_refused(trained, partition, key, value, fault):
    trained.producer.produce(trained.settings.state_topic_name, value, key, partition)
    trained.producer.flush()
    for attempt in (trained.drain, lambda: export_model(trained.settings)):
        with pytest.raises(Refusal, match=f'corrupt: its entry "{key}" {fault}'):
            attempt()


@pytest.mark.parametrize("client", CLIENTS)
def test_a_state_topic_that_retention_would_delete_is_refused(new_group, client):
    group = new_group(client=client)
    group.create_topic(group.settings.state_topic_name, 1)
    with pytest.raises(Refusal, match=r"cleanup.policy=delete"):
        group.drain()


def test_a_state_topic_with_other_records_is_refused(new_group):
    group = new_group()
    group.create_topic(group.settings.state_topic_name, 1, {"cleanup.policy": "compact"})
    group.send([{"id": "customer-7"}], group.settings.state_topic_name)
    with pytest.raises(Refusal, match="holds records that are not our state"):
        group.drain()


def test_topics_made_beforehand_may_have_any_number_of_partitions(new_group):
    group = new_group(partitions=3)
    group.create_topic(group.settings.state_topic_name, 1, {"cleanup.policy": "compact"})
    group.create_topic(group.settings.output_topic, 2)
    for _ in range(2):
        group.feed(100)
        group.drain()
    group.assert_exactly_once()


def test_models_that_no_group_could_use_are_refused_before_connecting(kafka_settings):
    in_rows = StreamingGNB(half_life=10)
    in_rows.learn_one({"a": 1}, "low")
    with pytest.raises(StreamGNBError, match="rows"):
        Worker(kafka_settings, warm_start=in_rows)
    with pytest.raises(StreamGNBError, match="Pass it as warm_start"):
        Worker(kafka_settings, model=in_rows)
    with pytest.raises(StreamGNBError, match=r"trained with smoothing=0\.0, not 1\.0"):
        Worker(kafka_settings, model=StreamingGNB(), warm_start=StreamingGNB(smoothing=0))
