"""The kernels check no index. So every way in is tried with numba's own checks turned on."""

import os
import subprocess
import sys

import numpy as np
import pytest

from stream_gnb import StreamingGNB
from stream_gnb.model import Coded, Rows


@pytest.mark.parametrize("calibrated", [False, True])
def test_no_way_in_takes_a_kernel_out_of_bounds(calibrated, pytestconfig):
    result = subprocess.run(
        [sys.executable, "-m", "tests.model.every_way_in", str(calibrated)],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-3000:]


@pytest.mark.parametrize("names", [["a", "b", "a"], [1, "b", True]])
def test_a_sparse_row_with_one_name_twice_is_refused_and_the_others_are_learned(names):
    model = StreamingGNB()
    columns, starts = np.array([0, 1, 0, 2, 1, 1, 2]), np.array([0, 2, 4, 6, 7])
    model.learn_one({names[0]: 0}, "x")
    _, refused = model.process_rows(
        Rows(names, np.ones(7), labels=Coded.of("xxxx"), columns=columns, starts=starts), {}
    )
    assert [(row, "twice" in fault.reason) for row, fault in refused.items()] == [(1, True), (2, True)]
    assert model.weight("x", names[0]) == 3


@pytest.mark.parametrize(
    "fields",
    [
        {"columns": np.array([0, 2])},
        {"columns": np.array([-1, 0])},
        {"starts": np.array([0, 3])},
        {"starts": np.array([0, 3, 2])},
        {"starts": None},
        {"weights": np.ones(2)},
        {"labels": Coded.of("xy")},
    ],
)
def test_rows_whose_arrays_do_not_fit_never_reach_a_kernel(fields):
    rows = Rows(["a", "b"], np.ones(2), columns=np.array([0, 1]), starts=np.array([0, 2]))
    for name, value in fields.items():
        setattr(rows, name, value)
    with pytest.raises(ValueError, match="do not fit"):
        StreamingGNB().process_rows(rows, {})
