"""What both forms of ADMM share: the source of rho, and acceleration with a safeguard."""

import math

from distsparse.arrays import Floats
from distsparse.losses.base import traits
from distsparse.problem import Curvature, Point
from distsparse.problem.curvature import drift, guarded_rows
from distsparse.solvers.anderson import History, extrapolate

_EVENNESS = 0.3  # the share of the mean curvature that every row gets, so that no rho is tiny
_GAIN, _PATIENCE = 0.95, 20
_STALE, _CAUTION, _LEAST_SHARE = 0.1, 0.02, 0.1


def curvature_for_rho(point: Point, current: Curvature | None = None) -> Curvature:
    """The curvature at `point`, or `current` itself if that is still close."""
    problem = point.problem
    if problem.loss.quadratic:
        return current or Curvature.of_data(problem)
    expansion = point.expansion
    rows = expansion.curvatures
    if traits(problem.loss).piecewise:  # its zone may hold few rows or none
        rows = guarded_rows(problem, expansion, _CAUTION)
        rows = rows + _EVENNESS * problem.matrix.samples.sum(rows.sum()) * problem.weights
        # The fewer, the more directions are nearly flat, where consensus crawls as 1 / rho.
        share = expansion.total_curvature / (problem.outputs * problem.loss.max_curvature)
        rows *= max(math.sqrt(share), _LEAST_SHARE) if problem.matrix.samples.split else 1.0
    else:
        rows = rows + _EVENNESS * expansion.total_curvature / problem.outputs * problem.weights
    if current and drift(problem, current.rows, rows) <= _STALE:
        return current
    return Curvature.under(problem, rows)


def is_time_to_review(rounds: int) -> bool:
    """After rounds 2, 4, 8 and so on: ADMM converges only if rho changes ever more rarely."""
    return rounds > 1 and rounds.bit_count() == 1


class Accelerator:
    """Anderson's method, which falls back on the last plain step when the residual doubles."""

    def __init__(self, depth: int, state_size: int, residual_size: int) -> None:
        self.history = History.empty(depth, state_size, residual_size)
        self.distance = math.inf
        self._least, self._idle = math.inf, 0
        self._plain: Floats | None = None

    def following(self, state: Floats, products: Floats) -> Floats:
        """The next state, given the plain step's and its recorded residual's `products`."""
        history = self.history
        history.newest[:] = products
        distance = math.sqrt(products[history.recorded[0] % products.size])
        if (
            self._plain is not None
            and history.recorded[0] > 1
            and not distance <= 2 * self.distance
        ):
            history.recorded[0] = 0
            return self._plain
        self._plain, self.distance = state.copy(), distance
        self._idle += 1
        if distance < _GAIN * self._least:
            self._least, self._idle = distance, 0
        # A steady drift has equal residuals, whose mix stands still: take plain steps by turns.
        if self._idle // _PATIENCE % 2:
            history.recorded[0] = 0
            return state
        extrapolate(history, state)
        return state
