"""Proximal Newton on sample shards."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.losses.base import traits
from distsparse.matrix.sharded import SMALL_GRAM_COLUMNS
from distsparse.penalties import BoundPenalty
from distsparse.problem import Curvature, Point, Problem
from distsparse.problem.curvature import drift, guarded_rows
from distsparse.solvers.base import NO_WORSE, Solver, Step, Workspace, require_count
from distsparse.solvers.newton_gram import GramModel
from distsparse.solvers.newton_lbfgs import LbfgsModel

_FLOAT64_PRODUCTS = 1e8  # below this many multiplications, float32 saves nothing worth having
_RIVAL_PRODUCTS = 3e8
_STALE = 0.1
# Columns by how close they are to entering: those that may move in this step, those worth adding
# while the Gram matrix is being extended anyway, and those worth keeping in it.
_MOVABLE, _ADDED, _KEPT = 0.95, 0.9, 0.75
_FEW_NEW, _LEAST_NEW = 64, 16
_OVERFLOW = 1.05  # whole groups may go a little past the limit
_RASH, _BOLD, _CAUTIOUS = 1e-5, 0.02, 0.25


@dataclass(frozen=True)
class Newton(Solver):
    """Steps on the summed Gram matrix of the moving columns, or on an L-BFGS model of it.

    The Gram matrix is used for up to `max_gram_columns`; by default, for as long as it is cheap.
    """

    max_gram_columns: int | None = None

    name = "newton"
    layouts = general_layouts = ("samples",)
    descends = True

    def __post_init__(self) -> None:
        require_count("max_gram_columns", self.max_gram_columns)

    def steps(self, start: Point, workspace: Workspace) -> Iterator[Step]:
        memory: _Memory = workspace.kept or _Memory()
        workspace.kept, point, matrix = memory, start, start.problem.matrix
        n_rows, stored = matrix.samples.reduce(
            np.array([matrix.block.shape[0], matrix.block.stored])
        )
        limit = self.max_gram_columns or matrix.affordable_gram_columns(stored)
        if start.problem.outputs > 1 and not self.max_gram_columns:
            limit = min(limit, SMALL_GRAM_COLUMNS)  # a pass serves all outputs, so it is cheap
            if start.problem.loss.classifies:  # and here all pairs of outputs have products
                limit = min(
                    limit, math.isqrt(int(_RIVAL_PRODUCTS * start.problem.outputs / n_rows))
                )
        stepper = _Stepper(memory, limit, n_rows)
        while True:
            if following := stepper.step(point.settled(), workspace.shortfall):
                yield following
                point = following.point
            elif not stepper.distrust():
                return


@dataclass
class _Memory:
    gram: GramModel | None = None
    lbfgs: LbfgsModel = field(default_factory=LbfgsModel)
    exact: bool = False  # whether float32 has proved too coarse for this problem


class _Stepper:
    def __init__(self, memory: _Memory, limit: int, n_rows: int) -> None:
        self._memory, self._limit, self._n_rows = memory, limit, n_rows
        self._caution, self._stale = _BOLD, _STALE
        self._curvature: Curvature | None = None
        self._last_size, self._slow_steps = math.inf, 0

    def step(self, point: Point, shortfall: float) -> Step | None:
        problem, expansion = point.problem, point.expansion
        penalty, pull, urge = problem.penalty, -point.gradient, np.full(point.coef.size, np.inf)
        if penalty.screens:
            urge = problem.matrix.features.agree(penalty.entry_alphas(pull))
            urge = np.where(
                penalty.greatest(point.coef != 0), np.inf, urge / (problem.alpha or 1e-300)
            )
        rows = guarded_rows(problem, expansion, self._caution)
        free = _most_urgent(penalty, urge, _MOVABLE)
        if free.size > self._limit >= np.count_nonzero(np.isinf(urge)) + _LEAST_NEW:
            free = _most_urgent(penalty, urge, _MOVABLE, self._limit)
        if on_gram := free.size <= _OVERFLOW * self._limit:
            coef, center = self._on_gram(point, rows, urge, free, shortfall)
        else:
            free = np.flatnonzero(urge > _MOVABLE)
            coef, center = self._on_lbfgs(point, rows, free)
        move = coef - point.coef[free]
        lift = expansion.intercept_step - float(center @ move)
        descent = (
            float(point.gradient[free] @ move) + expansion.intercept_step * expansion.total_slope
        )

        target = point.coef.copy()
        target[free] = coef
        descent += problem.penalty.value(target) - problem.penalty.value(point.coef)
        descent, reach = problem.matrix.comm.agree(min(descent, 0.0)), 1.0
        for _ in range(40):
            trial = target if reach == 1.0 else point.coef + reach * (target - point.coef)
            following = Point(problem, problem.penalty.clip(trial), point.intercept + reach * lift)
            rise = following.objective - point.objective
            if following.objective <= point.objective * NO_WORSE:
                break
            # The minimum of the parabola through what is known.
            reach *= min(max(-0.5 * reach * descent / (rise - reach * descent), 0.1), 0.5)
        else:
            return None
        if traits(problem.loss).piecewise:  # most rows have no curvature but what caution lends
            self._caution = np.clip(self._caution * (0.2 if reach == 1 else 10), _RASH, _CAUTIOUS)
        else:
            self._caution = _BOLD if reach == 1.0 else _CAUTIOUS
        size = problem.matrix.comm.agree(math.sqrt(move**2 @ problem.variance[free] + lift**2))
        if on_gram:
            self._review(size)
        return Step(following, 0.0 if on_gram else size) if size else None

    def distrust(self) -> bool:
        """Drop every short cut that the model took; say whether there was any."""
        memory = self._memory
        had_any = memory.lbfgs.forget() | (self._stale > 0.0) | (not memory.exact)
        memory.gram, memory.exact, self._stale, self._caution = None, True, 0.0, _CAUTIOUS
        return had_any

    def _review(self, size: float) -> None:
        """Newton's steps should shrink fast. If not, blame staleness first and float32 next."""
        if size > 0.3 * self._last_size:
            self._stale *= 0.3
            self._slow_steps += 1
        self._last_size = size
        if self._slow_steps >= 12 and not self._memory.exact:
            self._memory.gram, self._memory.exact = None, True

    def _on_gram(
        self, point: Point, rows: Floats, urge: Floats, free: Indices, shortfall: float
    ) -> tuple[Floats, Floats]:
        problem, memory = point.problem, self._memory
        staleness = drift(problem, memory.gram.rows, rows) if memory.gram else math.inf
        large = (
            self._n_rows * free.size**2 > _FLOAT64_PRODUCTS and not problem.matrix.block.is_sparse
        )
        dtype = np.float32 if large and not memory.exact else np.float64
        if memory.gram is None or staleness > self._stale or (large and memory.gram.dtype != dtype):
            memory.gram, staleness = GramModel(point, rows, dtype), 0.0
        gram = memory.gram
        held = gram.slots(problem.columns) >= 0
        if not held[free].all():
            wanted = held & (urge > _KEPT)
            wanted[_most_urgent(problem.penalty, urge, _ADDED)] = True
            most = max(self._limit, problem.matrix.gram_limit)
            chosen = np.union1d(_strongest(np.flatnonzero(wanted), urge, most), free)
            gram.rebuild(problem, chosen[held[chosen]], chosen[~held[chosen]])
        slots = gram.slots(problem.columns[free])
        # A model is worth solving only as far as it is right, and as far as the gap requires.
        error = 1e-4 if gram.dtype == np.float32 else 1e-10
        if not problem.loss.quadratic:
            error = max(1e-3, 0.1 * staleness)
        reduction = min(max(0.03 * shortfall, error), 0.03)
        coef = _shared(problem, lambda: gram.minimise(point, free, slots, reduction))
        return coef, gram.center(slots)

    def _on_lbfgs(self, point: Point, rows: Floats, free: Indices) -> tuple[Floats, Floats]:
        problem, model = point.problem, self._memory.lbfgs
        if problem.loss.quadratic:
            self._curvature = Curvature.of_data(problem)
        elif self._curvature is None or drift(problem, self._curvature.rows, rows) > self._stale:
            self._curvature = Curvature.under(problem, rows)
        diagonal = self._curvature.diagonal
        model.observe(point)
        coef = _shared(problem, lambda: model.minimise(point, free, diagonal, 0.01))
        return coef, self._curvature.center[free]


def _shared(problem: Problem, minimise: Callable[[], Floats]) -> Floats:
    """Processes on one node would evict each other's models from its cache, so one does the work.

    A penalty without working sets keeps state, which every process must keep alike.
    """
    comm = problem.matrix.comm
    if comm.processes.size == 1 or not problem.penalty.screens:
        return comm.once(minimise)
    return comm.broadcast(minimise() if comm.rank == 0 else np.empty(0))


def _most_urgent(
    penalty: BoundPenalty, urge: Floats, least: float, limit: float = math.inf
) -> Indices:
    """Columns with an urge above `least`. Far from the optimum most would enter only to leave."""
    moving = int(np.count_nonzero(np.isinf(urge)))
    most, chosen = int(min(2 * moving + _FEW_NEW, limit)), np.zeros(urge.size, dtype=bool)
    chosen[_strongest(np.flatnonzero(urge > least), urge, most)] = True
    return np.flatnonzero(penalty.greatest(chosen))


def _strongest(chosen: Indices, urge: Floats, most: int) -> Indices:
    if chosen.size > most:
        chosen = np.sort(chosen[np.argsort(-urge[chosen], kind="stable")[:most]])
    return chosen
