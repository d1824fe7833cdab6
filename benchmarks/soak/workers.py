"""Workers that are killed."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np

from benchmarks.soak.rig import DEFAULT_TIMEOUTS, EXACTLY_ONCE, Options, new_group
from stream_gnb.kafka import LocalBroker
from tests.kafka.faulty_worker import Fault
from tests.kafka.group import CLIENTS

_MOST_GROUPS = 4
_LEAST_KILLS_IN_A_GROUP = 25


def kills(options: Options) -> None:
    """In groups of three workers, on both clients, one is killed at a random moment while events keep coming.

    It is mostly waiting, so several groups run side by side, with their time-outs cut to seconds.
    """
    quick = {
        "group.min.session.timeout.ms": 1000,
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 250,
    }
    groups = min(_MOST_GROUPS, max(1, options.kills // _LEAST_KILLS_IN_A_GROUP))
    with LocalBroker(properties=quick) as broker, ThreadPoolExecutor(groups) as pool:
        runs = [
            pool.submit(
                _kill_in_one_group,
                broker,
                len(range(number, options.kills, groups)),
                len(range(number, options.events, groups)),
                options.seed * _MOST_GROUPS + number,
            )
            for number in range(groups)
        ]
        in_transaction, aborted = np.sum([run.result() for run in runs], axis=0)
    print(
        f"kills: {options.kills} over {options.events:,} events, {in_transaction} of them inside a "
        f"transaction; {aborted:,} predictions aborted; {EXACTLY_ONCE}"
    )


def _kill_in_one_group(broker: LocalBroker, kill_count: int, events: int, seed: int) -> tuple[int, int]:
    """How many kills fell inside a transaction, and how many predictions were aborted."""
    timeouts = {"session_timeout_ms": 2000, "transaction_timeout_ms": 2000}
    with new_group(broker, partitions=6, seed=seed, **timeouts) as group:
        workers = [group.start(settings={"client": CLIENTS[n % 2]}) for n in range(3)]
        group.feed(20)  # A new group waits for its first records, to guess its plan.
        in_transaction = 0
        for kill in range(kill_count):
            share = group.draw(events * (kill + 1) // kill_count - group.sent)
            group.wait_until_shared(*workers)
            moment, place = group.rng.integers(5, 20), group.rng.integers(3)
            for tick, part in enumerate(np.array_split(share, 20)):
                group.send(part)
                if tick == moment:
                    time.sleep(group.rng.uniform(0, 0.02))
                    workers[place].kill()
            in_transaction += re.findall(r" (begin|commit)$", workers[place].log, re.M)[-1:] == ["begin"]
            workers[place] = group.start(settings={"client": CLIENTS[kill % 2]})
            group.wait_for_predictions()
        group.assert_exactly_once()
        return in_transaction, len(group.read(group.settings.output_topic, "read_uncommitted")) - group.sent


def takeover(options: Options) -> None:
    """From `kill -9` of one of two workers until every partition produces again, under default settings."""
    # Between transactions, and at the worst moment inside one. It is all waiting, so they run side by side.
    cases = list(product(options.clients, ("commit", "offsets")))
    with (
        LocalBroker(properties={"group.initial.rebalance.delay.ms": 3000}) as broker,
        ThreadPoolExecutor() as pool,
    ):
        times = list(pool.map(lambda case: _takeover_seconds(broker, *case), cases))
    for (client, step), seconds in zip(cases, times, strict=True):
        print(f"takeover: {seconds:.1f} s on {client}, killed after {step} (target: 25 s)")
    assert max(times) < 25


def _takeover_seconds(broker: LocalBroker, client: str, step: str) -> float:
    with new_group(broker, partitions=4, client=client, **DEFAULT_TIMEOUTS) as group:
        victim = group.start(Fault(step, "kill", nth=10))
        survivor = group.start()
        group.feed(20)  # A new group waits for its first records, to guess its plan.
        group.wait_until_shared(victim, survivor)
        with group.feeding():
            victim.wait_for_exit()
        killed_at = float(re.findall(r"(\S+) FAULT", victim.log)[0])
        group.feed(200)
        group.wait_for_predictions()
        seconds = time.time() - killed_at
        group.assert_exactly_once()
    return seconds
