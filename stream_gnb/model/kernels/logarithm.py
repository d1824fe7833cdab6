"""A logarithm that vectorises. The library's would make every loop over features go one at a time."""

import math

import numpy as np

from stream_gnb.model.kernels.jit import fused

_ONE, _ROOT_HALF = (int(np.float64(value).view(np.int64)) for value in (1.0, math.sqrt(0.5)))
_MANTISSA = 2**52 - 1
_TWO_TO_52 = int(np.float64(2.0**52).view(np.int64))


@fused
def log(value: float) -> float:
    """For a positive, normal number. It is right to about 1e-15."""
    # value = mantissa * 2^power, with the mantissa within a factor of the root of 2 from 1.
    bits = np.float64(value).view(np.int64) + (_ONE - _ROOT_HALF)
    mantissa = np.int64((bits & _MANTISSA) + _ROOT_HALF).view(np.float64)
    # AVX2 cannot convert integers to floats, so the exponent's bits are put inside one.
    power = np.int64(((bits >> 52) & 0xFFF) | _TWO_TO_52).view(np.float64) - (2.0**52 + 1023.0)
    # log(m) = 2 * atanh(s) = 2 * (s + s^3 / 3 + s^5 / 5 + ...)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    s2 = s * s
    s4 = s2 * s2
    even = 2.0 + s4 * (2 / 5 + s4 * (2 / 9 + s4 * (2 / 13 + s4 * (2 / 17))))
    odd = 2 / 3 + s4 * (2 / 7 + s4 * (2 / 11 + s4 * (2 / 15)))
    return power * math.log(2.0) + s * (even + s2 * odd)
