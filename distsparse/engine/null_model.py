"""The fit with every penalised coefficient at rest: where paths start and alpha_max comes from."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from distsparse.arrays import Floats
from distsparse.certificate import certify, certify_on_all
from distsparse.engine.refine import Stopping, refine
from distsparse.engine.setup import Setup
from distsparse.penalties import L1L2, ColumnSettings
from distsparse.problem import Point, Problem
from distsparse.solvers.base import Solver, Workspace

_TOL = 1e-10  # alpha_max should not depend on the user's tolerance
_ITERATIONS = 1000


class NullModel(NamedTuple):
    point: Point
    pull: Floats
    alpha_max: float | None  # None if no alpha makes all penalised coefficients zero
    lasso_alpha_max: float


def with_best_intercept(problem: Problem, coef: Floats) -> Point:
    shift, expansion = problem.settle_intercept(problem.predict(coef, 0.0))
    return Point(problem, coef, shift, expansion)


def fit_null_model(
    setup: Setup, resting: Point, solver: Solver, rng: np.random.Generator, stopping: Stopping
) -> NullModel:
    """Starting from `resting`, fit the unpenalised columns."""
    problem, (factor, scale, lower, upper) = setup.problem, setup.settings
    features, point = problem.matrix.features, resting
    movable = lower < upper
    free, penalised = movable & (factor == 0.0), movable & (factor > 0.0)
    counts = features.reduce(np.array([np.count_nonzero(free), np.count_nonzero(penalised)]))
    if counts.all():
        columns = np.flatnonzero(free | (resting.coef != 0.0))
        rest, zeros = resting.coef[columns], np.zeros(columns.size)
        limits = (np.where(free[columns], bound[columns], rest) for bound in (lower, upper))
        part = problem.take(columns, L1L2().bind(ColumnSettings(zeros, zeros, *limits)))
        start = certify(Point(part, rest, resting.intercept, resting.expansion))
        stopping = replace(stopping, tol=min(_TOL, stopping.tol))
        found = refine(start, solver, Workspace(rng), stopping, _ITERATIONS).certificate
        [found] = certify_on_all(problem, columns, [(1.0, found)])
        point, pull = found.point, found.pull
    else:
        pull = -point.gradient

    entry = problem.penalty.entry_alphas(pull)
    lasso_entry = np.divide(np.abs(pull), factor * scale, out=np.zeros(pull.size), where=penalised)
    local = [
        np.max(entry, where=penalised, initial=0.0),
        lasso_entry.max(initial=0.0),
        (penalised & (resting.coef != 0.0)).any(),
    ]
    alpha_max, lasso_alpha_max, excludes_zero = features.reduce(
        np.array(local), np.maximum
    ).tolist()
    exists = np.isfinite(alpha_max) and not excludes_zero
    return NullModel(point, pull, alpha_max if exists else None, lasso_alpha_max)
