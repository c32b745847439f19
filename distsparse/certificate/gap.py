"""The gap between a point and a feasible dual point made from the loss's slopes there.

For a dual vector a that sums to zero (with an intercept), its pull v = -X'a, and any t >= 0,

    gap = [loss(z) + loss*(t a) - t a.z] + [penalty(w) + penalty*(t v) - t v.w]

is at least objective(w) - optimum. Each bracket is non-negative, so nothing large cancels.
"""

from dataclasses import dataclass

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.certificate.projection import project
from distsparse.losses.base import loss_duality_terms
from distsparse.problem import Point, Problem

_ROUNDING = 4 * np.finfo(float).eps
_NEGLIGIBLE = 1e-11  # a pull this far below the largest possible one is rounding
_PROJECTIONS = 8
_MARGIN = 1.0 + 1e-5  # for the negligible pulls that a projection leaves


@dataclass(frozen=True, eq=False)
class Certificate:
    point: Point
    dual: Floats
    pull: Floats
    objective: float
    gap: float
    nonzeros: int
    scale: float  # of `dual` and `pull`, for the dual point that gives the gap


def certify(point: Point) -> Certificate:
    """Certify a point for its own problem, which may be a working set's."""
    problem, expansion = point.problem, point.expansion
    dual, pull = expansion.balanced_slopes(), -point.gradient
    negligible = _NEGLIGIBLE * np.sqrt(
        2.0 * expansion.loss * expansion.total_curvature * problem.variance
    )
    flat = np.zeros(pull.size, dtype=bool)
    for _ in range(_PROJECTIONS):
        # A projection can turn the pull on a column at its bound inwards; it is then flat too.
        flat |= problem.penalty.flat(point.coef, pull, negligible)
        settled = np.where(flat, 0.0, pull)
        is_settled = (np.abs(pull - settled) <= 0.1 * negligible).all()
        offer = np.append(problem.penalty.dual_scales(point.coef, settled), is_settled)
        *scales, all_settled = problem.matrix.features.reduce(offer, np.minimum)
        if all_settled:
            return _measure(point, dual, settled, scales)
        dual = project(problem, expansion.curvatures, dual, pull, np.flatnonzero(flat))
        pull = -problem.matrix.rmatvec(dual)
    return _measure(point, dual, pull, [0.0])


def certify_on_all(
    problem: Problem, columns: Indices, found: list[tuple[float, Certificate]]
) -> list[Certificate]:
    """Extend certificates for a working set, each with its alpha, to all columns in one pass."""
    matrix, duals = problem.matrix, np.array([-certificate.dual for _, certificate in found])
    pulls = matrix.samples.complete(matrix.block.rmatmat_except(duals, columns))
    extended = []
    for (alpha, certificate), pull in zip(found, pulls, strict=True):
        inner, coef = certificate.point, np.zeros(pull.size)
        coef[columns], pull[columns] = inner.coef, certificate.pull
        point = Point(problem.at(alpha), coef, inner.intercept, inner.expansion)
        offer = point.problem.penalty.dual_scales(coef, pull)
        scales = problem.matrix.features.reduce(offer, np.minimum).tolist()
        extended.append(_measure(point, certificate.dual, pull, scales))
    return extended


def _measure(point: Point, dual: Floats, pull: Floats, scales: list[float]) -> Certificate:
    problem, coef, expansion = point.problem, point.coef, point.expansion
    penalty, scales = problem.penalty, list(dict.fromkeys(scales))
    alignment = float(pull @ coef)
    local = [penalty.conjugate(scale * pull) - scale * alignment for scale in scales]
    value, nonzeros, *penalty_terms = problem.matrix.features.reduce(
        np.array([penalty.value(coef), np.count_nonzero(coef), *local])
    ).tolist()
    local = [
        loss_duality_terms(problem.loss, problem.y, problem.weights, expansion.z, dual, scale)
        for scale in scales
    ]
    loss_terms = problem.matrix.samples.reduce(np.array(local)).tolist()
    objective = expansion.loss + value
    gaps = [
        objective + ours + theirs for ours, theirs in zip(loss_terms, penalty_terms, strict=True)
    ]
    # No objective is negative, so it bounds its own error when no dual point does better.
    offers = [(_MARGIN * gap, t) for gap, t in zip(gaps, scales, strict=True) if not np.isnan(gap)]
    best, scale = min([(objective, 0.0), *offers])
    gap = max(best, 0.0) + _ROUNDING * objective
    return Certificate(point, dual, pull, objective, float(gap), int(nonzeros), scale)


def gap_on_all(objective: float, gap: float, alpha: float, largest_entry: float) -> float:
    """A working set's gap, given the largest entry alpha outside it under the same dual point.

    Shrinking that point until nothing enters keeps at least that share of the dual objective,
    which is concave and 0 at 0.
    """
    share = (1.0 - _ROUNDING) * alpha / largest_entry if largest_entry > alpha else 1.0
    return share * gap + (1.0 - share) * objective
