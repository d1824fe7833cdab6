import struct
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_gnb.kafka import Refusal
from stream_gnb.kafka.clients.port import Partition, Topic
from stream_gnb.kafka.state import Cursor, Progress, Snapshot, encoding
from stream_gnb.kafka.state.encoding import WholeEntries
from stream_gnb.stream import LateLabels
from tests.kafka.driver import Driver

FIXTURES = Path(__file__).parent / "format-1"
SNAPSHOT = (FIXTURES / "snapshot").read_bytes()
seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def read(data):
    snapshot = encoding.decode("snapshot/0", data, Snapshot)
    return snapshot, encoding.decode_model("snapshot/0", snapshot.shard)


def with_header(body):
    return struct.pack(">4sHQI", b"GNBK", 1, len(body), zlib.crc32(body)) + body


def test_a_snapshot_of_format_1_opens():
    """These files are what a group once wrote. Never write them again."""
    snapshot, shard = read(SNAPSHOT)
    progress = snapshot.progress
    assert (progress.events.first, progress.events.next, progress.counts.accepted) == (0, 6, 6)
    assert shard.class_counts == {"fraud": 2, "ok": 3}
    assert (shard.mean("ok", "amount"), shard.variance("ok", "amount")) == (45, 139)
    assert shard.category_counts("ok", "shop") == {"north": 2, "south": 1, "east": 0}


def test_a_group_of_format_1_goes_on_with_its_waiting_row():
    driver = Driver(group_id="fixture")
    progress = read(SNAPSHOT)[0].progress
    driver.topics["events"] = Topic(progress.events.topic_id, 1)
    driver.topics["fixture-state"] = Topic("state", 2)
    driver.clock.now = progress.join.clock
    for partition, key, name in [
        (0, "manifest", "manifest"),
        (1, "journal/0/0", "journal"),
        (1, "snapshot/0", "snapshot"),
    ]:
        driver.append(Partition("fixture-state", partition), key.encode(), (FIXTURES / name).read_bytes())
    driver.send([b"read already"] * 6 + [{"id": "p6", "label": "fraud"}])
    driver.run(driver.start(late_labels=LateLabels(wait_seconds=3600)))
    model = driver.state().model()
    assert (model.calibrated, model.mean("fraud", "amount")) == (False, 500)
    assert model.category_counts("fraud", "shop")["east"] == 2


@seeded
@given(st.binary(max_size=200), st.integers(0, len(SNAPSHOT)), st.integers(0, 40), st.booleans())
def test_any_bytes_give_a_snapshot_or_our_own_error(noise, start, length, mend_header):
    damaged = SNAPSHOT[:start] + noise + SNAPSHOT[start + length :]
    for data in (noise, damaged):
        with suppress(Refusal):
            _, shard = read(with_header(data[18:]) if mend_header else data)
            assert shard.class_counts == {"fraud": 2, "ok": 3}


@seeded
@given(st.lists(st.tuples(st.sampled_from(["a", "a#1", "a#2", "a#07"]), st.none() | st.binary(max_size=30))))
def test_any_records_give_an_entry_or_our_own_error(records):
    entries = WholeEntries()
    for key, value in records:
        entries.add(key, value)
    assert set(entries) <= {"a"}
    for data in entries.values():
        with pytest.raises(Refusal):
            read(data)


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (b"{}", "was not written by stream-gnb"),
        (SNAPSHOT[:-1], "fails its checksum"),
        (SNAPSHOT[:5] + b"\x03" + SNAPSHOT[6:], "format 3, from a newer release"),
        (with_header(msgspec.msgpack.encode({"sequence": -1})), "has the wrong shape"),
        (
            encoding.encode(
                Snapshot(progress=Progress(sequence=1, events=Cursor("t", 0, 1)), resets=0, shard=b"x")
            ),
            "a model that cannot be read",
        ),
    ],
    ids=["foreign", "truncated", "newer", "misshapen", "bad model"],
)
def test_an_unreadable_snapshot_says_why(data, fault):
    with pytest.raises(Refusal, match=fault):
        read(data)


@pytest.mark.parametrize("size", [10, encoding.PIECE_BYTES - 23, 3 * encoding.PIECE_BYTES])
def test_an_entry_is_replaced_only_once_all_of_its_pieces_have_come(size):
    old, new = encoding.encode(b"o" * 4 * encoding.PIECE_BYTES), encoding.encode(b"n" * size)
    entries = WholeEntries()
    for key, value in encoding.pieces("a", old).items():
        entries.add(key.decode(), value)
    for key, value in encoding.pieces("a", new).items():
        assert entries["a"] == old
        entries.add(key.decode(), value)
    assert entries["a"] == new


def test_pieces_whose_first_was_compacted_away_are_ignored():
    entries = WholeEntries()
    for key, value in list(encoding.pieces("a", encoding.encode(b"o" * 3 * encoding.PIECE_BYTES)).items())[
        1:
    ]:
        entries.add(key.decode(), value)
    assert entries == {}
