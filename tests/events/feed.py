"""Runs records through a `Processor` as a file or a topic would."""

import json
from dataclasses import dataclass, field

import pytest

from stream_gnb.events import Counts, Records, encode_predictions


@dataclass
class Fed:
    predictions: list = field(default_factory=list)
    rejects: list = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)


def records(documents, start=0, times=None, **more):
    values = [d if d is None or isinstance(d, bytes) else json.dumps(d).encode() for d in documents]
    positions = range(start, start + len(values))
    return Records(values, positions, times=list(map(float, positions)) if times is None else times, **more)


def feed(processor, documents, size=10_000, times=None, **more):
    """By default, a record's time is its position."""
    fed = Fed()
    for start in range(0, len(documents), size):
        part = records(documents[start : start + size], start, times and times[start : start + size])
        outcome = processor.process_records(part, **more)
        fed.predictions += map(json.loads, encode_predictions(outcome))
        fed.rejects += outcome.rejects
        fed.counts += outcome.counts
    return fed


def assert_same_predictions(actual, expected):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours == theirs | {"probabilities": pytest.approx(theirs["probabilities"], rel=1e-9)}
