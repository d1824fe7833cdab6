"""The kernels' machine code, loaded from the cache or compiled on first use.

Kernels are called without numba's dispatcher, which would cost more than a row does. So nothing
checks the arrays: they must be contiguous and of the types in `layout`.
"""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from stream_gnb.model import layout as at
from stream_gnb.model.accumulator import Accumulator
from stream_gnb.model.layout import Floats, Inputs

# Models refer to these by name. One that held a kernel would lead River's measure of memory into numba.
STEPS: dict[str, Callable[[int, int, int], int]] = {}


class LoadedJob:
    """A model's arrays and some rows, ready for the kernels. Valid until the model's arrays move."""

    def __init__(self, model: Accumulator, inputs: Inputs) -> None:
        self.inputs = inputs
        self.arrays = at.Job(model.state, *model.scratch, inputs)  # The kernels hold only their addresses.
        self._memory = np.empty(at.JOB_BYTES // 8, np.int64)
        self.address = self._memory.ctypes.data
        _compiled("store_job")(self.address, self.arrays)

    def joint_log_likelihoods(self, rows: int) -> None:
        _compiled("joint_log_likelihoods")(self.address, rows)


def step_for(model: Accumulator, sparse: bool) -> str:
    """The name in `STEPS` of the kernel for this model and kind of rows."""
    adaptive = model.settings.adaptive
    # An empty model has nothing to gather. Its first query should not compile a kernel of its own.
    plain = ("plain_step", sparse and bool(model.classes), adaptive)
    variant: Any = ("calibrated_step", adaptive) if model.settings.calibrated else plain
    STEPS[name := sys.intern(str(variant))] = _compiled(*variant)
    return name


def any_too_large(values: Floats) -> bool:
    return bool(_compiled("any_over")(values.ravel("K"), at.LARGEST_VALUE))


def ahead_kernel() -> Callable[[int, at.AheadWork, int, int, int], bool]:
    return _compiled("predict_ahead")


def usable_cores() -> int:
    """Those of this process, or NUMBA_NUM_THREADS, which joblib lowers in its workers."""
    import numba

    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@cache
def _compiled(name: str, *variant: bool) -> Callable[..., Any]:
    # Imported here because numba is slow to import, and reading a model file does not need it.
    import numba

    from stream_gnb.model.kernel_cache import KernelCache
    from stream_gnb.model.kernels import jit, jobs, loading
    from stream_gnb.model.kernels.calibrated.ahead import predict_ahead
    from stream_gnb.model.kernels.calibrated.step import calibrated_step
    from stream_gnb.model.kernels.plain.densities import joint_log_likelihoods
    from stream_gnb.model.kernels.plain.step import plain_step

    integer, real = numba.int64, numba.float64
    function: Any
    function, signature = {
        "calibrated_step": (calibrated_step, (integer,) * 3),
        "predict_ahead": (predict_ahead, (integer, jobs.AHEAD_WORK, integer, integer, integer)),
        "plain_step": (plain_step, (integer,) * 3),
        "joint_log_likelihoods": (joint_log_likelihoods, (integer,) * 2),
        "any_over": (loading.any_over, (real[::1], real)),
        "store_job": (jobs.store_job, (integer, jobs.JOB)),
    }[name]
    function = function(*variant) if variant else function
    # The name also keeps the variants' symbols apart in the process.
    function.__qualname__ = name = "_".join([name, *map(str, variant)])
    njit: Any = numba.njit
    dispatcher = njit(function, **jit.OPTIONS, nogil=function is predict_ahead)
    dispatcher._cache = KernelCache(name, dispatcher.targetctx.codegen())
    return dispatcher.compile(signature)
