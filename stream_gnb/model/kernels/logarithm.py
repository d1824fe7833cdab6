"""A logarithm for lanes. The library's takes one number at a time."""

import math

from stream_gnb.model.kernels.jit import fused
from stream_gnb.model.kernels.lanes import Number, split


@fused
def log(value: Number) -> Number:
    """For a positive, normal number. It is right to about 1e-15."""
    mantissa, power = split(value)
    # log(m) = 2 * atanh(s) = 2 * (s + s^3 / 3 + s^5 / 5 + ...)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    s2 = s * s
    s4 = s2 * s2
    even = 2.0 + s4 * (2 / 5 + s4 * (2 / 9 + s4 * (2 / 13 + s4 * (2 / 17))))
    odd = 2 / 3 + s4 * (2 / 7 + s4 * (2 / 11 + s4 * (2 / 15)))
    return power * math.log(2.0) + s * (even + s2 * odd)
