"""The fit with every penalised coefficient at rest: where paths start and alpha_max comes from."""

from dataclasses import replace
from functools import partial

import numpy as np

from distsparse.arrays import Floats
from distsparse.certificate import Certificate, certify
from distsparse.engine.refine import Stopping, refine
from distsparse.engine.track import Track
from distsparse.engine.trail import Trail
from distsparse.penalties import L1L2, ColumnSettings
from distsparse.penalties.composite import CompositePenalty
from distsparse.problem import Point, Problem
from distsparse.solvers.base import Solver, Workspace

_TOL = 1e-10  # alpha_max should not depend on the user's tolerance
_NO_PULL = 1e-12  # of the Lasso's alpha_max: all that is left if the null directions fit everything
_ITERATIONS, _STRETCH = 1000, 20


def with_best_intercept(problem: Problem, coef: Floats) -> Point:
    shift, expansion = problem.settle_intercept(problem.predict(coef, 0.0))
    return Point(problem, coef, shift, expansion)


def fit_free_columns(
    problem: Problem,
    settings: ColumnSettings,
    solver: Solver,
    rng: np.random.Generator,
    stopping: Stopping,
) -> tuple[Trail, Floats]:
    """The null model, and the vector whose products with the columns are their pulls there."""
    factor, _, lower, upper = settings[:4]
    movable, resting = lower < upper, np.clip(0.0, lower, upper)
    free, penalised = movable & (factor == 0.0), movable & (factor > 0.0)
    counts = np.array([np.count_nonzero(free), np.count_nonzero(penalised)])
    # With nothing penalised, the fit itself is the place to solve for them.
    if not problem.matrix.features.reduce(counts).all():
        free[:] = False
    columns = np.flatnonzero(free | (resting != 0.0))
    rest, zeros = resting[columns], np.zeros(columns.size)
    low, high = (np.where(free[columns], bound[columns], rest) for bound in (lower, upper))
    part = problem.take(columns, L1L2().bind(ColumnSettings(zeros, zeros, low, high)))
    found = _solve(with_best_intercept(part, rest), solver, rng, stopping, _ITERATIONS)
    return Trail.of(found.point, np.inf), -found.dual


def _solve(
    start: Point, solver: Solver, rng: np.random.Generator, stopping: Stopping, iterations: int
) -> Certificate:
    stopping = replace(stopping, tol=min(_TOL, stopping.tol))
    return refine(certify(start), solver, Workspace(rng), stopping, iterations).certificate


def _fit_null_directions(
    track: Track, pull: Floats, solver: Solver, rng: np.random.Generator, stopping: Stopping
) -> Floats:
    """Move the start to the best point at which no norm acts, such as one level for a chain."""
    problem, start = track.problem, track.start
    penalty, once = problem.penalty, problem.matrix.comm.once
    assert isinstance(penalty, CompositePenalty)
    # With an L1 term, only unpenalised columns are free, and they are fitted already.
    if penalty.plain.terms.l1.any() or not (
        alpha := once(lambda: penalty.null_directions().nnz and penalty.ample_alpha(pull))
    ):
        return pull
    point, last_gap = Point(problem.at(2.0 * alpha), start.on(problem), start.intercept), np.inf
    for _ in range(_ITERATIONS // _STRETCH):
        found = _solve(point, solver, rng, stopping, _STRETCH)
        point, own, noise = found.point, found.point.problem, found.noise
        # At so large an alpha, the norms' rounding may be most of the gap.
        is_solved = found.gap <= max(_TOL * found.objective, stopping.floor, 10.0 * noise)
        if not is_solved and found.gap > 0.5 * last_gap:
            break
        last_gap = found.gap
        if is_solved:
            if once(partial(own.penalty.value, point.coef)) <= 100.0 * noise:
                break
            point, last_gap = (
                Point(problem.at(4.0 * own.alpha), point.coef, point.intercept),
                np.inf,
            )
    track.start, track.pull = Trail.of(point, np.inf), found.pull
    return found.pull


def top_alphas(
    track: Track,
    settings: ColumnSettings,
    is_needed: bool,
    solver: Solver,
    rng: np.random.Generator,
    stopping: Stopping,
) -> tuple[float | None, float]:
    """alpha_max, or None if there is none or it is costly and not needed; and the Lasso's."""
    problem, pull, (factor, scale, lower, upper) = track.problem, track.pull, settings[:4]
    penalty, penalised = (
        problem.penalty.relaxed() or problem.penalty,
        (lower < upper) & (factor > 0),
    )
    assert pull is not None
    if not isinstance(penalty, CompositePenalty):
        entry = penalty.entry_alphas(pull)
    elif is_needed:
        balanced = _fit_null_directions(track, pull, solver, rng, stopping)
        entry = problem.matrix.comm.once(lambda: penalty.entry_alphas(balanced))
    else:
        entry = np.full(pull.size, np.inf)
    lasso_entry = np.divide(np.abs(pull), factor * scale, out=np.zeros(pull.size), where=penalised)
    local = [
        np.max(entry, where=penalised, initial=0.0),
        lasso_entry.max(initial=0.0),
        (penalised & ((lower > 0.0) | (upper < 0.0))).any(),
    ]
    alpha_max, lasso, excludes_zero = problem.matrix.features.reduce(
        np.array(local), np.maximum
    ).tolist()
    alpha_max *= alpha_max > _NO_PULL * lasso or penalty.screens
    return alpha_max if np.isfinite(alpha_max) and not excludes_zero else None, lasso
