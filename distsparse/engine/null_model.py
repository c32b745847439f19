"""The fit with every penalised coefficient at rest: where paths start and alpha_max comes from."""

from dataclasses import replace

import numpy as np

from distsparse.arrays import Floats
from distsparse.certificate import certify
from distsparse.engine.refine import Stopping, refine
from distsparse.engine.trail import Trail
from distsparse.penalties import L1L2, ColumnSettings
from distsparse.problem import Point, Problem
from distsparse.solvers.base import Solver, Workspace

_TOL = 1e-10  # alpha_max should not depend on the user's tolerance
_ITERATIONS = 1000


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
    factor, _, lower, upper = settings
    movable, resting = lower < upper, np.clip(0.0, lower, upper)
    free, penalised = movable & (factor == 0.0), movable & (factor > 0.0)
    counts = np.array([np.count_nonzero(free), np.count_nonzero(penalised)])
    # With nothing penalised, the fit itself is the place to solve for them.
    if not problem.matrix.features.reduce(counts).all():
        free[:] = False
    columns = np.flatnonzero(free | (resting != 0.0))
    rest, zeros = resting[columns], np.zeros(columns.size)
    limits = (np.where(free[columns], bound[columns], rest) for bound in (lower, upper))
    part = problem.take(columns, L1L2().bind(ColumnSettings(zeros, zeros, *limits)))
    start, stopping = (
        certify(with_best_intercept(part, rest)),
        replace(stopping, tol=min(_TOL, stopping.tol)),
    )
    found = refine(start, solver, Workspace(rng), stopping, _ITERATIONS).certificate
    return Trail.of(found.point, np.inf), -found.dual


def top_alphas(
    problem: Problem, settings: ColumnSettings, pull: Floats
) -> tuple[float | None, float]:
    """alpha_max, or None if no alpha makes all penalised coefficients zero; and the Lasso's."""
    factor, scale, lower, upper = settings
    penalised = (lower < upper) & (factor > 0.0)
    lasso_entry = np.divide(np.abs(pull), factor * scale, out=np.zeros(pull.size), where=penalised)
    local = [
        np.max(problem.penalty.entry_alphas(pull), where=penalised, initial=0.0),
        lasso_entry.max(initial=0.0),
        (penalised & ((lower > 0.0) | (upper < 0.0))).any(),
    ]
    alpha_max, lasso, excludes_zero = problem.matrix.features.reduce(
        np.array(local), np.maximum
    ).tolist()
    return alpha_max if np.isfinite(alpha_max) and not excludes_zero else None, lasso
