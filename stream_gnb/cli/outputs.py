"""Keep a command from writing over what it reads."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from stream_gnb.errors import InvalidSetting


def protect_inputs(output: str, file: str, model: Path | None, config: Path | None) -> None:
    written = _identity(sys.stdout if output == "-" else output)
    inputs = {"the input": sys.stdin if file == "-" else file, "the model": model, "the settings": config}
    for what, source in inputs.items():
        if source is not None and written is not None and _identity(source) == written:
            raise InvalidSetting(f"The predictions would overwrite {what}. Give --output another path.")


def _identity(file: Any) -> object:
    """The same for every name of one file, and None for a pipe or a terminal."""
    is_path = isinstance(file, str | Path)
    with suppress(OSError, ValueError):
        if is_path and not Path(file).exists():
            return Path(file).resolve()
        status = Path(file).stat() if is_path else os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None
