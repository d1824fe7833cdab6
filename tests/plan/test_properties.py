"""What holds for any records, settings and saved plan."""

import random

import numpy as np
import polars as pl
import pytest

from stream_gnb import StreamGNBError, StreamingGNB
from stream_gnb.formats.kinds import Kind
from stream_gnb.plan import BatchReader, EventMapping, Plan, Role, guess_plan
from stream_gnb.plan.number_styles import looks_numeric, may_be_number
from stream_gnb.stream import Processor, encode_dead_letter, encode_predictions
from tests.plan import generated
from tests.plan.reading import batch, described, table

NAMES = [*generated.KEYS, "features.a", "a.0", "A.B", "payload.after.a", "A B"]


def some_plan(pick, documents):
    def names(chance):
        return tuple(pick.sample(NAMES, 2)) if pick.random() < chance else ()

    mapping = EventMapping(
        label=pick.choice(["label", "label", "a.label", "a.b"]),
        label_id=pick.choice([None, None, "b"]),
        weight=pick.choice([None, None, "c"]),
        features=pick.choice([None, None, None, "a", "a.b"]),
        include=names(0.1),
        ignore=names(0.2),
        missing=pick.choice([EventMapping().missing, ("-999",)]),
    )
    roles = {name: pick.choice([Role.NUMBER, Role.CATEGORY, *Role]) for name in pick.sample(NAMES, 6)}
    way = pick.choice(["guessed", "guessed", "resumed", "unguessed", "tampered"])
    if way == "unguessed":
        return Plan.unguessed(mapping, names(0.5))
    if way == "tampered":
        return Plan(roles, spellings={pick.choice(NAMES): pick.choice(NAMES) for _ in range(4)})
    saved = Plan(roles) if way == "resumed" else None
    return guess_plan(table(documents[: pick.choice([0, 1, 20])]), mapping, saved=saved)


def cases(seed, count=100):
    pick = random.Random(seed)
    for _ in range(count):
        documents = generated.records(pick)
        try:
            plan = some_plan(pick, documents)
        except StreamGNBError:
            continue
        yield plan, documents


@pytest.mark.parametrize("seed", range(3))
def test_no_records_plan_or_spelling_give_a_repeated_or_out_of_range_index(seed):
    sparse = 0
    for plan, documents in cases(seed):
        rows = batch(plan, documents).rows
        names = [*rows.names, *rows.categories]
        assert len(set(names)) == len(names) and set(rows.order) <= set(names)
        for column in filter(None, [rows.labels, *rows.categories.values()]):
            assert column.codes.min() >= -1 and column.codes.max() < len(column.values)
        if rows.columns is None:
            assert rows.values.shape == (len(documents), len(rows.names))
            continue
        sparse += 1
        assert (
            rows.starts[0] == 0 and rows.starts[-1] == len(rows.values) and (np.diff(rows.starts) >= 0).all()
        )
        for columns in np.split(rows.columns, rows.starts[1:-1]):
            assert len(set(columns)) == len(columns) and set(columns) <= set(range(len(rows.names)))
    assert sparse > 5


@pytest.mark.parametrize("seed", range(3, 5))
def test_a_record_reads_the_same_alone_as_among_others(seed):
    def outcomes(read):
        return [
            "rejected" if row in read.faults else (kind, record)
            for row, (kind, record) in enumerate(zip(read.kinds, described(read), strict=True))
        ]

    for plan, documents in cases(seed, 40):
        reader = BatchReader(plan)
        together, *alone = (
            reader.read(table(some, open_envelopes=plan.guessed)) for some in [documents, *zip(documents)]
        )
        assert outcomes(together) == [outcomes(read)[0] for read in alone], plan
        assert together.unused == {
            name: sum(read.unused.get(name, 0) for read in alone) for read in alone for name in read.unused
        }


def test_every_record_gives_a_prediction_a_reject_or_a_tombstone():
    for plan, documents in cases(5):
        read = BatchReader(plan, keep=("a", "b")).read(table(documents))
        outcome = Processor(StreamingGNB(categorical=plan.categorical, calibrated=False), plan).process(read)
        answered = [*outcome.positions, *(reject.position for reject in outcome.rejects)]
        assert sorted(answered) == np.flatnonzero(read.kinds != Kind.TOMBSTONE).tolist()
        assert len(encode_predictions(outcome)) == len(outcome.positions)
        assert all(encode_dead_letter(reject, "events", 0) for reject in outcome.rejects)


def test_the_short_cut_for_words_passes_over_no_number():
    pick = random.Random(0)
    pieces = [*"0123456789" * 2, *".,-+eE $%'x:/_", "\N{MINUS SIGN}", "True", "inf", "inity", "NaN", "000"]
    texts = pl.Series("text", ["".join(pick.choices(pieces, k=pick.randrange(1, 6))) for _ in range(20_000)])
    passed_over = texts.filter([not may_be_number(text) for text in texts])
    assert len(passed_over) > 1_000 and not looks_numeric(passed_over).any()
