"""The one coordinate-descent sweep, for any quadratic model and any separable penalty."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from distsparse.arrays import Floats, Indices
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
    rows: Weights
    total: float
    center: Floats
    diagonal: Floats

    @method
    def slope(self, j: int, coef: float, state: Floats) -> float:
        return self.columns.column_dot(j, state) - self.center[j] * state[-1]

    @method
    def move(self, j: int, change: float, state: Floats) -> None:
        self.columns.column_add(j, change, self.rows, state)
        state[-1] += change * self.center[j] * self.total


class LocalDescent:
    """Passes over a rank's own columns. Acceleration needs the same order every round."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self._columns = problem.matrix.block.by_column().columns
        self._terms = terms_of(problem.penalty)
        self._order = rng.permutation(problem.columns.size)

    def __call__(
        self, curvature: Curvature, slopes: Floats, coef: Floats, passes: int, change: Floats
    ) -> Floats:
        """New coefficients. `change` gets their effect on the predictions, columns centred."""
        state, new = np.empty(slopes.size + 1), coef.copy()
        model = _OnData(self._columns, *curvature)
        _descend(model, self._terms, self._order, passes, slopes, state, new, change)
        return new


@kernel
def _descend(
    model: _OnData,
    terms: Terms,
    order: Indices,
    passes: int,
    slopes: Floats,
    state: Floats,
    coef: Floats,
    change: Floats,
) -> None:
    before = 0.0
    for i in range(slopes.size):
        state[i] = slopes[i]
        before += slopes[i]
    state[-1] = before
    for done in range(passes):
        sweep(model, terms, order, coef, state, done == 0)
    mean_change = (state[-1] - before) / model.total
    for i in range(slopes.size):
        weight = entry(model.rows, i)
        change[i] = (state[i] - slopes[i]) / weight - mean_change if weight > 0.0 else 0.0
