"""Minimising a small quadratic model plus the penalty, without touching the data."""

import math
from typing import Any, Protocol

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.jit import inline, kernel
from distsparse.penalties.separable import Terms
from distsparse.solvers.anderson import History, extrapolate, record
from distsparse.solvers.coordinate_descent import Quadratic, sweep

_DEPTH = 10


class Model(Quadratic, Protocol):
    @property
    def start(self) -> Floats:
        """The coefficients at which the model was made, and its state is zero."""


class Subproblem:
    """Accelerated coordinate descent that can be resumed. It never returns a worse point."""

    def __init__(self, model: Any, terms: Terms, state_size: int) -> None:
        self.model, self.terms, count = model, terms, model.start.size
        self._best = np.concatenate([model.start, np.zeros(state_size)])
        self.coef, self.state = self._best[:count], self._best[count:]
        self._order, self._scratch = np.arange(count), np.empty(count)
        self._history = History.empty(_DEPTH, self._best.size, count)
        self._first_move = -1.0

    def descend(self, reduction: float, sweeps: int) -> bool:
        """Sweep until a move is `reduction` times the very first; say whether that was reached."""
        trial, self._history.recorded[0] = self._best.copy(), 0
        arguments = self._order, self._history, self._best, trial, self._scratch
        self._first_move, last = _descend(
            self.model, self.terms, *arguments, self._first_move, reduction**2, sweeps
        )
        return last <= reduction**2 * self._first_move

    def offer(self, coef: Floats) -> bool:
        """Move to `coef` if that is an improvement."""
        trial = self._best.copy()
        if better := _try(self.model, self.terms, coef, self._best, trial):
            self._best[:] = trial
        return better


@kernel
def _gain(model: Model, terms: Terms, old: Floats, new: Floats) -> float:
    """How far the objective falls between two joined vectors, summed in differences."""
    count, gain = model.start.size, 0.0
    for j in range(count):
        if new[j] != old[j]:
            slopes = model.slope(j, old[j], old[count:]) + model.slope(j, new[j], new[count:])
            before, after = terms.term(j, old[j]), terms.term(j, new[j])
            # The margin is the penalty's rounding, which would hide the last small gains.
            gain += (before - after) - 0.5 * slopes * (new[j] - old[j]) + 1e-15 * before
    return gain


@kernel
def _try(model: Model, terms: Terms, coef: Floats, best: Floats, trial: Floats) -> bool:
    for j in range(coef.size):
        if coef[j] != trial[j]:
            model.move(j, coef[j] - trial[j], trial[coef.size :])
            trial[j] = coef[j]
    return _gain(model, terms, best, trial) > 0.0


@inline
def _copy(source: Floats, target: Floats) -> None:
    for i in range(target.size):
        target[i] = source[i]


@kernel
def _descend(
    model: Model,
    terms: Terms,
    order: Indices,
    history: History,
    best: Floats,
    trial: Floats,
    residual: Floats,
    first: float,
    squared_reduction: float,
    sweeps: int,
) -> tuple[float, float]:
    coef, state, last = trial[: order.size], trial[order.size :], math.inf
    for _ in range(sweeps):
        _copy(coef, residual)
        moved = sweep(model, terms, order, coef, state, order.size > 0)
        first = moved if first < 0.0 else first
        if history.recorded[0] > 1 and not _gain(model, terms, best, trial) >= 0.0:
            _copy(best, trial)
            history.recorded[0] = 0
            continue
        _copy(trial, best)
        last = moved
        if last <= squared_reduction * first:
            break
        for j in range(order.size):
            residual[j] = (coef[j] - residual[j]) * math.sqrt(model.diagonal[j])
        record(history, residual)
        extrapolate(history, trial)
    return first, last
