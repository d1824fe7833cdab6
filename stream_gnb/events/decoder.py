"""Reads JSON records by an `EventMapping`, a column at a time."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from stream_gnb.errors import Fault, quoted
from stream_gnb.events.batch import Batch, Records
from stream_gnb.events.features import FeatureReader, as_object
from stream_gnb.events.mapping import EventMapping
from stream_gnb.events.uniform import read_uniform
from stream_gnb.events.values import number_of, seconds_of
from stream_gnb.model import Bools, Coded, Feature, Floats, Rows

MOST_RECORD_BYTES = 4 * 2**20
MOST_KEY_BYTES = 2**16  # A prediction repeats the key and the id, and must fit in a message.
LONGEST_ID = 4096

_parse = msgspec.json.Decoder().decode
_NOTHING: dict[str, Any] = {}


@dataclass(slots=True)
class Events:
    """Decoded records. Everything here has one entry per record, good or bad."""

    records: Records
    rows: Rows
    ids: list[Any]
    observed: Bools  # Whether a record has features, and so is due a prediction.
    tombstones: list[int]
    refused: dict[int, Fault]

    def refuse_lone_labels(self) -> None:
        """For when nothing waits for them."""
        reason = (
            "The record has a label but no features. For labels that come after their events, "
            "pass --label-wait-seconds to serve. Otherwise check --features and --include."
        )
        for index in set(np.flatnonzero(~self.observed).tolist()).difference(self.tombstones):
            self.refused.setdefault(index, Fault("label-only", reason))

    def batch(self) -> Batch:
        """The good observations, with the other records as rejects."""
        self.refuse_lone_labels()
        rejects = [self.records.reject(index, self.refused[index]) for index in sorted(self.refused)]
        batch = Batch(self.rows, np.asarray(self.records.positions, np.int64), self.ids, rejects)
        dropped = [*self.refused, *self.tombstones]
        return batch.take(np.delete(np.arange(len(self.ids)), dropped)) if dropped else batch


class Decoder:
    def __init__(self, mapping: EventMapping, categorical: Iterable[Feature] = ()) -> None:
        self._mapping = mapping
        self._features = FeatureReader(mapping, categorical)

    def decode(self, records: Records) -> Events:
        mapping, refused = self._mapping, dict[int, Fault]()
        rows, observed, tombstones, column = self._read(records, refused)
        absent = Coded([], np.full(len(rows), -1))
        rows.categories = {name: rows.categories.get(name, absent) for name in self._features.categorical}
        rows.labels = Coded.of(column(mapping.label))
        if mapping.weight:
            weights = self._numbers(column(mapping.weight), "weight", mapping.weight, number_of, refused)
            rows.weights = np.where(np.isnan(weights), 1.0, weights)
        if records.times is not None:
            rows.times = np.ascontiguousarray(records.times, np.float64)
        elif mapping.time:
            rows.times = self._numbers(column(mapping.time), "time", mapping.time, seconds_of, refused)
        for index in np.flatnonzero(~observed & (rows.labels.codes < 0)).tolist():
            if records.values[index] is not None:
                refused.setdefault(index, Fault("empty", self._nothing_found(records, index)))
        ids = self._ids(column(mapping.id), records, refused)
        return Events(records, rows, ids, observed, tombstones, refused)

    def _read(
        self, records: Records, refused: dict[int, Fault]
    ) -> tuple[Rows, Bools, list[int], Callable[[str], list[Any]]]:
        """The features, which records have any, the tombstones, and a way to get a field by its path."""
        values = records.values
        small = max(map(len, filter(None, values)), default=0) <= MOST_RECORD_BYTES
        only_events = not any(records.from_label_topic or ())
        if small and only_events and (uniform := read_uniform(values, self._mapping, self._features)):
            return uniform.rows, np.ones(len(values), np.bool_), [], uniform.column
        documents, tombstones = _documents(values, refused)
        objects, declared_empty = self._feature_objects(documents, records.from_label_topic)
        rows, observed, bad_features = self._features.read(objects)
        observed[declared_empty] = True
        refused |= bad_features
        return rows, observed, tombstones, partial(_column, documents)

    def _feature_objects(
        self, documents: list[dict[str, Any]], from_label_topic: Sequence[bool] | None
    ) -> tuple[list[dict[str, Any]], list[int]]:
        """Each record's features, and the records that state that they have none."""
        if self._mapping.features:
            objects = _column(documents, self._mapping.features)
        else:
            objects = list(map(dict.get, documents, repeat("features"), documents))
        if from_label_topic is not None:
            objects = [
                None if is_label else item for item, is_label in zip(objects, from_label_topic, strict=True)
            ]
        if set(map(type, objects)) == {dict} and all(objects):
            return objects, []
        empty = [i for i, item in enumerate(objects) if item in ({}, []) and item is not documents[i]]
        return [
            v if type(v) is dict else as_object(v) if type(v) is list else _NOTHING for v in objects
        ], empty

    def _ids(self, ids: list[Any], records: Records, refused: dict[int, Fault]) -> list[Any]:
        keys = records.keys or ()
        if max(map(len, filter(None, keys)), default=0) > MOST_KEY_BYTES:
            for index, key in enumerate(keys):
                if key and len(key) > MOST_KEY_BYTES and records.values[index] is not None:
                    refused[index] = Fault(
                        "limit", f"The key is over {MOST_KEY_BYTES:,} bytes. Use a shorter one."
                    )
        if self._mapping.id_from_key and records.keys is not None:
            return list(map(key_text, keys))
        kinds = set(map(type, ids))
        if not (kinds <= {int, type(None)} or (kinds == {str} and max(map(len, ids)) <= LONGEST_ID)):
            for index, value in enumerate(ids):
                if type(value) in (dict, list) or (type(value) is str and len(value) > LONGEST_ID):
                    advice = f"Point --id at a number or at text of up to {LONGEST_ID:,} characters."
                    refused.setdefault(index, Fault("id", f"The id is {quoted(value)}. {advice}"))
        return ids

    def _numbers(
        self,
        values: list[Any],
        part: str,
        path: str,
        read: Callable[[Any, frozenset[str]], float | None],
        refused: dict[int, Fault],
    ) -> Floats:
        numbers = [value if type(value) is float else read(value, self._features.missing) for value in values]
        if None in numbers:
            for index in (index for index, number in enumerate(numbers) if number is None):
                reason = f"{quoted(path)} is {quoted(values[index])}, which is not a {part}. Fix the value."
                refused.setdefault(index, Fault(part, reason))
        return np.array(numbers, np.float64)

    def _nothing_found(self, records: Records, index: int) -> str:
        mapping = self._mapping
        if records.from_label_topic is not None and records.from_label_topic[index]:
            return f"The record has no label at {quoted(mapping.label)}. Check --label."
        place = f" at {quoted(mapping.features)}" if mapping.features else ""
        return (
            f"The record has no features{place} and no label at {quoted(mapping.label)}. "
            "Check --features, --include, --ignore and --label."
        )


def key_text(key: bytes | None) -> str | None:
    return None if key is None else key.decode(errors="backslashreplace")


def _documents(values: Sequence[Any], refused: dict[int, Fault]) -> tuple[list[dict[str, Any]], list[int]]:
    """Each record's JSON object, an empty one in place of a bad record; and which records are tombstones."""
    documents: list[dict[str, Any]] = []
    tombstones = []
    for value in values:
        try:
            if len(value) <= MOST_RECORD_BYTES and type(document := _parse(value)) is dict:
                documents.append(document)
                continue
        except (TypeError, ValueError, RecursionError):
            pass
        document = _NOTHING if value is None else _unusual_document(value)
        if value is None:
            tombstones.append(len(documents))
        elif isinstance(document, Fault):
            refused[len(documents)], document = document, _NOTHING
        documents.append(document)
    return documents, tombstones


def _unusual_document(value: bytes) -> dict[str, Any] | Fault:
    if len(value) > MOST_RECORD_BYTES:
        return Fault(
            "limit", f"The record is over the limit of {MOST_RECORD_BYTES:,} bytes. Send less in each."
        )
    try:
        # Python's own json writes bare NaN and Infinity, and only it reads them.
        if b"NaN" in value or b"Infinity" in value:
            document = json.loads(value.decode())
            msgspec.json.encode(document)  # Unlike msgspec, json lets broken Unicode through.
        else:
            document = _parse(value)
    except RecursionError:
        return Fault("limit", "The record is nested too deeply to read. Flatten it.")
    except ValueError as error:
        return Fault(
            "json", f"The record is not valid JSON ({quoted(str(error))[1:-1]}). Send one UTF-8 JSON object."
        )
    if type(document) is not dict:
        return Fault("json", f"The record is {quoted(document)}. Send a JSON object.")
    return document


def _column(documents: list[dict[str, Any]], path: str) -> list[Any]:
    """Each record's value at a dotted path, or under a key that is the whole path; else None."""
    literal = list(map(dict.get, documents, repeat(path)))
    if "." not in path:
        return literal
    found: list[Any] = documents
    for key in path.split("."):
        found = [item.get(key) if type(item) is dict else None for item in found]
    return [flat if nested is None else nested for nested, flat in zip(found, literal, strict=True)]
