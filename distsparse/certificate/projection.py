"""Making a dual point orthogonal to the columns that nothing penalises or bounds."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from distsparse.arrays import Floats, Indices
from distsparse.problem import Curvature, Problem
from distsparse.problem.linear_system import Operator, conjugate_gradients

_MAX_GRAM_COLUMNS = 2048


def project(problem: Problem, rows: Floats, dual: Floats, pull: Floats, flat: Indices) -> Floats:
    """Move `dual` as a Newton step in the flat columns would move the loss's slopes.

    Weighting the move by the curvatures `rows` keeps it in the domain of the conjugate near the
    optimum. The step is found by conjugate gradients, so no column leaves its rank.
    """
    part = problem.take(flat, problem.penalty)
    matrix, curvature = part.matrix, Curvature.under(part, rows)

    def response(step: Floats) -> Floats:
        local = matrix.block.matvec(step) - curvature.center @ step
        return rows * matrix.features.complete(local)

    def apply(step: Floats) -> Floats:
        return matrix.rmatvec(response(step))

    steps = 100 + 5 * int(matrix.features.sum(flat.size))
    precondition = _preconditioner(part, rows, curvature)
    step = conjugate_gradients(apply, pull[flat], precondition, matrix.features, 1e-11, steps)
    return dual + response(step)


def _preconditioner(part: Problem, rows: Floats, curvature: Curvature) -> Operator:
    """The inverse Hessian of this rank's flat columns, or its diagonal if they are many."""
    count, scale = curvature.center.size, np.sqrt(curvature.diagonal)
    if not 1 < count <= _MAX_GRAM_COLUMNS:
        return lambda residual: residual / curvature.diagonal
    local = part.matrix.block.gram(rows, np.arange(count), 0, scale, np.float64)
    center = np.sqrt(curvature.total) * curvature.center / scale
    gram = part.matrix.samples.complete(local) - np.outer(center, center)
    # Identical columns make it singular, and centring it costs digits.
    gram[np.diag_indices(count)] += 1e-12 * (count + center @ center)
    factor = cho_factor(gram, check_finite=False)
    return lambda residual: cho_solve(factor, residual / scale, check_finite=False) / scale
