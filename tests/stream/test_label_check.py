import zlib

import numpy as np
import pytest
from kafka.partitioner import murmur2

from stream_gnb import StreamingGNB
from stream_gnb.stream import LabelJoin, LateLabels, Processor, WrongMapping
from tests.stream.feed import Stored, event, feed, label


def run(documents, times=None, place=(0, 1), **settings):
    model, join = (
        StreamingGNB(),
        LabelJoin(LateLabels(**{"wait_seconds": 200, "default": "ok"} | settings), *place),
    )
    return model, lambda: feed(Processor(model), documents, 50, times, join, journal=Stored())


def java(id):
    return murmur2(str(id).encode()) & 0x7FFFFFFF


def librdkafka(id):
    return zlib.crc32(str(id).encode())


def partition_0(hash_of_events, hash_of_labels, partitions):
    pairs = [[(hash_of_events, event(n)), (hash_of_labels, label(n - 5, "fraud"))] for n in range(2000)]
    return [d for pair in pairs for hash, d in pair if hash(d["id"]) % partitions == 0]


@pytest.mark.parametrize("partitions", [2, 3, 8])
@pytest.mark.parametrize("hashes", [(java, librdkafka), (librdkafka, java)])
def test_another_key_hash_stops_the_stream_though_some_labels_match_by_chance(hashes, partitions):
    model, go = run(partition_0(*hashes, partitions), place=(0, partitions))
    with pytest.raises(WrongMapping, match="on another partition"):
        go()
    assert model.classes == ["fraud"]


@pytest.mark.parametrize("hash", [java, librdkafka, lambda id: id // 7], ids=["java", "librdkafka", "own"])
def test_any_way_of_keying_is_fine_if_events_and_labels_share_it(hash):
    documents = [d for d in partition_0(hash, hash, 2) if "features" in d or d["id"] % 2]
    assert run(documents, place=(0, 2))[1]().counts.defaulted > 300


def test_labels_under_another_name_on_the_input_topic_stop_the_stream():
    documents = [d for n in range(300) for d in (event(n), {"id": n - 5, "features": {"u": np.nan}})]
    model, go = run(documents)
    with pytest.raises(WrongMapping, match="neither a label nor any numbers"):
        go()
    assert model.classes == []


def test_a_backlog_that_fills_the_cap_before_its_first_label_stops():
    model, go = run([event(n) for n in range(1000)], max_waiting=500)
    with pytest.raises(WrongMapping, match="raise `max_waiting`"):
        go()
    assert model.classes == []


def test_without_a_default_class_missed_labels_are_only_orphans():
    fed = run([d for n in range(300) for d in (event(n), label(f"x{n}"))], default=None)[1]()
    assert fed.counts.orphans == fed.counts.expired - 1 == 199


def test_rare_labels_do_not_keep_the_default_class_from_being_learned():
    assert run([*(event(n) for n in range(1000)), label(990, "fraud")])[1]().counts.defaulted == 800
