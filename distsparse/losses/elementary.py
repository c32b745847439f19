"""exp and log as branch-free polynomials: a call to the C library would stop loops vectorising."""

import math

import numpy as np

from distsparse.jit import inline

_LN2 = math.log(2.0)
_EXP_SERIES = tuple(1.0 / math.factorial(power) for power in range(16))
_ATANH_SERIES = tuple(2.0 / power for power in range(1, 32, 2))


@inline
def _polynomial(c: tuple[float, ...], x: float) -> float:
    """Sixteen terms, lowest power first, spelled out: an inner loop would stop vectorising too."""
    x4 = (x * x) * (x * x)
    total = c[12] + x * (c[13] + x * (c[14] + x * c[15]))
    total = c[8] + x * (c[9] + x * (c[10] + x * c[11])) + x4 * total
    total = c[4] + x * (c[5] + x * (c[6] + x * c[7])) + x4 * total
    return c[0] + x * (c[1] + x * (c[2] + x * c[3])) + x4 * total


@inline
def exp_of_negative(x: float) -> float:
    """exp(x) for x <= 0, no smaller than exp(-700)."""
    x = -700.0 if x < -700.0 else x
    doublings = np.int32(x * (1.0 / _LN2) - 0.5)
    power = np.int64((np.int64(doublings) + 1023) << 52).view(np.float64)
    return _polynomial(_EXP_SERIES, x - doublings * _LN2) * power


@inline
def log1p_of_unit(x: float) -> float:
    """log(1 + x) for 0 <= x <= 1."""
    ratio = x / (2.0 + x)
    return ratio * _polynomial(_ATANH_SERIES, ratio * ratio)


@inline
def x_log_x(x: float) -> float:
    """x log(x) for x >= 0."""
    bits = np.float64(x).view(np.int64)
    mantissa = np.int64((bits & 0xFFFFFFFFFFFFF) | 0x3FF0000000000000).view(np.float64)
    return x * (((bits >> 52) - 1023) * _LN2 + log1p_of_unit(mantissa - 1.0))
