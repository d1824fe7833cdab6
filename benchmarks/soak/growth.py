"""What grows with time and load: a worker's memory, and the state that a restore reads."""

import json
import struct
import tempfile
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks.soak.rig import DEFAULT_TIMEOUTS, Options, new_group, restore_seconds
from stream_gnb.kafka import LocalBroker, export_model
from stream_gnb.kafka.session import SAVE_ALL_SECONDS
from tests.kafka.group import Group, WorkerProcess, eventually

_BLOCK = 10_000  # events
_BATCH_HEAD = struct.Struct(">qi9xh")  # A Kafka batch's first offset, length and attributes.
_IS_MARKER = 0x20


def memory(options: Options) -> None:
    """One worker's memory over a long run: with the input all there at once, and with it coming in bursts."""
    tenth = options.long_run // 10
    with LocalBroker() as broker:
        for client in options.clients:
            for feed in ("steady", "bursty"):
                with new_group(broker, partitions=4, client=client, **DEFAULT_TIMEOUTS) as group:
                    block = [json.dumps(event).encode() for event in group.draw(_BLOCK)]
                    worker, megabytes = group.start(), []
                    for events in range(tenth, options.long_run + 1, tenth):
                        _feed_until(group, block, options.long_run if feed == "steady" else events)
                        _wait_for_outputs(group, events)
                        megabytes.append(_megabytes(worker, "VmRSS"))
                    print(f"memory: {client}, {feed}, held {megabytes} MB after each {tenth:,} events")
                    _wait_until_learned(group, options.long_run)
                    worker.stop()
                    seconds = restore_seconds(group.start())
                    print(f"memory: {client} restored in {seconds} s after {options.long_run:,} events")
                    assert max(megabytes) < 1.15 * megabytes[0]
                    assert seconds < 5


def backlog(options: Options) -> None:
    """A gigabyte of 21 kB events, which zstd has shrunk several hundred times."""
    with LocalBroker() as broker:
        for client in options.clients:
            with new_group(broker, partitions=4, client=client, **DEFAULT_TIMEOUTS) as group:
                producer = group.new_producer(**{"compression.type": "zstd", "linger.ms": 100})
                for number in range(50):
                    events = [event | {"note": "-" * 21_000} for event in group.draw(1_000)]
                    group.send(events, producer=producer, partition=number % 4)
                worker = group.start()
                group.wait_for_predictions()
                peak = _megabytes(worker, "VmHWM")
                group.assert_exactly_once()
            print(
                f"backlog: {client} took at most {peak} MB for {group.sent:,} events of 21 kB (target: 700)"
            )
            assert peak < 700


def markers(options: Options) -> None:
    """A restore when the state topic holds a day's commit markers, which is how long Kafka keeps them.

    A worker runs at 1,000 events a second. Its markers are then copied in the broker's files, as often as
    they would have been written in a day.
    """
    never_clean = {"log.cleaner.backoff.ms": 2**30}  # The files must stay where they are.
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalBroker(folder, properties=never_clean) as broker,
        new_group(broker, partitions=1, client="confluent", **DEFAULT_TIMEOUTS) as group,
    ):
        seconds = _run_steadily(group)
        group.drain()  # This saves all the state again, as a running worker does every few minutes.
        broker.kill()
        logs = sorted(Path(folder).glob(f"*/data/{group.settings.state_topic_name}-*/*.log"))
        times = (options.marker_hours * 3600 / seconds, SAVE_ALL_SECONDS / seconds)
        counts = " and ".join(f"{_multiply_markers(log, *times):,}" for log in logs)
        broker.start()
        for client in options.clients:
            start = time.monotonic()
            export_model(replace(group.settings, client=client))
            print(f"markers: {client} read the state in {time.monotonic() - start:.1f} s from among {counts}")
        seconds = restore_seconds(group.start(settings={"client": options.clients[0]}))
        print(f"markers: a worker on {options.clients[0]} restored in {seconds} s (target: 5 s)")
        group.assert_exactly_once()
    assert seconds < 5


def _run_steadily(group: Group) -> float:
    """For how many seconds a worker was fed."""
    worker = group.start()
    group.feed(100)
    group.wait_for_predictions()
    start = time.monotonic()
    while (seconds := time.monotonic() - start) < 10:
        group.send(group.draw(max(0, int(1000 * seconds) - group.sent)), flush=False)
        time.sleep(0.001)
    group.send([])
    group.wait_for_predictions()
    worker.stop()
    return seconds


def _multiply_markers(log: Path, times_half_way: float, times_at_the_end: float) -> int:
    """Add to a partition's only segment so many times the markers that it has. Returns how many."""
    data, batches = memoryview(log.read_bytes()), []
    while data:
        offset, length, attributes = _BATCH_HEAD.unpack_from(data)
        batches.append((offset, bool(attributes & _IS_MARKER), bytes(data[8 : 12 + length])))
        data = data[12 + length :]
    marked = [offset for offset, is_marker, _ in batches if is_marker]
    times_at, added = {marked[len(marked) // 2]: times_half_way, marked[-1]: times_at_the_end}, 0
    with log.open("wb") as file:
        for offset, _, rest in batches:
            # The checksum does not cover a batch's offset, so a copy needs no other change.
            count = 1 + int(len(marked) * times_at.get(offset, 0))
            copies = np.empty(count, [("offset", ">i8"), ("rest", f"V{len(rest)}")])
            copies["offset"], copies["rest"] = offset + added + np.arange(count), rest
            file.write(copies.data)
            added += count - 1
    return added


def _feed_until(group: Group, block: list[bytes], total: int) -> None:
    producer = group.new_producer(**{"compression.type": "lz4", "linger.ms": 100})
    for number in range((total - sum(group.ends(group.settings.input_topic))) // len(block)):
        group.send(block, producer=producer, partition=number % 4)


def _wait_for_outputs(group: Group, count: int) -> None:
    output = group.settings.output_topic
    eventually(lambda: group.partitions(output) and sum(group.ends(output)) >= count, "predictions", 600)


def _wait_until_learned(group: Group, count: int) -> None:
    eventually(lambda: sum(export_model(group.settings).class_counts.values()) == count, "the last label")


def _megabytes(worker: WorkerProcess, which: str) -> int:
    """From Linux: VmRSS is what a process holds now, and VmHWM the most that it has held."""
    lines = Path(f"/proc/{worker.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(which)) // 1024
