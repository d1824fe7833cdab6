"""Keeps compiled kernels between runs, each in one file that is named for all that it depends on.

numba's own cache shares an index between a function's variants and writes it before the data, with no
lock, so a failed or simultaneous save can pair a variant with another's code. It also writes into the
installed package, and notices an edit to one source file only.
"""

import hashlib
import logging
import os
import pickle
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize
from platformdirs import user_cache_path

from stream_gnb.atomic import write_atomically

log = logging.getLogger("stream_gnb")

_DIGEST_BYTES = 32


class KernelCache(caching.NullCache):
    """A missing, damaged or unwritable file costs a compile, and nothing else."""

    def __init__(self, name: str, codegen: Any) -> None:
        environment = (sys.version, numba.__version__, codegen.magic_tuple(), numba.config.BOUNDSCHECK)  # type: ignore[attr-defined]
        self._key = f"{name} {environment} {_sources()}".encode()
        chosen = os.environ.get("NUMBA_CACHE_DIR")
        folder = Path(chosen, "stream-gnb") if chosen else user_cache_path("stream-gnb")
        self._path = folder / "kernels" / f"{name}-{hashlib.sha256(self._key).hexdigest()[:24]}"

    def load_overload(self, _: Any, context: Any) -> Any:
        try:
            stored = self._path.read_bytes()
        except OSError:
            stored = b""
        digest, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if digest != self._digest(code):
            _say_once(logging.INFO, "Compiling the kernels. This takes some seconds, only the first time.")
            return None
        # numba refreshes its context here, which imports all of its typing. Finished code needs none of it.
        return compiler.CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, _: Any, compiled: Any) -> None:
        code = serialize.dumps(compiled._reduce())
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._path, self._digest(code) + code)
        except OSError:
            advice = "Set NUMBA_CACHE_DIR to a folder that is."
            _say_once(
                logging.WARNING, f"{self._path.parent} is not writable, so every start compiles. {advice}"
            )

    def _digest(self, code: bytes) -> bytes:
        return hashlib.sha256(self._key + code).digest()


@cache
def _sources() -> str:
    folder = Path(__file__).parent
    paths = [folder / "layout.py", folder / "compiled.py", *sorted(folder.glob("kernels/**/*.py"))]
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).hexdigest()


@cache
def _say_once(level: int, message: str) -> None:
    log.log(level, message)
