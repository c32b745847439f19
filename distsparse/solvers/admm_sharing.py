"""Sharing ADMM: each rank fits its own columns to predictions that the loss's prox proposes.

`anchor` is the predictions plus the scaled dual variable; rho is one number for each row.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from distsparse.losses.base import loss_prox
from distsparse.problem import Curvature, Point
from distsparse.solvers.admm_common import Accelerator, curvature_for_rho, is_time_to_review
from distsparse.solvers.anderson import record
from distsparse.solvers.base import Step, Workspace
from distsparse.solvers.coordinate_descent import LocalDescent

_DEPTH = 21
_PASSES = 4


def sharing_steps(start: Point, workspace: Workspace) -> Iterator[Step]:
    problem, point = start.problem, start
    matrix, count, n_rows = problem.matrix, start.coef.size, problem.y.size
    descend, ranks = LocalDescent(problem, workspace), matrix.comm.size
    coef, intercept, z = start.coef, start.intercept, start.expansion.z
    dual, proposal = start.expansion.slopes, z.copy()
    curvature: Curvature | None = None
    message = np.empty(n_rows + 1)
    for rounds in itertools.count():
        if (curvature is None or is_time_to_review(rounds)) and (
            new := curvature_for_rho(point, curvature)
        ) is not curvature:
            curvature = new
            # Each rank must take its step as if all others took the same: it sees ranks * rho.
            rho = np.broadcast_to(curvature.rows, n_rows) / ranks
            anchor = z + np.divide(dual, rho, out=np.zeros(n_rows), where=rho > 0.0)
            accelerator = Accelerator(_DEPTH, count + 1 + 2 * n_rows, 2 * n_rows)
        assert curvature is not None

        loss_prox(problem.loss, problem.y, problem.weights, anchor, rho, proposal)
        dual = rho * (anchor - proposal)
        slopes = dual + rho * (z - proposal)
        total_slope = float(slopes.sum())
        new_coef = descend(curvature, slopes, total_slope, coef, _PASSES, message[:n_rows])
        message[-1] = curvature.center @ (new_coef - coef)
        summed = matrix.features.complete(message)
        lift = -ranks * total_slope / curvature.total if problem.fit_intercept else 0.0
        lift -= summed[-1]
        new_z, intercept = z + summed[:n_rows] + lift * (rho > 0.0), intercept + lift
        point = Point(problem, new_coef, intercept)

        root = np.sqrt(rho)
        record(accelerator.history, np.concatenate([root * (new_z - z), root * (z - proposal)]))
        state = np.concatenate([new_coef, [intercept], new_z, anchor + new_z - proposal])
        state = accelerator.following(state, matrix.samples.reduce(accelerator.history.newest))
        coef, intercept = state[:count], state[count]
        z, anchor = state[count + 1 :].reshape(2, n_rows)
        yield Step(point, accelerator.distance)
