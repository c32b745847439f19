"""The outer loop: choose a working set, solve some alphas on it, check them all in one pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.certificate import Certificate, certify, certify_on_all
from distsparse.engine.monitor import Monitor
from distsparse.engine.refine import Refined, Stopping, refine
from distsparse.engine.result import Solution, Status
from distsparse.engine.trail import Trail
from distsparse.engine.working_set import choose_columns
from distsparse.penalties.grouped import GroupedPenalty
from distsparse.problem import Point, Problem
from distsparse.solvers.base import Solver, Workspace

_MAX_BATCH = 8  # kernels take vectors in fours, so larger batches are multiples of that
_MAX_BATCH_BYTES, _BYTES_IN_BATCH = 1 << 30, 64  # for each alpha, and each row or column
_NEIGHBOURING = 0.7  # an alpha above this share of the last one has nearly the same support
_ROUGH = 0.05  # while the working set is in doubt, solving further than this share is wasted
_GOOD_GUESS = 1e-3  # of the gap allowed
_START_TOL = 1e-4  # for the convex fit that one which is not convex starts from
_IN_DOUBT = 0.05  # missing columns, as a share of the support


@dataclass
class Driver:
    problem: Problem
    shape: tuple[int, int]  # on all ranks together
    solver: Solver
    workspace: Workspace
    stopping: Stopping
    max_iter: int
    monitor: Monitor
    batch_bytes: float
    note: Callable[[int, Certificate], None]
    visit: Callable[[Point], None]
    resumed: dict[float, Trail]  # points to go on from, by alpha; each serves once
    resident_bytes: float = 0.0  # for holding a working set that would otherwise be streamed
    passes: int = 0

    def follow(
        self, alphas: Floats, start: Trail, pull: Floats | None = None
    ) -> Iterator[tuple[Solution, Certificate]]:
        """Solve each alpha, from a start that is about optimal at its own and has this `pull`."""
        if relaxed := self.problem.penalty.relaxed():
            return self._descend(replace(self.problem, penalty=relaxed), alphas, start, pull)
        return self._follow(alphas, start, pull)

    def _descend(
        self, relaxed: Problem, alphas: Floats, last: Trail, pull: Floats | None
    ) -> Iterator[tuple[Solution, Certificate]]:
        """Without convexity: the lower of the minima below the convex fit and the last solution."""

        def driver(**changes: Any) -> "Driver":
            drivers.append(replace(self, workspace=self.workspace.fresh(), passes=0, **changes))
            return drivers[-1]

        drivers: list[Driver] = []
        loose = replace(self.stopping, tol=_START_TOL)
        convex = driver(problem=relaxed, stopping=loose, note=lambda *_: None)
        both = driver(), driver()
        for at, (solution, found) in enumerate(convex.follow(alphas, last, pull)):
            ends: list[tuple[Solution, Certificate]] = []
            starts = [(Trail(alphas[at], *solution[:3]), found.pull), (last, pull)]
            for own, start in zip(both, starts, strict=True):
                own.note = partial(lambda at, _, found: self.note(at, found), at)
                ends += own._follow(alphas[[at]], *start)
            solution, found = min(
                ends, key=lambda end: (not end[0].status.is_success, end[0].objective)
            )
            last, pull = Trail(alphas[at], *solution[:3]), found.pull
            self.passes = sum(each.passes for each in drivers)
            yield solution, found

    def _follow(
        self, alphas: Floats, start: Trail, pull: Floats | None
    ) -> Iterator[tuple[Solution, Certificate]]:
        problem, trail = self.problem, [start]
        if pull is None:
            pull = -Point(problem, start.on(problem), start.intercept).gradient
            self.passes += 1
        entry = self._entry(pull)
        attempts: dict[int, Certificate] = {}  # rejected by the check, but good places to resume
        iterations = np.zeros(alphas.size, dtype=int)
        columns: Indices | None = None
        position, batch = 0, 1
        room = min(self.batch_bytes, _MAX_BATCH_BYTES) // (_BYTES_IN_BATCH * max(self.shape))
        most = int(np.clip(room, 1, _MAX_BATCH))
        while position < alphas.size:
            positions = range(position, min(position + (batch & ~3 or batch), alphas.size))
            resumed = {at: self.resumed.pop(alphas[at], None) for at in positions}
            with self.monitor.phase("select"):
                held = [
                    trail[-1].columns,
                    *(each.columns for each in resumed.values() if each),
                    *(np.flatnonzero(a.point.coef) for a in attempts.values()),
                ]
                rough = self._in_doubt(entry, alphas[position], trail[-1], attempts.get(position))
                if attempts and not rough and columns is not None:
                    held.append(columns)  # a set that only grows cannot cycle
                columns = self._choose(entry, alphas[positions[-1]], held)
                part = problem if columns is None else problem.take(columns)
                block = part.matrix.block
                if block.is_streamed and block.column_bytes().sum() < self.resident_bytes:
                    part = replace(part, matrix=part.matrix.loaded())

            with self.monitor.phase("solve"):
                refined, guesses = [], trail[-2:]
                for at in positions:
                    guesses = [last] if (last := resumed[at]) else guesses
                    point = _starting_point(part.at(alphas[at]), guesses, attempts.get(at))
                    budget = self.max_iter - iterations[at]
                    refined.append(self._refine(at, point, budget, rough and columns is not None))
                    iterations[at] += refined[-1].iterations or at in attempts
                    guesses = [guesses[-1], Trail.of(refined[-1].certificate.point, alphas[at])]

            with self.monitor.phase("check"):
                checked = [each.certificate for each in refined]
                if columns is None:
                    self.passes += sum(each.iterations + 1 for each in refined)
                else:
                    found = [
                        (alphas[at], each) for at, each in zip(positions, checked, strict=True)
                    ]
                    checked = certify_on_all(problem, columns, found)
                    self.passes += 1

            attempts = {}
            for at, inner, outer in zip(positions, refined, checked, strict=True):
                status = self._status(inner, outer, iterations[at])
                if status and at == position:
                    solved = Trail.of(outer.point, alphas[at])
                    trail = [trail[-1], solved]
                    yield Solution.of(solved, outer, status, int(iterations[at])), outer
                    position += 1
                else:
                    attempts[at] = outer
            if attempts:
                batch = max(1, min(len(attempts), batch // 2))
                attempts = {at: attempts[at] for at in range(position, position + batch)}
                entry = self._entry_over(attempts, alphas)
            elif position < alphas.size:
                steady = alphas[position] >= _NEIGHBOURING * alphas[position - 1]
                batch = min(batch + 1, most) if steady else 1
                entry = self._entry(checked[-1].pull)

    def _entry(self, pull: Floats) -> Floats:
        penalty = self.problem.penalty
        return penalty.entry_alphas(pull) if penalty.screens else np.zeros(pull.size)

    def _choose(self, entry: Floats, alpha: float, held: list[Indices]) -> Indices | None:
        if not alpha or not self.problem.penalty.screens:
            return None
        required = np.zeros(entry.size, dtype=bool)
        required[np.concatenate(held)] = True
        required = self.problem.penalty.greatest(required)
        return choose_columns(self.problem, entry / alpha, required, self.shape[1])

    def _entry_over(self, attempts: dict[int, Certificate], alphas: Floats) -> Floats:
        """Entry alphas that rank each column by its worst violation in any attempt."""
        last, entry = alphas[max(attempts)], self._entry
        scaled = (
            entry(found.pull) * (last / alphas[at] if last else 1.0)
            for at, found in attempts.items()
        )
        return np.maximum.reduce(list(scaled))

    def _in_doubt(
        self, entry: Floats, alpha: float, last: Trail, attempt: Certificate | None
    ) -> bool:
        """Whether the next working set will probably turn out to lack columns."""
        if alpha >= _NEIGHBOURING * last.alpha:
            return False
        if attempt is None:
            return True
        is_held = self.problem.penalty.greatest(attempt.point.coef != 0.0)
        missing = np.count_nonzero((entry > alpha) & ~is_held)
        return self.problem.matrix.features.sum(int(missing)) > _IN_DOUBT * attempt.nonzeros

    def _refine(self, position: int, point: Point, budget: int, rough: bool) -> Refined:
        start, stopping = certify(point), self.stopping
        if rough:
            stopping = replace(stopping, floor=max(stopping.floor, _ROUGH * start.gap))
        elif (
            isinstance(point.problem.penalty, GroupedPenalty)
            and _GOOD_GUESS * stopping.allowed(start.objective) < start.gap
            and start.gap <= stopping.allowed(start.objective)
        ):
            # A path of groups is curved, so a guess that passes is still far worse than a step.
            stopping = replace(stopping, tol=0.5 * start.gap / start.objective)
        return refine(
            start,
            self.solver,
            self.workspace,
            stopping,
            budget,
            lambda found: self.note(position, found),
            self.visit,
        )

    def _status(self, inner: Refined, outer: Certificate, iterations: int) -> Status | None:
        """How an alpha ends, or None if it needs another working set."""
        if outer.gap <= self.stopping.allowed(outer.objective):
            return Status.CONVERGED
        if iterations >= self.max_iter:
            return Status.MAX_ITER
        if inner.stalled and outer.gap <= 2.0 * inner.certificate.gap:
            return Status.STALLED
        return None


def _starting_point(part: Problem, trail: list[Trail], attempt: Certificate | None) -> Point:
    """Resume an attempt, or continue the path in a straight line as far as no sign changes."""
    if attempt:
        point = attempt.point
        return Point(part, point.coef[part.columns], point.intercept, point.expansion)
    before, last = trail[0], trail[-1]
    coef, fall = last.on(part), before.alpha - last.alpha
    reach = (last.alpha - part.alpha) / fall if 0.0 < fall < np.inf else 0.0
    change = reach * (coef - before.on(part))
    if not 0.0 < reach <= 1.5 or (ahead := part.penalty.continued(coef, change)) is None:
        return Point(part, coef, last.intercept)
    return Point(part, ahead, last.intercept + reach * (last.intercept - before.intercept))
