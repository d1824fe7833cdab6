"""A real worker in a process of its own, with one fault injected by wrapping the client port."""

import faulthandler
import logging
import os
import resource
import signal
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from stream_gnb import StreamGNBError
from stream_gnb.kafka import Worker
from stream_gnb.kafka.restore import Restorer
from stream_gnb.kafka.session import Session
from stream_gnb.kafka.state.store import Store
from stream_gnb.service.supervisor import tune_garbage_collector

BATCH_STEPS = ("poll", "begin", "outputs", "state", "offsets", "commit")

log = logging.getLogger("harness")
_producers = []


class Fault(NamedTuple):
    """Do `action` (a function below) right after `step`, the `nth` time that there is work in hand."""

    step: str
    action: str
    nth: int = 2
    seconds: float = 0.0


def kill(_):
    os.kill(os.getpid(), signal.SIGKILL)


def freeze(_):
    os.kill(os.getpid(), signal.SIGSTOP)


def freeze_and_hear_nothing(_):
    """On waking, the client may take a while to learn that it has lost its partitions."""
    Restorer._stay_in_group = lambda *_: None
    freeze(_)


def terminate(_):
    os.kill(os.getpid(), signal.SIGTERM)


def stall(fault):
    time.sleep(fault.seconds)


def commit_early(_):
    """What a delayed commit of the transaction before does to this one (KAFKA-17754). Then die."""
    _producers[-1].commit()
    kill(_)


def lose_the_commits_answer(_):
    """The broker commits, and kafka-python never hears of it."""
    from kafka.producer.transaction_manager import EndTxnHandler

    EndTxnHandler.on_complete = lambda *_: delattr(EndTxnHandler, "on_complete")


def hold_back_predictions(_):
    """This kafka-python producer never sends to the output topic, as if only its leader were down."""
    from kafka.producer.record_accumulator import RecordAccumulator

    name, held = "_should_stop_drain_batches_for_partition", []
    original = getattr(RecordAccumulator, name)

    def should_stop(accumulator, batch, partition):
        held.append(held[0] if held else accumulator)
        is_output = partition.topic.endswith("-predictions")
        return (is_output and accumulator is held[0]) or original(accumulator, batch, partition)

    setattr(RecordAccumulator, name, should_stop)


def work_between_polls(fault):
    """From now on every look at the state topic takes a while, as it would with many busy peers."""
    follow = Store.follow
    Store.follow = lambda store: (time.sleep(fault.seconds), follow(store))


def restore_slowly(fault):
    """Each partition takes a while to rebuild, as it does with a million waiting rows."""
    take_chunks = Store.take_chunks
    Store.take_chunks = lambda store, number: (time.sleep(fault.seconds), take_chunks(store, number))[1]


def inject(client, fault):
    module = import_module(f"stream_gnb.kafka.clients.{client.replace('-', '_')}")
    state = {"busy": False, "delivered": 0, "seen": 0}

    def reached(step):
        if step in ("begin", "commit"):
            log.info(step)
        if fault and step == fault.step and (state["busy"] or step in ("start", "extents", "restore")):
            state["seen"] += 1
            if state["seen"] == fault.nth:
                log.info("FAULT %s after %s", fault.action, step)
                globals()[fault.action](fault)

    def after(owner, name, callback):
        original = getattr(owner, name)

        def wrapped(self, *arguments, **keywords):
            result = original(self, *arguments, **keywords)
            callback(self, result)
            return result

        setattr(owner, name, wrapped)

    def polled(consumer, fetched):
        if consumer.assignment and any(batch.offsets for batch in fetched):
            state["busy"] = True
            reached("poll")

    def began(producer, _):
        _producers[:] = [producer]
        state["delivered"] = 0
        reached("begin")

    def delivered(*_):
        state["delivered"] += 1
        reached("outputs" if state["delivered"] % 2 else "state")

    def committed(*_):
        reached("commit")
        state["busy"] = False

    after(module.Consumer, "poll", polled)
    after(module.Producer, "begin", began)
    after(module.Producer, "deliver", delivered)
    after(module.Producer, "advance", lambda *_: reached("offsets"))
    after(module.Producer, "commit", committed)
    after(Restorer, "_extents", lambda *_: reached("extents"))
    after(Store, "load", lambda *_: reached("restore"))
    reached("start")
    return after


def main(folder: Path, settings, fault, memory_cap, arguments):
    logging.basicConfig(filename=folder / "log", level=logging.INFO, format="%(created).3f %(message)s")
    logging.getLogger("kafka").setLevel(logging.WARNING)
    logging.getLogger("kafka.coordinator").setLevel(logging.INFO)
    sys.stderr = (folder / "log").open("a", buffering=1)
    faulthandler.register(signal.SIGUSR1, sys.stderr)
    if memory_cap:
        resource.setrlimit(resource.RLIMIT_DATA, (memory_cap, memory_cap))
    after = inject(settings.client, fault)

    def show_model_if_asked(session, _):
        if (folder / "show").exists():
            session.context.model.current.save(folder / "model")
            (folder / "show").unlink()

    after(Session, "turn", show_model_if_asked)
    try:
        worker = Worker(settings, **arguments)
        signal.signal(signal.SIGTERM, lambda *_: worker.stop())
        tune_garbage_collector()
        worker.run()
    except StreamGNBError as error:
        log.info("%s: %s", type(error).__name__, error)
        sys.exit(3)
