"""Predictions and dead letters as JSON."""

import base64
from collections.abc import Iterator
from functools import lru_cache
from itertools import repeat
from typing import Any

import msgspec

from stream_gnb.formats.records import Reject
from stream_gnb.model import Coded, Floats
from stream_gnb.plan.values import label_text
from stream_gnb.stream.outcome import Outcome

MOST_DEAD_LETTER_BYTES = 900_000  # Under a broker's default limit on a message, with room for a key.
LONGEST_DEAD_LETTER_KEY = 10_000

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
    group: str | None = None
    kept: dict[str, Any] | None = None
    reasons: dict[str, float] | None = None


def encode_predictions(
    outcome: Outcome, topic: str | None = None, partition: int | None = None, group: str | None = None
) -> list[bytes]:
    """One JSON object per prediction. Without a topic, its source is a line."""
    predictions, positions, kept = outcome.predictions, outcome.positions.tolist(), outcome.kept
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
        repeat(group),
        map(dict, map(zip, repeat(list(kept)), zip(*kept.values(), strict=True))) if kept else repeat(None),
        repeat(None) if predictions.reasons is None else predictions.reasons.dicts(),
    )
    return list(map(_encode, documents))


def dead_letter_key(reject: Reject) -> bytes | None:
    """The record's key, unless that could make the letter too large to send."""
    return reject.key if len(reject.key or b"") <= LONGEST_DEAD_LETTER_KEY else None


def encode_dead_letter(reject: Reject, topic: str, partition: int) -> bytes:
    """The record is under "value" if it is text, else under "value_base64". A huge one is cut short."""
    head: dict[str, Any] = {
        "reason": reject.reason,
        "kind": reject.kind,
        "source": _Offset(topic, partition, reject.position),
    }
    if dead_letter_key(reject) != reject.key:
        head["key_dropped"] = True
    if reject.headers and sum(map(len, reject.headers.values())) <= LONGEST_DEAD_LETTER_KEY:
        head["headers_base64"] = reject.headers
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
