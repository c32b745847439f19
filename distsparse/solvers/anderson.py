"""Anderson acceleration: the mix of recent states whose mixed residual is smallest."""

import math
from typing import NamedTuple

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.jit import kernel

_RIDGE = 1e-8
_BLOCK = 2048  # entries of the running sum that stay in the nearest cache


class History(NamedTuple):
    states: Floats
    residuals: Floats
    products: Floats  # inner products between the residuals
    scratch: Floats
    newest: Floats  # the latest residual's row of `products`
    recorded: Indices  # one number; setting it to 0 forgets everything

    @classmethod
    def empty(cls, depth: int, state_size: int, residual_size: int) -> "History":
        return cls(
            np.empty((depth, state_size)),
            np.empty((depth, residual_size)),
            np.empty((depth, depth)),
            np.empty((depth + 1, depth)),
            np.zeros(depth),
            np.zeros(1, dtype=np.int64),
        )


@kernel
def record(history: History, residual: Floats) -> None:
    """Add a residual and fill in `newest`, which must be summed over ranks if they split it."""
    depth = history.newest.size
    slot, count = history.recorded[0] % depth, min(history.recorded[0] + 1, depth)
    stored = history.residuals[slot]
    for i in range(residual.size):
        stored[i] = residual[i]
    for k in range(depth):
        other, total = history.residuals[k], 0.0
        for i in range(residual.size if k < count else 0):
            total += other[i] * residual[i]
        history.newest[k] = total


@kernel
def extrapolate(history: History, state: Floats) -> None:
    """Add the state that goes with the recorded residual, and overwrite it with the best mix."""
    depth = history.newest.size
    slot, count = history.recorded[0] % depth, min(history.recorded[0] + 1, depth)
    history.recorded[0] += 1
    stored = history.states[slot]
    for i in range(state.size):
        stored[i] = state[i]
    for k in range(count):
        history.products[slot, k] = history.products[k, slot] = history.newest[k]
    mix = history.scratch[depth][:count]
    if not _solve_for_mix(history.products, history.scratch, mix):
        return
    for start in range(0, state.size, _BLOCK):
        out, last = state[start : start + _BLOCK], stored[start:]
        for k in range(count):
            # Mixing differences keeps entries that never change, such as zeros and bounds, exact.
            other, share = history.states[k][start:], mix[k]
            for i in range(out.size):
                out[i] += share * (other[i] - last[i])


@kernel
def _solve_for_mix(products: Floats, factor: Floats, mix: Floats) -> bool:
    """Solve (products + ridge) mix = 1 by Cholesky's method, then scale the mix to sum to 1."""
    count = mix.size
    for row in range(count):
        for column in range(row + 1):
            rest = products[row, column] * (1.0 + _RIDGE if row == column else 1.0)
            for k in range(column):
                rest -= factor[row, k] * factor[column, k]
            factor[row, column] = (
                math.sqrt(rest) if row == column else rest / factor[column, column]
            )
        rest = 1.0
        for k in range(row):
            rest -= factor[row, k] * mix[k]
        mix[row] = rest / factor[row, row]
    total = 0.0
    for row in range(count - 1, -1, -1):
        for k in range(row + 1, count):
            mix[row] -= factor[k, row] * mix[k]
        mix[row] /= factor[row, row]
        total += mix[row]
    for row in range(count):
        mix[row] /= total
    return math.isfinite(total) and total > 0.0
