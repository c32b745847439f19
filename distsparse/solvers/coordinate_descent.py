"""Coordinate or block descent on a rank's own columns of X."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from distsparse.arrays import Floats, Indices, aligned
from distsparse.jit import entry, kernel, method
from distsparse.matrix.block import Weights
from distsparse.problem import Curvature, Problem
from distsparse.solvers.base import Workspace
from distsparse.solvers.sweeps import sweep, sweeper_for, units


class _OnData(NamedTuple):
    """The model in terms of X itself. The state is each row's slope, and last their sum."""

    columns: Any
    places: Indices  # of each of the problem's columns, within its strip
    rows: Weights
    total: float
    center: Floats
    diagonal: Floats

    @method
    def slope(self, j: int, coef: float, state: Floats) -> float:
        return self.columns.column_dot(self.places[j], state) - self.center[j] * state[-1]

    @method
    def response(self, j: int, change: float, state: Floats) -> float:
        return self.slope(j, change, state)

    @method
    def move(self, j: int, change: float, state: Floats) -> None:
        self.columns.column_add(self.places[j], change, self.rows, state)
        state[-1] += change * self.center[j] * self.total


class LocalDescent:
    """Passes over a rank's own columns. Acceleration needs the same order every round."""

    def __init__(self, problem: Problem, workspace: Workspace) -> None:
        self._problem, self._hessians = problem, workspace.hessians
        self._block = problem.matrix.block.by_column()
        self._units = units(problem.penalty, problem.columns.size)
        self._turns = workspace.rng.permutation(self._units.max(initial=-1) + 1)
        self._places = np.empty_like(self._units)
        self._resident = None if self._block.is_streamed else list(self._strips())
        self._curvature: Curvature | None = None

    def _strips(self) -> Iterator[tuple[Any, Indices]]:
        is_grouped = self._turns.size < self._units.size
        for held, columns in self._block.strips(self._units if is_grouped else None):
            self._places[held] = np.arange(held.size)
            own = np.unique(self._units[held]) if is_grouped else self._units[held]
            yield columns, own[np.argsort(self._turns[own])]

    def __call__(
        self,
        curvature: Curvature,
        slopes: Floats,
        total_slope: float,
        coef: Floats,
        passes: int,
        change: Floats,
    ) -> Floats:
        """New coefficients. `change` gets X times their change, in the rows that have weight."""
        state, new = aligned(slopes.size + 1), coef.copy()
        if curvature is not self._curvature:
            problem = self._problem
            self._curvature, self._sweeper = curvature, sweeper_for(problem.penalty, state.size)
            if problem.loss.quadratic:
                self._hessians.restore(self._sweeper, problem.columns)
        state[:-1], state[-1] = slopes, total_slope
        # A strip from disk gets all its passes while it is at hand.
        laps, repeats = (1, passes) if self._resident is None else (passes, 1)
        for lap in range(laps):
            for columns, order in self._resident or self._strips():
                model = _OnData(columns, self._places, *curvature)
                for repeat in range(repeats):
                    sweep(self._sweeper, model, order, new, state, lap + repeat == 0)
        _finish(curvature.rows, slopes, state, change)
        return new


@kernel
def _finish(rows: Weights, slopes: Floats, state: Floats, change: Floats) -> None:
    for i in range(slopes.size):
        weight = entry(rows, i)
        change[i] = (state[i] - slopes[i]) / weight if weight > 0.0 else 0.0
