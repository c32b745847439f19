"""Preconditioned conjugate gradients, for vectors that may be split among ranks."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from distsparse.arrays import Floats
from distsparse.matrix.sharded import Axis
from distsparse.problem.problem import Problem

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


def hessian_inverse(
    problem: Problem, rows: Floats, center: Floats, diagonal: Floats, ridge: Floats | float
) -> Operator:
    """A preconditioner: the inverse of ridge plus the Hessian of this rank's columns.

    `center` and `diagonal` are the columns' under `rows`. Many columns get the diagonal alone.
    """
    matrix, count, scale = problem.matrix, center.size, np.sqrt(diagonal + ridge)
    total, stored = matrix.samples.complete(
        np.array([matrix.samples.subtotal(rows), matrix.block.stored])
    )
    if not 1 < count <= matrix.affordable_gram_columns(int(stored)) // 2:
        return lambda residual: residual / scale**2
    local = matrix.block.gram(rows, np.arange(count), 0, scale, np.float64)
    means = np.sqrt(total) * center / scale
    gram = matrix.samples.complete(local) - np.outer(means, means)
    # Identical columns make it singular, and centring it costs digits.
    gram[np.diag_indices(count)] += ridge / scale**2 + 1e-12 * (count + means @ means)
    factor = cho_factor(gram, check_finite=False)
    return lambda residual: cho_solve(factor, residual / scale, check_finite=False) / scale
