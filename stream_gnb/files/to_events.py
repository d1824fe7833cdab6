"""Write a file's rows as the events that `serve` reads."""

import json
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from stream_gnb.events import MISSING_WORDS, Batch, EventMapping, id_text
from stream_gnb.files.plan import FEATURE_ROLES, Plan
from stream_gnb.files.roles import Role
from stream_gnb.model import Rows

_encode = msgspec.json.Encoder().encode


def event_mapping(plan: Plan, missing: tuple[str, ...]) -> EventMapping:
    """The default mapping, unless the file has weights, or a feature whose name that mapping reserves."""
    roots = {name.partition(".")[0] for name in plan.having(*FEATURE_ROLES)}
    id, label = (f"_{role}" if role in roots else role.value for role in (Role.ID, Role.LABEL))
    weight = plan.column(Role.WEIGHT) and ("_weight" if "weight" in roots else "weight")
    return EventMapping(id=id, label=label, weight=weight, missing=missing)


def serve_settings(plan: Plan, mapping: EventMapping) -> list[str]:
    """The lines of TOML without which `serve` would not read the events as `run` reads the file."""
    tables: dict[str, dict[str, Any]] = {
        "model": {"categorical": plan.categorical} if plan.categorical else {},
        "events": {
            key: value
            for key, default in {
                "id": "id",
                "label": "label",
                "weight": None,
                "missing": MISSING_WORDS,
            }.items()
            if (value := getattr(mapping, key)) != default
        },
    }
    lines = []
    for table, settings in tables.items():
        if settings:
            lines += [f"[{table}]", *(f"{key} = {_toml(value)}" for key, value in settings.items())]
    return lines


def encode_events(batch: Batch, mapping: EventMapping) -> Iterator[tuple[bytes | None, bytes]]:
    """Each row's key, which is its id, and its event. A row that is not queried is a late label."""
    rows = batch.rows
    for id, features, label, weight, queried in zip(
        repeat(None) if batch.ids is None else batch.ids,
        _features(rows),
        repeat(None) if rows.labels is None else rows.labels.tolist(),
        repeat(None) if rows.weights is None else rows.weights.tolist(),
        repeat(True) if rows.queried is None else rows.queried.tolist(),
        strict=False,
    ):
        parts = {mapping.id: id, "features": features if queried else None, mapping.label: label}
        if mapping.weight:
            parts[mapping.weight] = weight
        key = None if (text := id_text(id)) is None else text.encode()
        yield key, _encode({name: part for name, part in parts.items() if part is not None})


def _features(rows: Rows) -> list[dict[Any, Any]]:
    """A missing number is written as null."""
    values = rows.values.tolist()
    if rows.starts is None or rows.columns is None:
        features = [dict(zip(rows.names, row, strict=True)) for row in values]
    else:
        names = np.array(rows.names, object)[rows.columns].tolist()
        spans = map(slice, rows.starts[:-1].tolist(), rows.starts[1:].tolist())
        features = [dict(zip(names[span], values[span], strict=True)) for span in spans]
    for name, column in rows.categories.items():
        for row, value in zip(features, column.tolist(), strict=True):
            row[name] = value
    return features


def _toml(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)
