"""Gaussian Naive Bayes that learns one observation at a time."""

from typing import TYPE_CHECKING, Any

from stream_gnb.errors import (
    IncompatibleModels,
    InvalidObservation,
    InvalidSetting,
    ModelFileError,
    StreamGNBError,
    UnknownName,
)

if TYPE_CHECKING:
    from stream_gnb.model import StreamingGNB

__all__ = [
    "IncompatibleModels",
    "InvalidObservation",
    "InvalidSetting",
    "ModelFileError",
    "StreamGNBError",
    "StreamingGNB",
    "UnknownName",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `stream-gnb --help` does not wait for numpy.
    if name == "StreamingGNB":
        from stream_gnb.model import StreamingGNB

        return StreamingGNB
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
