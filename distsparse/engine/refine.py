"""Running a solver on one working set until its gap is small enough. All solvers stop here."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from distsparse.certificate import Certificate, certify
from distsparse.problem import Point
from distsparse.solvers.base import Solver, Workspace

_CHECK_EVERY = 5  # iterations, or a quarter of those so far, whatever the solver reports
_PATIENCE = 30  # measurements in a row without a gain before a solver counts as stalled
_PATIENCE_IN_NOISE, _NOISY = 4, 1e3


@dataclass(frozen=True)
class Stopping:
    tol: float
    floor: float  # gaps below this are rounding

    def allowed(self, objective: float) -> float:
        return max(self.tol * objective, self.floor)


class Refined(NamedTuple):
    certificate: Certificate
    iterations: int
    stalled: bool


def refine(
    start: Certificate,
    solver: Solver,
    workspace: Workspace,
    stopping: Stopping,
    max_iterations: int,
    note: Callable[[Certificate], None] = lambda _: None,
    visit: Callable[[Point], None] = lambda _: None,
) -> Refined:
    """The first point that meets `stopping`, or else the best one seen.

    It has every point visited, and every measurement of the gap noted.
    """
    best = latest = start
    if start.gap <= stopping.allowed(start.objective) or max_iterations < 1:
        return Refined(start, 0, False)
    comm = start.point.problem.matrix.comm
    workspace.shortfall = stopping.allowed(start.objective) / start.gap
    workspace.error = start.gap / start.objective
    iterations = measured_at = gained_at = fruitless = 0
    least_gap, least_objective, measured_change = start.gap, start.objective, math.nan
    for iterations, (point, change) in enumerate(solver.steps(start.point, workspace), 1):
        comm.check()
        visit(point)
        # The gap costs about a pass, so wait until the solver's steps suggest that it is met.
        measured_change = change if math.isnan(measured_change) else measured_change
        promising = change <= workspace.shortfall * measured_change
        overdue = iterations - measured_at >= min(max(_CHECK_EVERY, iterations // 4), 50)
        if not (comm.agree(bool(promising)) or overdue or iterations == max_iterations):
            continue
        latest, measured_at, measured_change = certify(point), iterations, change
        note(latest)
        if latest.gap <= stopping.allowed(latest.objective):
            return Refined(latest, iterations, False)
        workspace.shortfall = stopping.allowed(latest.objective) / latest.gap
        best = min(best, latest, key=lambda found: found.objective + 1e-3 * found.gap)
        if iterations == max_iterations:
            return Refined(best, iterations, False)
        fruitless += 1
        if latest.gap < 0.99 * least_gap or latest.objective < (1 - 1e-13) * least_objective:
            least_gap, least_objective = (
                min(least_gap, latest.gap),
                min(least_objective, latest.objective),
            )
            fruitless, gained_at = 0, iterations
        if fruitless >= _PATIENCE and iterations >= 3 * gained_at + 2 * _PATIENCE:
            break
        if fruitless >= _PATIENCE_IN_NOISE and least_gap <= _NOISY * latest.noise:
            break
    return Refined(best, iterations, True)
