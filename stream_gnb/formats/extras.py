"""The libraries of Avro and Protobuf are optional."""

from collections.abc import Iterator
from contextlib import contextmanager

from stream_gnb.errors import InvalidSetting


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Goes around imports. The error stops the command, since no record is at fault."""
    try:
        yield
    except ImportError:
        raise InvalidSetting(
            f"{extra.title()} needs libraries that are missing. Run: pip install 'stream-gnb[{extra}]'"
        ) from None
