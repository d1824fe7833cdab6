"""The bytes of a model file: a fixed header, then MessagePack. docs/model.md describes the format."""

import struct
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from stream_gnb.errors import ModelFileError, quoted
from stream_gnb.model import arrays, format_1
from stream_gnb.model import layout as at
from stream_gnb.model.accumulator import Accumulator, Clock
from stream_gnb.model.layout import Axis, Floats
from stream_gnb.model.names import Label, as_feature, as_label
from stream_gnb.model.settings import ModelSettings, checked_settings

MAGIC = b"\x89SGNB\r\n\x1a"
VERSION = 2
HEADER = struct.Struct("<8sIQI")  # Magic, version, the body's length, the body's CRC-32.


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    settings: ModelSettings
    clock: Clock | None
    classes: list[Label]
    features: list[Any]
    categories: list[tuple[Any, Label]]
    arrays: dict[str, bytes]
    metadata: dict[Any, Any]


def encode(model: Accumulator, metadata: dict[Any, Any]) -> bytes:
    _check_metadata(metadata)
    body = msgspec.msgpack.encode(
        _Body(
            settings=model.settings,
            clock=model.clock,
            classes=list(model.classes),
            features=list(model.features),
            categories=model.categories(),
            arrays={name: array[part].astype("<f8").tobytes() for name, array, part in _stored(model)},
            metadata=metadata,
        )
    )
    return HEADER.pack(MAGIC, VERSION, len(body), zlib.crc32(body)) + body


def decode(data: bytes, name: str) -> tuple[Accumulator, dict[Any, Any]]:
    version, body = _checked_body(data, name)
    try:
        return _restored(version, msgspec.msgpack.decode(body, type=_Body))
    except (msgspec.DecodeError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise ModelFileError(
            f"{name} is damaged: its contents are not a model's. Use another copy."
        ) from error


def _check_metadata(metadata: dict[Any, Any]) -> None:
    """What is saved must load."""
    try:
        msgspec.msgpack.decode(msgspec.msgpack.encode(metadata), type=dict)
    except (msgspec.MsgspecError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ModelFileError(
            f"The model's metadata cannot be saved ({quoted(str(error))[1:-1]}). "
            "Keep to a dict of text, numbers, lists and dicts."
        ) from None


def _checked_body(data: bytes, name: str) -> tuple[int, bytes]:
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
    return version, body


def _stored(model: Accumulator) -> Iterator[tuple[str, Floats, Any]]:
    """Each array's name, a view of it, and the index of what is saved: of a symmetric one, a triangle."""
    sizes = model.used
    triangle = (..., np.tri(sizes[Axis.JOINT], dtype=np.bool_))
    for part_name, part in model.parts().items():
        for name, array, axes in arrays.named_views(part, sizes):
            yield f"{part_name}.{name}", array, triangle if axes.count(Axis.JOINT) == 2 else ...


def _restored(version: int, body: _Body) -> tuple[Accumulator, dict[Any, Any]]:
    model = Accumulator(checked_settings(**body.settings.arguments()))
    stored = {name: np.frombuffer(data, "<f8") for name, data in body.arrays.items()}
    _check_sizes(body)
    if not all(np.isfinite(array).all() for array in stored.values()):
        raise ValueError("a value is not finite")
    if version == 1:
        stored = format_1.migrated(stored, len(body.classes), len(model.slots), model.settings.adaptive)
    model.clock = body.clock
    categories = [(as_feature(_tupled(name)), as_label(value)) for name, value in body.categories]
    features = [name if type(name) is int else as_feature(_tupled(name)) for name in body.features]
    if model.settings.calibrated:
        model.state.evidence.joint["ended"] = stored["evidence.joint.ended"]
    model.grow(map(as_label, body.classes), features, categories)
    if (list(model.classes), list(model.features), model.categories()) != (
        body.classes,
        features,
        categories,
    ):
        raise ValueError("names repeat or are out of order")
    _check_indices(model, stored)
    for name, array, part in _stored(model):
        values = np.reshape(stored[name], array[part].shape)
        with np.errstate(invalid="ignore"):  # A count too large for an integer is only a wrong count.
            array[part] = values
        if part is not ...:
            array.swapaxes(-1, -2)[part] = values
    _check_values(model)
    return model, body.metadata


def _tupled(name: Any) -> Any:
    """MessagePack gives a tuple back as a list."""
    return tuple(map(_tupled, name)) if isinstance(name, list) else name


def _check_sizes(body: _Body) -> None:
    """Before allocating: a short file with many names must not ask for a huge array."""
    classes = len(body.classes)
    per_class = len(body.features) + len(body.categories) + (classes if body.settings.adaptive else 0)
    if 8 * classes * per_class > sum(map(len, body.arrays.values())):
        raise ValueError("the arrays are too short")


def _check_indices(model: Accumulator, stored: dict[str, Floats]) -> None:
    """The kernels use these two numbers as indices, and check neither."""
    if model.settings.calibrated:
        width = stored["evidence.joint.width"].item()
        if (
            not 0
            <= width
            <= min(model.capacity[Axis.JOINT], len(model.columns))
            * (not model.state.evidence.joint["ended"][0])
        ):
            raise ValueError("the covariances are wider than the model")
        model.state.evidence.joint["width"] = width
    if model.settings.adaptive and not 0 <= stored["adaptation.pace.newest"].item() < at.SAMPLES:
        raise ValueError("the newest sample is outside the ring")


def _check_values(model: Accumulator) -> None:
    counts, clock = model.state.counts, model.state.counts.clock[0]
    amounts = (
        counts.cells[:, at.COUNT :: 2],  # COUNT and M2.
        model.state.evidence.cells[:, :, at.COUNT :: 2],
        counts.totals,
        counts.tallies,
        counts.category_totals,
        model.state.adaptation.transitions,
    )
    if clock["origin"] > clock["now"] or any((array < 0).any() for array in amounts):
        raise ValueError("a value is out of range")
