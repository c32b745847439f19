"""SDCA-ADMM as published: one block a round, with the step sizes of its proof.

All ranks draw the same block number, so the method's block is the union of theirs. It runs on
centred and scaled columns, with the intercept as one more, and takes the penalty's prox whole.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from distsparse.arrays import Floats
from distsparse.problem import Point
from distsparse.solvers.admm_common import curvature_for_rho
from distsparse.solvers.admm_consensus import Centred
from distsparse.solvers.base import Step, Workspace
from distsparse.solvers.sdca_rows import RowBands, step_together

_ETA_B, _ETA_MARGIN, _GAMMA = 2.0, 1.1, 0.25
_POWER_STEPS = 20


def published_steps(start: Point, workspace: Workspace, height: int, rho: float) -> Iterator[Step]:
    """A step is as many rounds as visit each block once on average."""
    problem, rng = start.problem, workspace.rng
    comm, frame = problem.matrix.comm, Centred(start, curvature_for_rho(start))
    bands, steps = RowBands.of(problem.matrix.block, workspace, height), rho / frame.metric
    count = int(comm.allreduce(np.array([len(bands.spans)]), np.maximum)[0])

    def forward(rows: Any, vector: Floats) -> Floats:
        coef, intercept = frame.split(vector)
        return rows.rmatvec(coef) + intercept

    def backward(rows: Any, duals: Floats) -> Floats:
        total = duals.sum() if problem.fit_intercept else 0.0
        return np.append(rows.matvec(duals) - total * frame.center, total)

    def squared_norm(rows: Any) -> float:
        vector, size = rng.standard_normal(rows.shape[1]), 0.0
        for _ in range(_POWER_STEPS):
            vector = forward(rows, steps * backward(rows, vector / (size or 1.0)))
            size = float(np.linalg.norm(vector))
        return size

    own = [squared_norm(bands[at]) if at < len(bands.spans) else 0.0 for at in range(count)]
    etas, metric = _ETA_MARGIN * comm.allreduce(np.array(own)), 1.0 / (_ETA_B * steps[:-1])
    dual, vector = start.expansion.slopes.copy(), frame.join(start.coef, start.intercept)
    summed = comm.allreduce(frame.backward(dual))
    pull = np.append(-summed[:-1], 0.0)
    while True:
        for at in comm.broadcast(rng.integers(count, size=count)):
            old = summed + pull
            target = (vector - steps * old)[:-1] + pull[:-1] / metric
            coef = problem.prox(target, metric)
            pull[:-1], change = metric * (target - coef), np.zeros(vector.size)
            if at < len(bands.spans):
                span, rows = bands.spans[at], bands[at]
                z = forward(rows, vector - steps * (summed + pull))
                z += 0.0 if problem.offset is None else problem.offset[span]
                samples, changes = (problem.y[span], problem.weights[span]), np.empty(z.size)
                step_together(problem.loss, *samples, z, etas[at], dual[span], changes)
                change = backward(rows, changes)
            summed = summed + comm.allreduce(change)
            vector = vector - _GAMMA * steps * (summed + pull - (1.0 - 1.0 / count) * old)
        yield Step(Point(problem, *frame.split(np.append(coef, vector[-1]))), 0.0)
