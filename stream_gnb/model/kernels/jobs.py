"""Lets a kernel take all of its arrays as one address.

Unpacking two dozen arrays from Python on each call costs more than predicting a row does. So they
are unpacked once, by `store_job`, and each call reads them back with `load_job`.
"""

from typing import Any

import numba
import numpy as np
from numba import extending

from stream_gnb.model.layout import JOB_BYTES, NO_BOOLS, NO_FLOATS, NO_INTS, Inputs, State, Work, new_work


def _job_type() -> Any:
    line, table, cube, codes = NO_FLOATS, np.zeros((1, 1)), np.zeros((1, 1, 1)), np.zeros((1, 1), np.int64)
    state = State(cube, line, line, table, line, table, table, cube)
    inputs = Inputs(line, NO_INTS, NO_INTS, codes, NO_INTS, line, line, NO_BOOLS, NO_INTS, table, 0, 0, 0)
    return numba.typeof((state, new_work(state), inputs))


JOB = _job_type()
intrinsic: Any = extending.intrinsic


@intrinsic
def load_job(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], context.get_value_type(JOB).as_pointer()))

    return JOB(address), generate


@intrinsic
def _store(_: Any, address: Any, job: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        assert context.get_abi_sizeof(arguments[1].type) <= JOB_BYTES
        builder.store(arguments[1], builder.inttoptr(arguments[0], arguments[1].type.as_pointer()))

    return numba.void(address, job), generate


def store_job(address: int, job: tuple[State, Work, Inputs]) -> None:
    _store(address, job)
