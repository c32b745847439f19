"""Preconditioned conjugate gradients, for vectors that may be split among ranks."""

from collections.abc import Callable

import numpy as np

from distsparse.arrays import Floats
from distsparse.matrix.sharded import Axis

Operator = Callable[[Floats], Floats]


def conjugate_gradients(
    apply: Operator, right: Floats, precondition: Operator, axis: Axis, reduction: float, steps: int
) -> Floats:
    """Solve apply(x) = right until the residual's preconditioned norm has shrunk by `reduction`."""
    solution, residual = np.zeros_like(right), right
    direction = precondition(residual)
    size = axis.dot(residual, direction)
    goal = size * reduction**2
    for _ in range(steps):
        if size <= goal:
            break
        image = apply(direction)
        bend = axis.dot(direction, image)
        if not bend > 0.0:
            break
        solution = solution + (size / bend) * direction
        residual = residual - (size / bend) * image
        preconditioned = precondition(residual)
        previous, size = size, axis.dot(residual, preconditioned)
        direction = preconditioned + (size / previous) * direction
    return solution
