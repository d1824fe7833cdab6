"""A file's rows as the default events of a topic, for `send`."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from stream_gnb.formats.json_records import json_table
from stream_gnb.formats.kinds import Kind
from stream_gnb.formats.registry_settings import RegistrySettings
from stream_gnb.model import Feature, Ints, Rows
from stream_gnb.plan import FEATURE_ROLES, SAMPLE_ROWS, Batch, EventMapping, Plan, Role, guess_plan, id_text
from stream_gnb.plan.dicts import feature_dicts
from stream_gnb.plan.values import canonical

Event = dict[str, Any]

_encode = msgspec.json.Encoder().encode


class EventWriter:
    """Events are JSON, or Avro if there is a registry. Only what the plan uses is in them."""

    def __init__(self, plan: Plan, registry: RegistrySettings, topic: str) -> None:
        self._plan, self._registry, self._topic = plan, registry, topic
        # A feature may have a name that events keep for one of their parts.
        taken = {name.partition(".")[0] for name in plan.having(*FEATURE_ROLES, Role.UNSEEN)}
        id, label, weight = (f"_{part}" if part in taken else part for part in ("id", "label", "weight"))
        self._mapping = EventMapping(
            id=id, label=label, weight=plan.column(Role.WEIGHT) and weight, missing=plan.missing
        )
        self._avro_features: dict[Feature, type] = {}
        self._avro_encoder = lru_cache(maxsize=1)(self._new_avro_encoder)

    def events(self, batch: Batch) -> list[Event]:
        """One for each record of `to_send`."""
        chosen, mapping = to_send(batch), self._mapping
        rows, ids = batch.rows.take(chosen), None if batch.ids is None else list(batch.ids)
        columns = zip(
            repeat(None) if ids is None else map(ids.__getitem__, chosen.tolist()),
            self._features(rows),
            repeat(None) if rows.labels is None else canonical(rows.labels, (), mapping.missing).tolist(),
            repeat(None) if rows.weights is None else rows.weights.tolist(),
            (batch.kinds[chosen] == Kind.LABEL).tolist(),
            strict=False,
        )
        events = []
        for id, features, label, weight, is_late_label in columns:
            parts = {mapping.id: id, "features": None if is_late_label else features, mapping.label: label}
            if mapping.weight:
                parts[mapping.weight] = weight
            events.append({name: part for name, part in parts.items() if part is not None})
        return events

    def records(self, batch: Batch) -> Iterator[tuple[bytes | None, bytes]]:
        """Each event's key, which is its id, and its value."""
        events = self.events(batch)
        ids = [event.get(self._mapping.id) for event in events]
        keys = (None if id is None else str(id_text(id)).encode() for id in ids)
        if not self._registry.url or not events:
            return zip(keys, map(_encode, events), strict=True)
        # JSON Lines may bring a new feature at any time, and the schema then gains a field.
        rows = batch.rows
        self._avro_features |= {name: str if name in rows.categories else float for name in rows.order}
        id_type = int if set(map(type, ids)) - {type(None)} == {int} else str
        encode = self._avro_encoder(id_type, tuple(self._avro_features.items()))
        return zip(keys, encode(events), strict=True)

    def serve_settings(self, first: Batch) -> dict[str, dict[str, Any]]:
        """By table, the settings without which `serve` would read the events by another plan."""
        values = list(map(_encode, self.events(first)[:SAMPLE_ROWS]))
        guessed = guess_plan(json_table(values, np.arange(len(values))), self._mapping).roles

        def misjudged(role: Role) -> list[str]:
            return [name for name in self._plan.having(role) if guessed.get(name) != role]

        mapping = msgspec.structs.replace(self._mapping, numeric=tuple(misjudged(Role.NUMBER)))
        defaults = msgspec.structs.asdict(EventMapping())
        events = {
            key: value for key, value in msgspec.structs.asdict(mapping).items() if value != defaults[key]
        }
        categorical = misjudged(Role.CATEGORY)
        return {"model": {"categorical": categorical} if categorical else {}, "events": events}

    def _features(self, rows: Rows) -> list[dict[Feature, Any]]:
        missing = self._mapping.missing
        rows.categories = {name: canonical(column, (), missing) for name, column in rows.categories.items()}
        if rows.starts is not None:
            return feature_dicts(rows)
        # Every event of a table has every key, in the table's order. Such records are the quickest to read.
        blank = dict.fromkeys(rows.order)
        return [blank | features for features in feature_dicts(rows)]

    def _new_avro_encoder(
        self, id_type: type, features: Sequence[tuple[Feature, type]]
    ) -> Callable[[list[Event]], list[bytes]]:
        from stream_gnb.formats.avro_writer import avro_writer  # It needs an extra.

        mapping = self._mapping
        fields = {mapping.id: id_type, "features": dict(features), mapping.label: str}
        weight = {mapping.weight: float} if mapping.weight else {}
        return avro_writer(self._registry, f"{self._topic}-value", fields | weight)


def to_send(batch: Batch) -> Ints:
    """The good events and late labels. A default event cannot say that it updates or deletes a row."""
    chosen = np.isin(batch.kinds, (Kind.EVENT, Kind.INSERT, Kind.LABEL))
    chosen[list(batch.faults)] = False
    return np.flatnonzero(chosen)


def as_toml(tables: dict[str, dict[str, Any]]) -> Iterator[str]:
    for table, settings in tables.items():
        if settings:
            yield f"[{table}]"
        for key, value in settings.items():
            text = json.dumps(value, ensure_ascii=False)
            yield f"{key} = " + "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
