"""Records through a plan, in a form that is easy to compare."""

import json

from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.reader import RecordReader
from stream_gnb.formats.records import Records
from stream_gnb.plan import BatchReader, EventMapping, guess_plan
from stream_gnb.plan.dicts import feature_dicts


def table(documents, start=0, open_envelopes=True, **more):
    values = [d if d is None or isinstance(d, bytes) else json.dumps(d).encode() for d in documents]
    records = Records(values, range(start, start + len(values)), **more)
    return RecordReader(open_envelopes=open_envelopes).read(records)


def planned(documents, categorical=(), saved=None, **mapping):
    return guess_plan(table(documents), EventMapping(**mapping), categorical=categorical, saved=saved)


def batch(plan, documents, **more):
    return BatchReader(plan).read(table(documents, open_envelopes=plan.guessed, **more))


def described(batch):
    """Each record as (id, features, label), or as its fault. The features of a late label are None."""
    ids = [None] * len(batch) if batch.ids is None else batch.ids
    labels = batch.rows.labels.tolist() if batch.rows.labels else [None] * len(batch)
    is_event = [kind in (Kind.EVENT, Kind.INSERT) for kind in batch.kinds]
    return [
        batch.faults.get(row) or (ids[row], features if is_event[row] else None, labels[row])
        for row, features in enumerate(feature_dicts(batch.rows))
    ]
