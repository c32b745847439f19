"""Parallel coordinate descent on feature shards."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from distsparse.arrays import Floats
from distsparse.errors import InputError
from distsparse.problem import Curvature, Point
from distsparse.problem.curvature import drift, guarded_rows
from distsparse.solvers.anderson import History, extrapolate, record
from distsparse.solvers.base import NO_WORSE, Solver, Step, Task, Workspace, require_count
from distsparse.solvers.coordinate_descent import LocalDescent
from distsparse.solvers.hydra_sampled import sampled_steps

_STEP_SIZES = 0.5 ** np.arange(11)
_DEPTH = 21
_PATIENCE = 10  # rounds without a gain before the acceleration starts afresh
_CAUTION = 0.25
_STALE = 0.05
# One local pass a round is quickest on easy problems. Those that prove hard get more.
_TRIAL_ROUNDS, _TRIAL_GAIN, _MOST_PASSES = 8, 0.01, 4


@dataclass(frozen=True)
class Hydra(Solver):
    """Each rank improves its own columns, and one sum of predictions joins their work.

    By default a rank makes `local_passes` over its columns each round (one, or four once that
    proves slow), and the joint step is safeguarded and accelerated.

    Giving `tau` selects the published method instead: a round updates `tau` random columns on each
    rank, with the safe step sizes of `safe_steps`. `accelerated=True` makes that Hydra², restarted
    as the gap falls.
    """

    local_passes: int | None = None
    tau: int | None = None
    safe_steps: Literal["spectral", "sparsity"] | None = None
    accelerated: bool = False

    name = "hydra"
    layouts = ("features",)
    descends = True

    def __post_init__(self) -> None:
        require_count("local_passes", self.local_passes)
        require_count("tau", self.tau)
        if self.safe_steps not in (None, "spectral", "sparsity"):
            raise InputError(
                f"safe_steps must be 'spectral' or 'sparsity', not {self.safe_steps!r}"
            )
        if self.tau is None and (self.accelerated or self.safe_steps):
            raise InputError(
                "accelerated and safe_steps belong to the sampled method: give tau too"
            )
        if self.tau and self.local_passes:
            raise InputError("give local_passes for the default method or tau for the sampled one")

    def obstacle(self, task: Task, layout: str) -> str | None:
        is_plain = task.penalty.separable and task.penalty.convex
        if self.tau and not (is_plain and np.isfinite(task.loss.max_curvature)):
            return "sample columns with tau"
        return super().obstacle(task, layout)

    def steps(self, start: Point, workspace: Workspace) -> Iterator[Step]:
        if self.tau:
            spectral = self.safe_steps != "sparsity"
            return sampled_steps(start, workspace.rng, self.tau, spectral, self.accelerated)
        return _local_steps(start, workspace, self.local_passes)


def _local_steps(start: Point, workspace: Workspace, passes: int | None) -> Iterator[Step]:
    problem = start.problem
    matrix, count, n_rows = problem.matrix, start.coef.size, problem.y.size
    descend, samples = LocalDescent(problem, workspace), matrix.samples
    has_weight = problem.row_weights > 0.0
    # A state is the coefficients, the intercept and the predictions, end to end.
    best, objective = _join(start.coef, start.intercept, start.expansion.z), start.objective
    trial, history = best.copy(), History.empty(_DEPTH, best.size, samples.own(problem.y).size)
    curvature = Curvature.of_data(problem) if problem.loss.quadratic else None
    message, idle = np.empty(n_rows + _STEP_SIZES.size), 0
    workspace.kept = passes or workspace.kept or 1
    for rounds in itertools.count():
        coef, z = trial[:count], trial[count + 1 :]
        expansion = problem.expand(z)
        rows = guarded_rows(problem, expansion, _CAUTION)
        if curvature is None or drift(problem, curvature.rows, rows) > _STALE:
            curvature = Curvature.under(problem, rows)

        new = descend(
            curvature,
            expansion.slopes,
            expansion.total_slope,
            coef,
            workspace.kept,
            message[:n_rows],
        )
        message[n_rows:] = [
            problem.penalty.value(best[:count] + size * (new - best[:count]))
            for size in _STEP_SIZES
        ]
        summed = matrix.features.complete(np.append(message, curvature.center @ (new - coef)))
        lift = -expansion.total_slope / curvature.total if problem.fit_intercept else 0.0
        lift -= summed[-1]
        change = summed[:n_rows] + lift * has_weight
        trial = _join(new, trial[count] + lift, z + change)

        idle += 1
        for size, penalty in zip(_STEP_SIZES, summed[n_rows:-1], strict=True):
            candidate = trial.copy() if size == 1.0 else best + size * (trial - best)
            value = problem.loss_at(candidate[count + 1 :]) + penalty
            if value <= objective * NO_WORSE:
                best, objective, idle = candidate, value, 0
                break

        record(history, samples.own(change * np.sqrt(curvature.rows)))
        history.newest[:] = samples.reduce(history.newest)
        distance = np.sqrt(history.newest[history.recorded[0] % _DEPTH])
        extrapolate(history, trial)
        if rounds == 0:
            first_distance = distance
        on_trial = rounds == _TRIAL_ROUNDS and not passes and workspace.kept < _MOST_PASSES
        if on_trial and matrix.comm.agree(bool(distance > _TRIAL_GAIN * first_distance)):
            workspace.kept, history.recorded[0] = _MOST_PASSES, 0
        if idle >= _PATIENCE:
            trial, history.recorded[0], idle = best.copy(), 0, 0
        yield Step(Point(problem, problem.penalty.clip(best[:count]), best[count]), distance)


def _join(coef: Floats, intercept: float, z: Floats) -> Floats:
    return np.concatenate([coef, [intercept], z])
