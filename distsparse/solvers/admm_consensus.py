"""Consensus ADMM: each rank fits its own rows, tied to the coefficients that all agree on.

Vectors here hold the coefficients and then the intercept of the centred columns. A rank's
`anchor` is the agreed vector plus its scaled dual variable.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from distsparse.arrays import Floats
from distsparse.problem import Curvature, Expansion, Point
from distsparse.problem.linear_system import conjugate_gradients, hessian_inverse
from distsparse.solvers.admm_common import Accelerator, curvature_for_rho, is_time_to_review
from distsparse.solvers.anderson import record
from distsparse.solvers.base import NO_WORSE, Step

_RELAXATION = 1.6
_EVEN_SAY = 0.3
_DEPTH = 11
_NEWTON_STEPS, _CG_STEPS, _CG_REDUCTION = 5, 10, 0.03
_TRUSTED_MOVE = 0.5  # a quadratic model of the loss holds for predictions that move less


class Centred:
    """One rank's share of the loss, in the centred coordinates."""

    def __init__(self, point: Point, curvature: Curvature) -> None:
        problem, comm = point.problem, point.problem.matrix.comm
        self.center, self.rows = curvature.center, np.broadcast_to(curvature.rows, problem.y.size)
        self.problem = replace(problem, matrix=problem.matrix.alone())
        self.metric = np.append(problem.penalty.metric(curvature.diagonal), curvature.total)
        # A rank has more say in the columns where it has more of the curvature, as on sorted rows.
        (sums, squares), total = problem.matrix.block.moments(curvature.rows), self.rows.sum()
        own = np.maximum(squares - self.center * (2.0 * sums - self.center * total), 0.0)
        say = np.append(own, total) + _EVEN_SAY * self.metric / comm.size
        self.rho = self.metric * say / comm.allreduce(say)

    def join(self, coef: Floats, intercept: float) -> Floats:
        return np.append(coef, intercept + self.center @ coef)

    def split(self, vector: Floats) -> tuple[Floats, float]:
        return vector[:-1], vector[-1] - self.center @ vector[:-1]

    def forward(self, vector: Floats) -> Floats:
        coef, intercept = self.split(vector)
        return self.problem.matrix.matvec(coef) + intercept

    def backward(self, slopes: Floats) -> Floats:
        total = slopes.sum() if self.problem.fit_intercept else 0.0
        return np.append(self.problem.matrix.rmatvec(slopes) - total * self.center, total)


class Local(Protocol):
    """A `Centred` that can solve its local problem. Its state is linear, so it can be mixed."""

    def start(self, point: Point) -> Floats: ...

    def adopt(self, other: Centred, state: Floats) -> Floats:
        """Another's state, after the curvature has changed."""

    def solve(self, target: Floats, state: Floats) -> tuple[Floats, Floats]:
        """Roughly minimise loss + rho (. - target)^2 / 2, and give the next state too."""


class NewtonLocal(Centred):
    """Damped Newton steps. Its state is the last solution."""

    def __init__(self, point: Point, curvature: Curvature) -> None:
        super().__init__(point, curvature)
        own = Curvature.under(self.problem, rows := point.expansion.curvatures)
        self._inverse = hessian_inverse(self.problem, rows, own.center, own.diagonal, self.rho[:-1])
        self._lift_stiffness = own.total + self.rho[-1]

    def start(self, point: Point) -> Floats:
        return self.join(point.coef, point.intercept)

    def adopt(self, other: Centred, state: Floats) -> Floats:
        return self.join(*other.split(state))

    def solve(self, target: Floats, state: Floats) -> tuple[Floats, Floats]:
        own = self._prox(target, state)
        return own, own

    def _prox(self, target: Floats, vector: Floats) -> Floats:
        problem, rho = self.problem, self.rho
        z = problem.predict(*self.split(vector))
        for _ in range(_NEWTON_STEPS):
            here = problem.expand(z)
            step = self._newton_step(here, rho * (target - vector))
            if problem.loss.quadratic:
                return vector + step
            change, before = self.forward(step), here.loss + 0.5 * rho @ (vector - target) ** 2
            for size in 0.5 ** np.arange(30):
                tie = 0.5 * rho @ (vector + size * step - target) ** 2
                if problem.loss_at(z + size * change) + tie <= before * NO_WORSE:
                    break
            vector, z = vector + size * step, z + size * change
            if np.abs(change).max(initial=0.0) <= _TRUSTED_MOVE:
                break
        return vector

    def _newton_step(self, here: Expansion, pull: Floats) -> Floats:
        return conjugate_gradients(
            lambda step: (
                self.backward(self.problem.bend(here, self.forward(step))) + self.rho * step
            ),
            pull - self.backward(here.slopes),
            lambda residual: np.append(
                self._inverse(residual[:-1]), residual[-1] / self._lift_stiffness
            ),
            self.problem.matrix.features,
            _CG_REDUCTION,
            _CG_STEPS,
        )


def consensus_steps(start: Point, make: Callable[[Point, Curvature], Local]) -> Iterator[Step]:
    problem, point = start.problem, start
    comm, size = problem.matrix.comm, start.coef.size + 1
    curvature = curvature_for_rho(start)
    local: Any = make(start, curvature)
    state, agreed = local.start(start), local.join(start.coef, start.intercept)
    anchor = agreed - local.backward(start.expansion.slopes) / local.rho
    mean = comm.allreduce(local.rho * anchor) / local.metric
    accelerator = Accelerator(_DEPTH, 2 * size + state.size, size)
    for rounds in itertools.count():
        agreed = mean.copy()
        agreed[:-1] = problem.prox(mean[:-1], local.metric[:-1])
        point = Point(problem, *local.split(agreed))
        if rounds:
            yield Step(point, accelerator.distance)

        if (
            is_time_to_review(rounds)
            and (new := curvature_for_rho(point, curvature)) is not curvature
        ):
            old, local, curvature = local, make(point, new), new
            # The dual variables keep their meaning while rho and the centring change.
            dual = old.rho * (anchor - agreed)
            dual[:-1] += dual[-1] * (old.center - local.center)
            agreed, state = local.join(*old.split(agreed)), local.adopt(old, state)
            anchor = agreed + dual / local.rho
            accelerator = Accelerator(_DEPTH, 2 * size + state.size, size)

        own, state = local.solve(2.0 * agreed - anchor, state)
        anchor = anchor + _RELAXATION * (own - agreed)
        record(accelerator.history, (own - agreed) * np.sqrt(local.rho))
        summed = comm.allreduce(np.concatenate([local.rho * anchor, accelerator.history.newest]))
        joined = np.concatenate([anchor, summed[:size] / local.metric, state])
        anchor, mean, state = np.split(
            accelerator.following(joined, summed[size:]), [size, 2 * size]
        )
