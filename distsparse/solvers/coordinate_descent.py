"""The one coordinate-descent sweep, for any quadratic model and any separable penalty."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from distsparse.arrays import Floats, Indices, aligned
from distsparse.jit import entry, kernel, method
from distsparse.matrix.block import Weights
from distsparse.penalties import BoundPenalty
from distsparse.penalties.separable import SeparablePenalty, Terms
from distsparse.problem import Curvature, Problem


class Quadratic(Protocol):
    """A NamedTuple with `jit.method`s. `state` is linear in the coefficients and gives slopes."""

    @property
    def diagonal(self) -> Floats: ...

    def slope(self, j: int, coef: float, state: Floats) -> float: ...

    def move(self, j: int, change: float, state: Floats) -> None: ...


@kernel
def sweep(
    model: Quadratic, terms: Terms, order: Indices, coef: Floats, state: Floats, every: bool
) -> float:
    """Minimise over each coefficient in turn, or each non-zero one. Returns the squared move."""
    moved = 0.0
    for k in range(order.size):
        j = order[k]
        old = coef[j]
        if every or old != 0.0:
            diagonal = model.diagonal[j]
            coef[j] = terms.term_prox(j, old - model.slope(j, old, state) / diagonal, diagonal)
            change = coef[j] - old
            if change != 0.0:
                model.move(j, change, state)
                moved += diagonal * change * change
    return moved


def terms_of(penalty: BoundPenalty) -> Terms:
    assert isinstance(penalty, SeparablePenalty)
    return penalty.terms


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
    def move(self, j: int, change: float, state: Floats) -> None:
        self.columns.column_add(self.places[j], change, self.rows, state)
        state[-1] += change * self.center[j] * self.total


class LocalDescent:
    """Passes over a rank's own columns. Acceleration needs the same order every round."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self._block, self._terms = problem.matrix.block.by_column(), terms_of(problem.penalty)
        self._turns = rng.permutation(problem.columns.size)
        self._places = np.empty_like(self._turns)
        self._resident = None if self._block.is_streamed else list(self._strips())

    def _strips(self) -> Iterator[tuple[Any, Indices]]:
        for columns, strip in self._block.strips():
            self._places[columns] = np.arange(columns.size)
            yield strip.columns, columns[np.argsort(self._turns[columns])]

    def __call__(
        self, curvature: Curvature, slopes: Floats, coef: Floats, passes: int, change: Floats
    ) -> Floats:
        """New coefficients. `change` gets their effect on the predictions, columns centred."""
        state, new = aligned(slopes.size + 1), coef.copy()
        before = _begin(slopes, state)
        # A strip from disk gets all its passes while it is at hand.
        laps, repeats = (1, passes) if self._resident is None else (passes, 1)
        for lap in range(laps):
            for columns, order in self._resident or self._strips():
                model = _OnData(columns, self._places, *curvature)
                for repeat in range(repeats):
                    sweep(model, self._terms, order, new, state, lap + repeat == 0)
        _finish(curvature.rows, slopes, state, (state[-1] - before) / curvature.total, change)
        return new


@kernel
def _begin(slopes: Floats, state: Floats) -> float:
    total = 0.0
    for i in range(slopes.size):
        state[i] = slopes[i]
        total += slopes[i]
    state[-1] = total
    return total


@kernel
def _finish(rows: Weights, slopes: Floats, state: Floats, mean: float, change: Floats) -> None:
    for i in range(slopes.size):
        weight = entry(rows, i)
        change[i] = (state[i] - slopes[i]) / weight - mean if weight > 0.0 else 0.0
