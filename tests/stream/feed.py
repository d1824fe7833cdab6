"""Takes documents through a `Processor`, as a topic's records would go."""

import json
from dataclasses import dataclass, field

import numpy as np
import pytest

from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.records import Records
from stream_gnb.model import Coded, Rows
from stream_gnb.plan.batch import Batch
from stream_gnb.stream import Counts, LabelJoin, encode_predictions
from stream_gnb.stream.clock import Timing

KINDS = {"c": Kind.INSERT, "u": Kind.UPDATE, "d": Kind.SKIPPED}


def event(id, u=1, **more):
    return {"id": id, "features": {"u": u}, **more}


def label(id, y="a"):
    return {"id": id, "label": y}


def batch_of(documents, start=0, times=None, categorical=(), sparse=False):
    """A document has any of "id", "features", "label", "weight" and "op". None is a tombstone."""
    kinds = [
        Kind.TOMBSTONE if d is None else KINDS.get(d.get("op"), Kind.EVENT if "features" in d else Kind.LABEL)
        for d in documents
    ]
    values = [d and json.dumps(d).encode() for d in documents]
    documents = [d or {} for d in documents]
    features = [d.get("features", {}) for d in documents]
    order = list(dict.fromkeys(name for x in features for name in x))
    names = [name for name in order if name not in categorical]
    table = np.array([[x.get(name, np.nan) for name in names] for x in features], float)
    rows = Rows(
        names,
        table[~np.isnan(table)] if sparse else table,
        {name: Coded.of([x.get(name) for x in features]) for name in categorical},
        Coded.of([d.get("label") for d in documents]),
        np.array([d.get("weight", 1.0) for d in documents]),
        None if times is None else np.array(times, float),
        columns=np.nonzero(~np.isnan(table))[1] if sparse else None,
        starts=np.append(0, np.cumsum((~np.isnan(table)).sum(axis=1))) if sparse else None,
        order=order,
    )
    positions, ids = np.arange(start, start + len(documents)), [d.get("id") for d in documents]
    return Batch(rows, positions, np.array(kinds, np.int8), ids=ids, records=Records(values, positions))


@dataclass
class Fed:
    predictions: list = field(default_factory=list)
    rejects: list = field(default_factory=list)
    scored: list = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)

    def add(self, *outcomes):
        for outcome in outcomes:
            self.predictions += map(json.loads, encode_predictions(outcome))
            self.rejects += outcome.rejects
            self.scored += outcome.scored
            self.counts += outcome.counts
        return self


def feed(processor, documents, size=10_000, times=None, join=None, shard=None, journal=None, sparse=False):
    """A backlog whose stamps are trusted. By default a record's time is its position.

    With a `Stored` journal, the join is restored from it after every batch.
    """
    fed, times = Fed(), np.array(range(len(documents)) if times is None else times, float)
    for start in range(0, len(documents), size):
        span = slice(start, start + size)
        batch = batch_of(documents[span], start, times[span], processor.model.categorical, sparse)
        timing = Timing(times[span], times[span], caught_up=start + size >= len(documents))
        fed.add(processor.process(batch, join=join, shard=shard, timing=timing))
        while join and join.is_overdue:
            fed.add(processor.expire(join, shard=shard))
        join = journal.restored(join) if journal else join
    return fed


class Stored:
    """What the state topic would hold of a join."""

    def __init__(self):
        self.chunks, self.most_chunks, self.join = {}, 0, None

    def restored(self, join):
        first = join.next_chunk
        self.chunks |= dict(enumerate(join.take_changes(), first))
        state = join.state
        self.chunks = {n: self.chunks[n] for n in range(state.first_live_chunk, state.next_chunk)}
        self.most_chunks = max(self.most_chunks, len(self.chunks))
        self.join = LabelJoin.restore(join.settings, state, self.chunks.values(), *join.place)
        return self.join


def assert_same_predictions(actual, expected):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours == theirs | {"probabilities": pytest.approx(theirs["probabilities"], rel=1e-9)}
