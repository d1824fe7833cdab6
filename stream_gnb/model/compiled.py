"""The kernels' machine code, loaded from numba's cache or compiled on first use.

Each kernel has one signature and is called without numba's dispatcher, which would cost more than
a row does. So nothing checks the arguments: they must be contiguous and of the types in `layout`.
"""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from stream_gnb.model.layout import NO_BOOLS, NO_FLOATS, NO_INTS, Inputs, State, new_work

log = logging.getLogger("stream_gnb")


@cache
def kernel(name: str) -> Callable[..., Any]:
    """The compiled form of a function in `kernels`."""
    # Imported here because numba is slow to import, and reading a model file does not need it.
    import numba
    from numba.core import event

    from stream_gnb.model import kernels

    class Announcer(event.Listener):
        def on_start(self, _: object) -> None:
            _announce()

        def on_end(self, _: object) -> None:
            pass

    dispatcher = numba.njit(**kernels.OPTIONS, no_cfunc_wrapper=True)(getattr(kernels, name))
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        log.warning("No folder is writable, so every start compiles. Set NUMBA_CACHE_DIR to one that is.")
    with event.install_listener("numba:compile", Announcer()):
        return dispatcher.compile(tuple(map(numba.typeof, _example_arguments(name))))


@cache
def _announce() -> None:
    log.info("Compiling the kernels. This takes a few seconds, and only the first time.")


def _example_arguments(name: str) -> tuple[object, ...]:
    line, table, cube, codes = NO_FLOATS, np.zeros((1, 1)), np.zeros((1, 1, 1)), np.zeros((1, 1), np.int64)
    state = State(cube, line, line, table, line, table, table, cube)
    inputs = Inputs(line, NO_INTS, NO_INTS, codes, NO_INTS, line, line, NO_BOOLS, NO_INTS, table, 0, 0, 0)
    return {
        "step": (state, new_work(state), inputs, 0, 0, 0),
        "log_densities": (state, new_work(state), inputs, 0, table),
        "any_too_large": (line,),
    }[name]
