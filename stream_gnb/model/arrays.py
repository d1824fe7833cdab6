"""Makes, copies and names the arrays of `layout`, by the axes that they state."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from stream_gnb.model.layout import Axis, Ints

Part = TypeVar("Part", bound=tuple[Any, ...])
Sizes = Mapping[Axis, int]
Places = Mapping[Axis, Sequence[int]]  # Along each axis: where each of a source's names is in a target.


def allocate(kind: type[Part], sizes: Sizes | None) -> Part:
    """A part, all zeros. Without sizes it is one that the model does not use, and its arrays are empty."""
    if sizes is None:
        return _unused(kind)
    return kind(*(_zeros(dtype, [_size(axis, sizes) for axis in axes]) for dtype, axes in _arrays_of(kind)))


def paired(source: Part, target: Part, places: Places) -> Iterator[tuple[str, Any, NDArray[Any], Any]]:
    """Each array's name, its used part in the source, the target's array, and that part's index there."""
    kind: Any = type(source)
    for name, (_, axes), ours, theirs in zip(kind._fields, _arrays_of(kind), target, source, strict=True):
        picks = [places[axis] if isinstance(axis, Axis) else range(_size(axis, {})) for axis in axes]
        yield name, theirs[tuple(slice(len(pick)) for pick in picks)], ours, index_of(*picks)


def copy(source: Part, target: Part, places: Places) -> None:
    for _, values, array, index in paired(source, target, places):
        array[index] = values


def index_of(*picks: Sequence[int]) -> Any:
    """An index for these positions along each axis. Slices are far quicker, where they will do."""
    plain = [isinstance(pick, range) or pick == list(range(len(pick))) for pick in picks]
    if plain.count(False) > 1:
        return np.ix_(*(np.array(pick, np.int64) for pick in picks))
    return tuple(slice(len(pick)) if is_plain else pick for pick, is_plain in zip(picks, plain, strict=True))


def named_views(part: tuple[Any, ...], sizes: Sizes) -> Iterator[tuple[str, NDArray[Any], tuple[Any, ...]]]:
    """Every field of a part under a name such as "cells.log.mean", without spare room, and with its axes."""
    kind: Any = type(part)
    for name, (dtype, axes), array in zip(kind._fields, _arrays_of(kind), part, strict=True):
        if dtype.names:
            yield from ((f"{name}.{field}", array[field], ()) for field in dtype.names)
            continue
        choices: list[Any] = [
            list(enumerate(axis)) if isinstance(axis, tuple) else [(slice(_size(axis, sizes)), "")]
            for axis in axes
        ]
        rest = tuple(axis for axis in axes if not isinstance(axis, tuple))
        for choice in product(*choices):
            index, words = zip(*choice, strict=True)
            yield ".".join([name, *filter(None, words)]), array[index], rest


@cache
def _arrays_of(kind: type) -> list[tuple[np.dtype[Any], tuple[Any, ...]]]:
    """Each array's type and axes."""
    found: list[tuple[np.dtype[Any], tuple[Any, ...]]] = []
    for hint in kind.__annotations__.values():
        axes = hint.__metadata__
        if isinstance(axes[0], dict):
            found.append((np.dtype(list(axes[0].items()), align=True), (1,)))
        else:
            found.append((np.dtype(np.int64 if hint.__origin__ == Ints else np.float64), axes))
    return found


@cache
def _unused(kind: Any) -> Any:
    return kind(*(np.zeros([0] * len(axes), dtype) for dtype, axes in _arrays_of(kind)))


def _size(axis: Any, sizes: Sizes) -> int:
    return sizes[axis] if isinstance(axis, Axis) else len(axis) if isinstance(axis, tuple) else axis


def _zeros(dtype: np.dtype[Any], shape: list[int]) -> NDArray[Any]:
    size = math.prod(shape)
    if size < 32:
        return np.zeros(shape, dtype)
    # Start on a cache line, so that no vector load straddles two.
    room = np.zeros(size + 8, dtype)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + size].reshape(shape)
