"""Newton's model as a Gram matrix, kept across steps and alphas while the curvature holds.

The matrix may be stale and in float32: it only steers, while gradients and the gap are exact.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from distsparse.arrays import Array, Floats, Indices
from distsparse.jit import kernel, method
from distsparse.losses.multinomial import Multinomial
from distsparse.matrix.lifted import LiftedBlock
from distsparse.penalties.separable import SeparablePenalty
from distsparse.problem import Curvature, Point, Problem
from distsparse.solvers.subproblem import Subproblem, gradient_steps

_DAMPING = {np.float32: 1e-6, np.float64: 1e-13}  # covers the rounding of a singular matrix
_FACE_STEPS = 12


class _OnGram(NamedTuple):
    """The state is the change in the slopes, over `spread`."""

    gram: Array
    spread: Floats
    diagonal: Floats
    start: Floats
    gradient: Floats

    @method
    def slope(self, j: int, coef: float, state: Floats) -> float:
        return self.gradient[j] + self.response(j, coef, state)

    @method
    def response(self, j: int, change: float, state: Floats) -> float:
        return self.spread[j] * state[j]

    @method
    def move(self, j: int, change: float, state: Floats) -> None:
        row, scale = self.gram[j], change * self.spread[j]
        for k in range(row.size):
            state[k] += scale * row[k]


class GramModel:
    """The Hessian of some columns under fixed row weights, scaled to a unit diagonal."""

    def __init__(self, point: Point, rows: Floats, dtype: Any) -> None:
        self.rows, self.dtype, problem, self._rivalry = rows, dtype, point.problem, None
        if isinstance(loss := problem.loss, Multinomial):
            self._rivalry = loss.rivalry(problem.y, problem.weights, point.expansion.slopes)
        self.columns = np.empty(0, dtype=np.int64)  # as in `Problem.columns`
        self._center, self._spread = np.empty(0), np.empty(0)
        self._gram: Array = np.empty((0, 0), dtype)  # only on the first thread of a process

    def slots(self, columns: Indices) -> Indices:
        """Where columns lie in the matrix, or -1."""
        if not self.columns.size:
            return np.full(columns.size, -1)
        order = np.argsort(self.columns)
        found = order[
            np.minimum(np.searchsorted(self.columns, columns, sorter=order), order.size - 1)
        ]
        return np.where(self.columns[found] == columns, found, -1)

    def rebuild(self, problem: Problem, kept: Indices, new: Indices) -> None:
        """Hold these of the problem's columns, computing only the products with the new ones."""
        matrix, slots = problem.matrix, self.slots(problem.columns[kept])
        chosen = np.concatenate([kept, new])
        if problem.loss.quadratic:
            total, center, diagonal = 1.0, problem.center[new], problem.variance[new]
        else:
            _, total, center, diagonal = Curvature.under(
                problem.take(new, problem.penalty), self.rows
            )
        self.columns = problem.columns[chosen]
        self._center = np.concatenate([self._center[slots], center])
        self._spread = np.concatenate([self._spread[slots], np.sqrt(diagonal)])
        leads, means = matrix.comm.leads_process, np.sqrt(total) * self._center / self._spread
        if leads:
            old, self._gram = self._gram, np.empty((chosen.size, chosen.size), self.dtype)
            _gather(old, slots, self._gram)
            del old
        # Every thread holds its products several times over, so they come a band at a time.
        height = max(1, matrix.gram_limit**2 // (4 * max(1, chosen.size)))
        for first in range(kept.size, chosen.size, height):
            own = slice(first + height)
            which = chosen[own], first, self._spread[own], self.dtype
            local = matrix.block.gram(self.rows, *which)
            if self._rivalry is not None:
                assert isinstance(matrix.block, LiftedBlock)
                local -= matrix.block.across_outputs(self._rivalry, *which)
            products = matrix.samples.complete(local)
            if leads:
                _append(products, means[own], _DAMPING[self.dtype], self._gram)

    def center(self, slots: Indices) -> Floats:
        return self._center[slots]

    def minimise(self, point: Point, free: Indices, slots: Indices, reduction: float) -> Floats:
        """The model's best coefficients for the problem's columns `free`, which lie at `slots`."""
        gram = np.empty((slots.size, slots.size), self.dtype)
        _gather(self._gram, slots, gram)
        spread, penalty = self._spread[slots], point.problem.penalty
        diagonal = spread**2 * gram.diagonal()
        model = _OnGram(gram, spread, diagonal, point.coef[free], point.gradient[free])
        if not penalty.screens:
            return gradient_steps(partial(_apply, gram, spread), model, penalty, reduction)
        subproblem = Subproblem(model, penalty := penalty.take(free), slots.size)
        # Sweep for about as long as a factorisation takes, then factorise.
        for _ in range(_FACE_STEPS):
            if subproblem.descend(reduction, 40 + slots.size // 16):
                break
            if isinstance(penalty, SeparablePenalty):
                _step_on_face(subproblem, penalty)
        return subproblem.coef


def _apply(gram: Array, spread: Floats, move: Floats) -> Floats:
    size = np.abs(scaled := spread * move).max() + 1e-300  # keeps float32 in range
    return size * spread * (gram @ (scaled / size).astype(gram.dtype))


def _step_on_face(subproblem: Subproblem, penalty: SeparablePenalty) -> None:
    """Solve exactly for the coefficients that lie at no kink or bound, as far as they stay so."""
    model, coef = subproblem.model, subproblem.coef.copy()
    slope, curvature, low, high = penalty.pieces(coef)
    if not (face := np.flatnonzero(low < high)).size:
        return
    spread, low, high = model.spread[face], low[face], high[face]
    hessian = np.empty((face.size, face.size), model.gram.dtype)
    _gather(model.gram, face, hessian)
    hessian[np.diag_indices(face.size)] += np.minimum(curvature[face] / spread**2, 1e30)
    pull = -(model.gradient + slope)[face] / spread - subproblem.state[face]
    size = np.abs(pull).max() + 1e-300  # keeps float32 in range
    try:
        factor = cho_factor(hessian.T, overwrite_a=True, check_finite=False)
    except LinAlgError:
        return
    step = cho_solve(factor, (pull / size).astype(hessian.dtype), check_finite=False)
    step, start = step.astype(float) * size / spread, coef[face]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        first_edge = np.nanmin(np.abs((np.where(step > 0, high, low) - start) / step), initial=1.0)
    for reach in np.geomspace(1.0, max(first_edge, 1e-300), 1 if first_edge == 1.0 else 8):
        coef[face] = np.clip(start + reach * step, low, high)
        if subproblem.offer(coef):
            return


@kernel
def _gather(source: Array, slots: Indices, target: Array) -> None:
    for i in range(slots.size):
        row, line = source[slots[i]], target[i]
        for k in range(slots.size):
            line[k] = row[np.uint64(slots[k])]


@kernel
def _append(products: Array, means: Floats, damping: float, gram: Array) -> None:
    """Write the last rows and columns from their uncentred products."""
    first = means.size - products.shape[0]
    for i in range(first, means.size):
        row, line = products[i - first], gram[i]
        for k in range(means.size):
            line[k] = row[k] - means[i] * means[k]
        line[i] = 1.0 + damping * (1.0 + means[i] * means[i])
    for k in range(first):
        line = gram[k]
        for i in range(first, means.size):
            line[i] = gram[i, k]
