"""Making a dual point orthogonal to the directions that nothing penalises or bounds."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Floats
from distsparse.problem import Curvature, Point
from distsparse.problem.linear_system import conjugate_gradients, hessian_inverse


def project(
    point: Point, dual: Floats, excess: Floats, directions: Any, reduction: float
) -> Floats:
    """Move `dual` as a Newton step in some directions would move the loss's slopes.

    `directions` are column numbers, or the columns of a sparse matrix; `excess` is the pull along
    each. Weighting the move by the curvatures keeps it in the domain of the conjugate near the
    optimum. The step is found by conjugate gradients, so no column leaves its rank.
    """
    problem, expansion, rows = point.problem, point.expansion, point.expansion.curvatures
    columns = np.unique(directions.tocoo().row) if sp.issparse(directions) else directions
    is_all = sp.issparse(directions) and 2 * columns.size > point.coef.size
    part = problem if is_all else problem.take(columns, problem.penalty)
    matrix, curvature = part.matrix, Curvature.under(part, rows)
    if sp.issparse(directions):
        basis = directions if is_all else directions.tocsr()[columns]
        diagonal = (basis * basis).T @ curvature.diagonal

        def precondition(residual: Floats) -> Floats:
            return residual / diagonal
    else:
        basis = None
        precondition = hessian_inverse(part, rows, curvature.center, curvature.diagonal, 0.0)  # type: ignore[assignment]

    def response(step: Floats) -> Floats:
        step = step if basis is None else basis @ step
        summed = matrix.features.complete(
            np.append(matrix.block.matvec(step), curvature.center @ step)
        )
        return problem.bend(expansion, summed[:-1] - summed[-1])

    def apply(step: Floats) -> Floats:
        image = matrix.rmatvec(response(step))
        return image if basis is None else basis.T @ image

    steps = 100 + 5 * int(matrix.features.sum(excess.size))
    step = conjugate_gradients(apply, excess, precondition, matrix.features, reduction, steps)
    return dual + response(step)
