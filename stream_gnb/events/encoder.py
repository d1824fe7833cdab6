"""Predictions and dead letters as JSON."""

import base64
from collections.abc import Iterator
from functools import lru_cache
from itertools import repeat
from typing import Any

import msgspec

from stream_gnb.events.batch import Outcome, Reject
from stream_gnb.events.values import label_text
from stream_gnb.model import Coded, Floats

MOST_DEAD_LETTER_BYTES = 900_000  # Under a broker's default limit on a message, with room for a key.

_encode = msgspec.json.Encoder().encode


class _Line(msgspec.Struct, gc=False):
    line: int


class _Offset(msgspec.Struct, gc=False):
    topic: str
    partition: int
    offset: int


class _Prediction(msgspec.Struct, gc=False, omit_defaults=True):
    id: Any
    prediction: Any
    probabilities: Any
    source: _Line | _Offset
    reasons: dict[str, float] | None = None


def encode_predictions(
    outcome: Outcome, topic: str | None = None, partition: int | None = None
) -> list[bytes]:
    """One JSON object per prediction. Without a topic, its source is a line."""
    predictions, positions = outcome.predictions, outcome.positions.tolist()
    probabilities: list[Any] = []
    for start, stop, known in predictions.segments():
        names = tuple(label_text(predictions.classes[index]) for index in known)
        probabilities += _probabilities(names, predictions.probabilities[start:stop, known])
    documents = map(
        _Prediction,
        repeat(None) if outcome.ids is None else outcome.ids,
        Coded(predictions.classes, predictions.best).tolist(),
        probabilities,
        map(_Line, positions)
        if topic is None
        else map(_Offset, repeat(topic), repeat(partition or 0), positions),
        repeat(None) if outcome.predictions.reasons is None else outcome.predictions.reasons,
    )
    return list(map(_encode, documents))


def encode_dead_letter(reject: Reject, topic: str, partition: int) -> bytes:
    """The record is under "value" if it is text, else under "value_base64". A huge one is cut short."""
    head = {
        "reason": reject.reason,
        "kind": reject.kind,
        "source": _Offset(topic, partition, reject.position),
    }
    value = reject.value
    try:
        letter = _encode(head | {"value": None if value is None else value.decode()})
        if len(letter) <= MOST_DEAD_LETTER_BYTES:
            return letter
    except UnicodeDecodeError:
        pass
    assert value is not None
    kept = value[: MOST_DEAD_LETTER_BYTES * 2 // 3]
    cut = {"truncated_from_bytes": len(value)} if len(kept) < len(value) else {}
    return _encode(head | {"value_base64": base64.b64encode(kept).decode()} | cut)


def _probabilities(names: tuple[str, ...], rows: Floats) -> Iterator[Any]:
    """Objects that encode as {name: probability}. A struct does so twice as fast as a dict."""
    if len(rows) > len(names) > 0 and (struct := _struct(names)):
        return map(struct, *rows.T.tolist())
    return map(dict, map(zip, repeat(names), rows.tolist()))


@lru_cache(maxsize=4)
def _struct(names: tuple[str, ...]) -> type | None:
    fields = {f"field{index}": name for index, name in enumerate(names)}
    try:
        return msgspec.defstruct("Probabilities", list(fields), rename=fields, gc=False)
    except ValueError:  # A name that needs escaping.
        return None
