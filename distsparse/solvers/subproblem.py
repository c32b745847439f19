"""Minimising a small quadratic model plus the penalty, without touching the data."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.jit import inline, kernel
from distsparse.penalties import BoundPenalty
from distsparse.solvers.anderson import History, extrapolate, record
from distsparse.solvers.sweeps import Quadratic, Sweeper, sweep, sweeper_for, units

_DEPTH = 10
_GRADIENT_STEPS, _RELAX, _PATIENCE = 300, 0.95, 10


class Model(Quadratic, Protocol):
    @property
    def start(self) -> Floats:
        """The coefficients at which the model was made, and its state is zero."""


class Subproblem:
    """Accelerated coordinate descent that can be resumed. It never returns a worse point."""

    def __init__(self, model: Any, penalty: BoundPenalty, state_size: int) -> None:
        self.model, self._sweeper, count = model, sweeper_for(penalty, state_size), model.start.size
        self._best = np.concatenate([model.start, np.zeros(state_size)])
        self.coef, self.state = self._best[:count], self._best[count:]
        self._order, self._scratch = (
            np.arange(units(penalty, count).max(initial=-1) + 1),
            np.empty(count),
        )
        self._history = History.empty(_DEPTH, self._best.size, count)
        self._first_move = -1.0

    def descend(self, reduction: float, sweeps: int) -> bool:
        """Sweep until a move is `reduction` times the very first; say whether that was reached."""
        trial, self._history.recorded[0] = self._best.copy(), 0
        arguments = self._order, self._history, self._best, trial, self._scratch
        self._first_move, last = _descend(
            self.model, self._sweeper, *arguments, self._first_move, reduction**2, sweeps
        )
        return last <= reduction**2 * self._first_move

    def offer(self, coef: Floats) -> bool:
        """Move to `coef` if that is an improvement."""
        trial = self._best.copy()
        if better := _try(self.model, self._sweeper, coef, self._best, trial):
            self._best[:] = trial
        return better


def gradient_steps(
    apply: Callable[[Floats], Floats], model: Any, penalty: BoundPenalty, reduction: float
) -> Floats:
    """For a penalty that has only a prox: FISTA, on a model whose Hessian is `apply`."""
    metric, stiffness, momentum, goal = penalty.metric(model.diagonal), 1.0, 1.0, -1.0
    coef = ahead = model.start
    slopes = slopes_ahead = model.gradient
    least, idle = math.inf, 0
    for steps in range(_GRADIENT_STEPS):
        new = penalty.rough_prox(ahead - slopes_ahead / (stiffness * metric), stiffness * metric)
        move = new - ahead
        bend, size = apply(move), stiffness * float(metric @ move**2)
        if move @ bend > size * (1.0 + 1e-4):
            stiffness *= 2.0
            continue
        previous = 1.0 if (new - coef) @ (metric * move) < 0.0 else momentum
        momentum = 0.5 + math.sqrt(0.25 + previous**2)
        reach, new_slopes = (previous - 1.0) / momentum, slopes_ahead + bend
        ahead, slopes_ahead = new + reach * (new - coef), new_slopes + reach * (new_slopes - slopes)
        coef, slopes = new, new_slopes
        if goal < 0.0:
            goal = max(reduction**2 * size, 1e-30 * float(metric @ coef**2))
        least, idle = (size, 0) if size < 0.5 * least else (least, idle + 1)
        # The prox's own error sets a floor.
        if size <= goal or idle > _PATIENCE + steps // 2:
            break
        stiffness = max(_RELAX * stiffness, min(stiffness, 1.0))
    return coef


@kernel
def _gain(model: Model, sweeper: Sweeper, old: Floats, new: Floats) -> float:
    """How far the objective falls between two joined vectors, summed in differences."""
    count = model.start.size
    gain = sweeper.fall(old, new, count)
    for j in range(count):
        if new[j] != old[j]:
            slopes = model.slope(j, old[j], old[count:]) + model.slope(j, new[j], new[count:])
            gain -= 0.5 * slopes * (new[j] - old[j])
    return gain


@kernel
def _try(model: Model, sweeper: Sweeper, coef: Floats, best: Floats, trial: Floats) -> bool:
    for j in range(coef.size):
        if coef[j] != trial[j]:
            model.move(j, coef[j] - trial[j], trial[coef.size :])
            trial[j] = coef[j]
    return _gain(model, sweeper, best, trial) > 0.0


@inline
def _copy(source: Floats, target: Floats) -> None:
    for i in range(target.size):
        target[i] = source[i]


@kernel
def _descend(
    model: Model,
    sweeper: Sweeper,
    order: Indices,
    history: History,
    best: Floats,
    trial: Floats,
    residual: Floats,
    first: float,
    squared_reduction: float,
    sweeps: int,
) -> tuple[float, float]:
    coef, state, last = trial[: residual.size], trial[residual.size :], math.inf
    for _ in range(sweeps):
        _copy(coef, residual)
        moved = sweep(sweeper, model, order, coef, state, order.size > 0)
        first = moved if first < 0.0 else first
        if history.recorded[0] > 1 and not _gain(model, sweeper, best, trial) >= 0.0:
            _copy(best, trial)
            history.recorded[0] = 0
            continue
        _copy(trial, best)
        last = moved
        if last <= squared_reduction * first:
            break
        for j in range(residual.size):
            residual[j] = (coef[j] - residual[j]) * math.sqrt(model.diagonal[j])
        record(history, residual)
        extrapolate(history, trial)
    return first, last
