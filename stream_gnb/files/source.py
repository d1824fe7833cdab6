"""A file, a gzip file or a pipe, as blocks of whole lines."""

import codecs
import gzip
import io
import os
import select
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from stream_gnb.formats.contents import Block, UnreadableFile
from stream_gnb.formats.json_records import MOST_RECORD_BYTES

BLOCK_BYTES = 2 * 2**20
# Each column of a block has a cost of its own, so after a block of a few long lines comes a larger one.
_LONG_LINE_BYTES, _LARGER_BY = 2**14, 3

# How long a pipe may take to fill a block. The first block makes the plan, so it gets longer.
_FIRST_WAIT_SECONDS = 0.2
_LATER_WAIT_SECONDS = 0.005


class Source:
    """Bytes to read once."""

    def __init__(self, stream: Any, suffix: str, *, piped: bool, live: bool, path: Path | None) -> None:
        self.suffix = suffix  # Of the file's name, as it would be unpacked.
        self.piped = piped
        self.live = live  # Take what has arrived, and never wait for a full block.
        self.path = path  # None unless the bytes can be read again from there
        self.ended = False
        self._stream = stream

    def starts_with(self, *signatures: bytes) -> bool:
        with self._clear_errors():
            return bool(self._stream.peek(8).startswith(signatures))

    def blocks(self, encoding: str) -> Iterator[Block]:
        decoder = io.IncrementalNewlineDecoder(
            codecs.getincrementaldecoder(encoding)("surrogateescape"), translate=True
        )
        line, unfinished, wait = 1, "", _FIRST_WAIT_SECONDS
        size = BLOCK_BYTES
        while not self.ended:
            with self._clear_errors():
                text = unfinished + decoder.decode(self._read(size, wait), final=self.ended)
            if line == 1:
                text = text.removeprefix("\ufeff")
            if self.ended and text and not text.endswith("\n"):
                text += "\n"
            end = text.rfind("\n") + 1
            # An endless line must not fill the memory. What is kept of it is still long enough to be refused.
            unfinished = text[end : end + MOST_RECORD_BYTES + 1]
            if end:
                block, count = Block(text[:end], line), text.count("\n")
                line, wait = line + count, _LATER_WAIT_SECONDS
                size = BLOCK_BYTES * (_LARGER_BY if end > count * _LONG_LINE_BYTES else 1)
                yield block

    def _read(self, most: int, wait: float) -> bytes:
        if not self.live:
            data: bytes = self._stream.read(most)
            self.ended = len(data) < most
            return data
        parts = [self._stream.read1(most)]
        size, deadline = len(parts[0]), time.monotonic() + wait
        while parts[-1] and size < most and self._arrives_before(deadline):
            parts.append(self._stream.read1(most))
            size += len(parts[-1])
        self.ended = not parts[-1]
        return b"".join(parts)

    def _arrives_before(self, deadline: float) -> bool:
        wait = deadline - time.monotonic()
        return os.name == "posix" and wait > 0 and bool(select.select([self._stream], [], [], wait)[0])

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise UnreadableFile(
                f"The gzip data is damaged or cut short ({error}). Copy or export the file again."
            ) from None
        except UnicodeError as error:
            raise UnreadableFile(f"The text does not fit `encoding` ({error}).") from None


@contextmanager
def open_source(path: str | os.PathLike[str]) -> Iterator[Source]:
    """Open a path, or standard input for "-"."""
    with ExitStack() as stack:
        stream: Any
        if path == "-":
            if sys.stdin is None:
                raise UnreadableFile("It is closed. Pipe the rows in, or pass a file's path.")
            file, stream = None, sys.stdin.buffer
            if not hasattr(stream, "peek"):
                stream = io.BufferedReader(stream)
                stack.callback(stream.detach)
        else:
            file = Path(path)
            stream = stack.enter_context(file.open("rb"))
        piped = not stream.seekable()
        suffix = Path(os.fspath(path).lower().removesuffix(".gz")).suffix
        source = Source(stream, suffix, piped=piped, live=piped, path=None if piped else file)
        if source.starts_with(b"\x1f\x8b"):
            unpacked = stack.enter_context(gzip.GzipFile(fileobj=stream))
            source = Source(unpacked, suffix, piped=piped, live=False, path=None)
        yield source
