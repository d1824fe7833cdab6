"""The bytes of a model file: a fixed header, then MessagePack. docs/model.md describes the format."""

import struct
import zlib
from typing import Any

import msgspec
import numpy as np

from stream_gnb.errors import ModelFileError
from stream_gnb.model import layout as at
from stream_gnb.model.accumulator import Accumulator, Clock
from stream_gnb.model.layout import Floats
from stream_gnb.model.names import Feature, Label, as_label
from stream_gnb.model.settings import ModelSettings, checked_settings

MAGIC = b"\x89SGNB\r\n\x1a"
VERSION = 1
HEADER = struct.Struct("<8sIQI")  # Magic, version, the body's length, the body's CRC-32.


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    settings: ModelSettings
    clock: Clock | None
    classes: list[Label]
    features: list[Feature]
    categories: list[tuple[Feature, Label]]
    arrays: dict[str, bytes]
    metadata: dict[str, Any]


def encode(accumulator: Accumulator, metadata: dict[str, Any]) -> bytes:
    body = msgspec.msgpack.encode(
        _Body(
            settings=accumulator.settings,
            clock=accumulator.clock,
            classes=list(accumulator.classes),
            features=list(accumulator.features),
            categories=accumulator.categories(),
            arrays={name: array.astype("<f8").tobytes() for name, array in _stored(accumulator).items()},
            metadata=metadata,
        )
    )
    return HEADER.pack(MAGIC, VERSION, len(body), zlib.crc32(body)) + body


def decode(data: bytes, name: str) -> tuple[Accumulator, dict[str, Any]]:
    body = _checked_body(data, name)
    try:
        return _restored(msgspec.msgpack.decode(body, type=_Body))
    except (msgspec.DecodeError, ValueError, KeyError, RecursionError) as error:
        raise ModelFileError(
            f"{name} is damaged: its contents are not a model's. Use another copy."
        ) from error


def _checked_body(data: bytes, name: str) -> bytes:
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise ModelFileError(f"{name} is not a stream-gnb model. Use a file written by save, run or export.")
    if len(data) < HEADER.size:
        raise ModelFileError(f"{name} is truncated: it has only {len(data)} bytes. Use another copy.")
    _, version, length, checksum = HEADER.unpack_from(data)
    if version > VERSION:
        raise ModelFileError(f"{name} is in format {version}, from a newer release. Upgrade stream-gnb.")
    body = data[HEADER.size :]
    if len(body) < length:
        raise ModelFileError(
            f"{name} is truncated: it has {len(data):,} of {HEADER.size + length:,} bytes. Use another copy."
        )
    if version < 1 or len(body) > length or zlib.crc32(body) != checksum:
        raise ModelFileError(f"{name} is damaged: its checksum does not match. Use another copy.")
    return body


def _stored(accumulator: Accumulator) -> dict[str, Floats]:
    """Views of what is saved, without spare room and without what the settings give."""
    state = accumulator.state
    arrays = {
        "cells": state.cells[:, :, : len(accumulator.columns)],
        "weights": state.weights,
        "tallies": state.tallies[:, : accumulator.slot_count],
        "clock": state.scalars[at.NOW : at.LAST_LABEL],
    }
    if accumulator.settings.adaptive:
        arrays["mixer"] = state.scalars[at.LAST_LABEL :]
        arrays |= {name: getattr(state, name) for name in ("transitions", "samples", "sample_scores")}
    return arrays


def _restored(body: _Body) -> tuple[Accumulator, dict[str, Any]]:
    accumulator = Accumulator(checked_settings(**body.settings.arguments()))
    _check_sizes(body)
    accumulator.clock = body.clock
    accumulator.grow(map(as_label, body.classes), body.features, body.categories)
    if list(accumulator.classes) != body.classes or accumulator.categories() != body.categories:
        raise ValueError("names repeat or are out of order")
    for name, array in _stored(accumulator).items():
        array[...] = np.frombuffer(body.arrays[name], "<f8").reshape(array.shape)
    _check_values(accumulator)
    return accumulator, body.metadata


def _check_sizes(body: _Body) -> None:
    """Before allocating: a short file with many names must not ask for a huge array."""
    classes = len(body.classes)
    per_class = len(body.features) + len(body.categories) + (classes if body.settings.adaptive else 0)
    if 8 * classes * per_class > sum(map(len, body.arrays.values())):
        raise ValueError("the arrays are too short")


def _check_values(accumulator: Accumulator) -> None:
    """The kernels trust the state, and use two of its scalars as indices."""
    state, scalars = accumulator.state, accumulator.state.scalars
    amounts = (
        state.cells[:, at.COUNT],
        state.cells[:, at.M2],
        state.weights,
        state.tallies,
        state.transitions,
    )
    if not (
        all(np.isfinite(array).all() for array in state)
        and all((array >= 0).all() for array in amounts)
        and scalars[at.ORIGIN] <= scalars[at.NOW]
        and -1 <= scalars[at.LAST_LABEL] < len(accumulator.classes)
        and 0 <= scalars[at.NEWEST] < at.SAMPLES
    ):
        raise ValueError("a value is out of range")
