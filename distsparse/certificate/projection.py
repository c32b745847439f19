"""Making a dual point orthogonal to the columns that nothing penalises or bounds."""

from distsparse.arrays import Floats, Indices
from distsparse.problem import Curvature, Problem
from distsparse.problem.linear_system import conjugate_gradients, hessian_inverse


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
    precondition = hessian_inverse(part, rows, curvature.center, curvature.diagonal, 0.0)
    step = conjugate_gradients(apply, pull[flat], precondition, matrix.features, 1e-11, steps)
    return dual + response(step)
