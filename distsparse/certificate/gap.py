"""The gap between a point and a feasible dual point made from the loss's slopes there.

For a dual vector a that sums to zero (with an intercept), its pull v = -X'a, and any t >= 0,

    gap = [loss(z) + loss*(t a) - t a.z] + [penalty(w) + penalty*(t v) - t v.w]

is at least objective(w) - optimum. Each bracket is non-negative, so nothing large cancels.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.certificate.projection import project
from distsparse.losses.base import loss_duality_terms, traits
from distsparse.penalties import BoundPenalty
from distsparse.penalties.composite import CompositePenalty
from distsparse.penalties.concave import ConcavePenalty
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
    noise: float = 0.0  # in the objective, from rounding the coefficients, where that matters


def certify(point: Point) -> Certificate:
    """Certify a point for its own problem, which may be a working set's."""
    point = point.settled()
    problem, expansion = point.problem, point.expansion
    dual, pull = expansion.balanced_slopes(), -point.gradient
    if _is_lopsided(point):
        return _measure(point, dual, pull, [0.0])
    # A loss with corners may bend sharply or not at all, which says nothing of its slopes' size.
    has_corners = traits(problem.loss).piecewise or not traits(problem.loss).smooth
    curvature = 1.0 if has_corners else expansion.total_curvature / problem.outputs
    unit = _NEGLIGIBLE * np.sqrt(2.0 * expansion.loss * curvature)
    negligible = unit * np.sqrt(problem.variance)
    if isinstance(problem.penalty, CompositePenalty):
        return _certify_split(point, problem.penalty, dual, pull, negligible)
    flat, projected = np.zeros(pull.size, dtype=bool), np.full(pull.size, np.inf)
    for _ in range(_PROJECTIONS):
        # A projection can turn the pull on a column at its bound inwards; it is then flat too.
        flat |= problem.penalty.flat(point.coef, pull, negligible)
        settled = np.where(flat, 0.0, pull)
        is_settled = (np.abs(pull - settled) <= 0.1 * negligible).all()
        # Where the loss bends in too few rows, no projection can remove the pull.
        has_hope = (np.abs(pull - settled) <= np.maximum(0.1 * projected, 0.1 * negligible)).all()
        offer = np.append(problem.penalty.dual_scales(point.coef, settled), [is_settled, has_hope])
        *scales, all_settled, all_hope = problem.matrix.features.reduce(offer, np.minimum)
        if all_settled:
            return _measure(point, dual, settled, scales)
        if not all_hope:
            break
        size = problem.matrix.features.sum(pull[flat] @ (pull / problem.variance)[flat])
        projected[flat] = np.sqrt(size * problem.variance[flat])
        # Steps that chased the pull below its rounding would only amplify that.
        reduction = np.clip(1e-3 * unit / np.sqrt(size + 1e-300), _NEGLIGIBLE, 1e-2)
        dual = project(point, dual, pull[flat], np.flatnonzero(flat), reduction)
        pull = -problem.matrix.rmatvec(dual)
    return _measure(point, dual, pull, [0.0])


def _is_lopsided(point: Point) -> bool:
    """Whether the slopes pull on the intercept, with no curvature by which to balance them."""
    problem, expansion = point.problem, point.expansion
    if expansion.total_curvature or not problem.fit_intercept:
        return False
    samples = problem.matrix.samples
    size = samples.sum(np.abs(samples.own(expansion.slopes)).sum())
    return abs(expansion.total_slope) > 1e-13 * size


def _certify_split(
    point: Point, penalty: CompositePenalty, dual: Floats, pull: Floats, negligible: Floats
) -> Certificate:
    """The conjugate of a sum is at most that of its parts, however the pull is split among them."""
    problem, directions = point.problem, point.problem.matrix.comm.once(penalty.null_directions)
    features, allowed = problem.matrix.features, 0.1 * (abs(directions).T @ negligible)
    rough = features.comm.once(partial(penalty.split, point.coef, pull, _curvatures(point)))
    for _ in range(_PROJECTIONS):
        excess = directions.T @ (pull - penalty.scale * rough.plain)
        worst = float(features.agree((np.abs(excess) / (allowed + 1e-300)).max(initial=0.0)))
        if worst <= 1.0:
            split, rest = features.comm.once(partial(penalty.mended, rough, pull))
            scales = features.agree(penalty.split_scales(point.coef, split)).tolist()
            found = _measure(point, dual, pull - rest, scales, (penalty.plain, split.plain))
            return replace(found, noise=features.comm.agree(penalty.rounding(point.coef)))
        dual = project(point, dual, excess, directions, max(0.1 / worst, _NEGLIGIBLE))
        pull = -problem.matrix.rmatvec(dual)
    return _measure(point, dual, pull, [0.0])


def _curvatures(point: Point) -> Floats:
    """Roughly the loss's second derivative in each coefficient."""
    problem = point.problem
    return (point.expansion.total_curvature / problem.outputs or 1.0) * problem.variance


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


def _measure(
    point: Point,
    dual: Floats,
    pull: Floats,
    scales: list[float],
    part: tuple[BoundPenalty, Floats] | None = None,
) -> Certificate:
    """`part` is the only part of the penalty with a conjugate above 0, and its share of pull."""
    if isinstance(point.problem.penalty, ConcavePenalty):
        return _stationarity(point, point.problem.penalty, dual, pull)
    problem, coef, expansion = point.problem, point.coef, point.expansion
    penalty, scales = problem.penalty, list(dict.fromkeys(scales))
    alignment, (curved, share) = float(pull @ coef), part or (penalty, pull)
    local = [curved.conjugate(scale * share) - scale * alignment for scale in scales]
    value, nonzeros, *penalty_terms = problem.matrix.features.reduce(
        np.array([penalty.value(coef), np.count_nonzero(coef), *local])
    ).tolist()
    samples = problem.matrix.samples
    vectors = [samples.own(each) for each in (problem.y, problem.weights, expansion.z, dual)]
    local = [loss_duality_terms(problem.loss, *vectors, scale) for scale in scales]
    loss_terms = samples.reduce(np.array(local)).tolist()
    objective = expansion.loss + value
    gaps = [
        objective + ours + theirs for ours, theirs in zip(loss_terms, penalty_terms, strict=True)
    ]
    # No objective is negative, so it bounds its own error when no dual point does better.
    offers = [(_MARGIN * gap, t) for gap, t in zip(gaps, scales, strict=True) if not np.isnan(gap)]
    best, scale = min([(objective, 0.0), *offers])
    gap = max(best, 0.0) + _ROUNDING * objective
    return Certificate(point, dual, pull, objective, float(gap), int(nonzeros), scale)


def _stationarity(point: Point, penalty: ConcavePenalty, dual: Floats, pull: Floats) -> Certificate:
    """In place of a gap: a measure that, like one, shrinks in step with the unmet pulls."""
    coef, expansion = point.coef, point.expansion
    local = [penalty.unrest(coef, pull, _curvatures(point)), np.count_nonzero(coef)]
    unrest, nonzeros = point.problem.matrix.features.reduce(np.array(local)).tolist()
    unrest += abs(expansion.intercept_step * expansion.total_slope)
    measure = float(np.sqrt(unrest * point.objective))
    return Certificate(point, dual, pull, point.objective, measure, int(nonzeros), 1.0)


def gap_on_all(objective: float, gap: float, alpha: float, largest_entry: float) -> float:
    """A working set's gap, given the largest entry alpha outside it under the same dual point.

    Shrinking that point until nothing enters keeps at least that share of the dual objective,
    which is concave and 0 at 0.
    """
    share = (1.0 - _ROUNDING) * alpha / largest_entry if largest_entry > alpha else 1.0
    return share * gap + (1.0 - share) * objective
