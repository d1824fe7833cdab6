"""Lets a kernel take all of its arrays as one address.

Unpacking dozens of arrays from Python on each call costs more than predicting a row does. So they
are unpacked once, by `store_job`, and each call reads them back with `load_job`.
"""

from typing import Any

import numba
from numba import extending

from stream_gnb.model import layout as at
from stream_gnb.model.arrays import allocate


def _job_type() -> Any:
    parts = (at.Counts, at.Evidence, at.Calibration, at.Adaptation)
    scratch = (at.Work, at.CalibratedWork, at.AdaptiveWork)
    state = at.State(at.Constants(0.0, 0.0, at.NO_FLOATS), *(allocate(kind, None) for kind in parts))  # type: ignore[arg-type]
    return numba.typeof(at.Job(state, *(allocate(kind, None) for kind in scratch), at.NO_INPUTS))  # type: ignore[arg-type, call-arg]


JOB, AHEAD_WORK = _job_type(), numba.typeof(allocate(at.AheadWork, None))
intrinsic: Any = extending.intrinsic


@intrinsic
def load_job(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], context.get_value_type(JOB).as_pointer()))

    return JOB(address), generate


@intrinsic
def _store(_: Any, address: Any, job: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        assert context.get_abi_sizeof(arguments[1].type) <= at.JOB_BYTES
        builder.store(arguments[1], builder.inttoptr(arguments[0], arguments[1].type.as_pointer()))

    return numba.void(address, job), generate


def store_job(address: int, job: at.Job) -> None:
    _store(address, job)
