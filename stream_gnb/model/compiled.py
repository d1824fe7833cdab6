"""The kernels' machine code, loaded from numba's cache or compiled on first use.

Kernels are called without numba's dispatcher, which would cost more than a row does. So nothing
checks the arrays: they must be contiguous and of the types in `layout`.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from stream_gnb.model.layout import JOB_BYTES, LARGEST_VALUE, Floats, Inputs, State, Work


class Job:
    """A model's arrays and some rows, ready for the kernels. Valid until the model gains a name."""

    def __init__(self, state: State, work: Work, inputs: Inputs, sparse: bool) -> None:
        self.inputs = inputs
        self._arrays = state, work, inputs  # The kernels hold only their addresses.
        self._memory = np.empty(JOB_BYTES // 8, np.int64)
        self.address = self._memory.ctypes.data
        _compiled("store_job")(self.address, self._arrays)
        self.step = _compiled("step", sparse, state.samples.size > 0)

    def log_densities(self, i: int, out: Floats) -> int:
        return int(_compiled("log_densities")(self.address, i, out))


def any_too_large(values: Floats) -> bool:
    return bool(_compiled("any_over")(values.ravel("K"), LARGEST_VALUE))


@cache
def _compiled(name: str, *variant: bool) -> Callable[..., Any]:
    # Imported here because numba is slow to import, and reading a model file does not need it.
    import numba

    from stream_gnb.model.kernel_cache import KernelCache
    from stream_gnb.model.kernels import entries, jit, jobs, loading

    integer, real = numba.int64, numba.float64
    function: Any
    function, signature = {
        "step": (variant and entries.stepper(*variant), (integer,) * 4),
        "log_densities": (entries.dissector(), (integer, integer, real[:, ::1])),
        "any_over": (loading.any_over, (real[::1], real)),
        "store_job": (jobs.store_job, (integer, jobs.JOB)),
    }[name]
    # The name also keeps the variants' symbols apart in the process.
    function.__qualname__ = name = "_".join([name, *map(str, variant)])
    njit: Any = numba.njit
    dispatcher = njit(function, **jit.OPTIONS, no_cfunc_wrapper=True)
    dispatcher._cache = KernelCache(name, dispatcher.targetctx.codegen())
    return dispatcher.compile(signature)
