"""Newton's model from the diagonal and recent changes of the gradient, for large working sets."""

from typing import NamedTuple

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.jit import method
from distsparse.problem import Point
from distsparse.solvers.subproblem import Subproblem, gradient_steps

_MEMORY = 30
_SWEEPS = 100


class _LowRank(NamedTuple):
    """The Hessian diag(base) - left right'. The state is right' times the coefficients' change."""

    base: Floats
    left: Floats
    right: Floats
    diagonal: Floats
    start: Floats
    gradient: Floats

    @method
    def slope(self, j: int, coef: float, state: Floats) -> float:
        return self.gradient[j] + self.response(j, coef - self.start[j], state)

    @method
    def response(self, j: int, change: float, state: Floats) -> float:
        row, total = self.left[j], self.base[j] * change
        for k in range(row.size):
            total -= row[k] * state[k]
        return total

    @method
    def move(self, j: int, change: float, state: Floats) -> None:
        row = self.right[j]
        for k in range(row.size):
            state[k] += change * row[k]


class LbfgsModel:
    def __init__(self) -> None:
        self._columns = np.empty(0, dtype=np.int64)
        self._moves, self._responses = np.empty((0, 0)), np.empty((0, 0))
        self._last: Point | None = None

    def observe(self, point: Point) -> None:
        """Learn from the way to this point. A new working set keeps what applies to it."""
        last, columns = self._last, point.problem.columns
        self._last = point
        if last is None or last.problem.columns is not columns:
            _, old, new = np.intersect1d(self._columns, columns, True, return_indices=True)
            moves, responses = np.zeros((2, len(self._moves), columns.size))
            moves[:, new], responses[:, new] = self._moves[:, old], self._responses[:, old]
            self._columns, self._moves, self._responses = columns, moves, responses
            return
        move, response = point.coef - last.coef, point.gradient - last.gradient
        self._moves = np.vstack([self._moves[1 - _MEMORY :], move])
        self._responses = np.vstack([self._responses[1 - _MEMORY :], response])

    def forget(self) -> bool:
        """Fall back on the diagonal alone; say whether that changes anything."""
        had_pairs = bool(len(self._moves))
        self._moves, self._responses = self._moves[:0], self._responses[:0]
        return had_pairs

    def minimise(self, point: Point, free: Indices, diagonal: Floats, reduction: float) -> Floats:
        """The model's best coefficients for the problem's columns `free`."""
        root = np.sqrt(diagonal)
        moves, responses = self._moves * root, self._responses / root
        bends = np.einsum("ij,ij->i", moves, responses)
        lengths = np.linalg.norm(moves, axis=1)
        usable = bends > 1e-8 * lengths * np.linalg.norm(responses, axis=1)
        moves, responses = (pairs[usable] / lengths[usable, None] for pairs in (moves, responses))
        stiffness = 1.0
        if len(moves):
            moving = (point.coef != 0.0) | (moves[-1] != 0.0)
            stiffness = responses[-1, moving] @ responses[-1, moving] / (moves[-1] @ responses[-1])
        # The compact form of Byrd, Nocedal and Schnabel.
        crossed = moves @ responses.T
        lower = np.tril(crossed, -1)
        middle = np.block(
            [[stiffness * moves @ moves.T, lower], [lower.T, -np.diag(np.diag(crossed))]]
        )
        right = np.vstack([stiffness * moves[:, free], responses[:, free]]).T * root[free, None]
        right = np.ascontiguousarray(right)
        left, base = (
            right @ np.linalg.pinv(middle, 1e-14, hermitian=True),
            stiffness * diagonal[free],
        )
        own = np.maximum(base - np.einsum("ij,ij->i", left, right), 1e-10 * base)
        model = _LowRank(base, left, right, own, point.coef[free], point.gradient[free])
        if not (penalty := point.problem.penalty).screens:
            return gradient_steps(
                lambda x: base * x - left @ (x @ right), model, penalty, reduction
            )
        subproblem = Subproblem(model, penalty.take(free), right.shape[1])
        subproblem.descend(reduction, _SWEEPS)
        return subproblem.coef
