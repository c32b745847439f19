"""The hinge loss for solvers of smooth ones: the proximal point method on its dual variables."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from distsparse.arrays import Floats
from distsparse.certificate import certify
from distsparse.losses import SmoothedHinge
from distsparse.problem import Expansion, Point, Problem
from distsparse.solvers.base import Solver, Step, Workspace

_NARROWING, _NARROWEST = 0.5, 1e-3
_SOLVED = 1.0  # a smooth problem's gap, over what its smoothing adds to the hinge's
_SLOW = 0.3  # the width narrows if that addition keeps more than this share of the last one
_CHECK_EVERY = 10


@dataclass(frozen=True)
class Smoothing(Solver):
    """Each smoothed hinge is shifted by the last dual point, so its width need not go to zero."""

    inner: Solver

    def steps(self, start: Point, workspace: Workspace) -> Iterator[Step]:
        problem, point, last_added = start.problem, start, 0.0
        width = np.clip(math.sqrt(workspace.error), _NARROWEST, 1.0)
        while True:
            shift = -float(width) * problem.y * _misses(problem, point.expansion)
            offset = shift if problem.offset is None else problem.offset + shift
            smooth = replace(problem, loss=SmoothedHinge(float(width)), offset=offset)
            found = certify(Point(smooth, point.coef, point.intercept))
            for count, step in enumerate(self.inner.steps(found.point, workspace), 1):
                if step.change and count % _CHECK_EVERY:
                    continue
                found = certify(step.point)
                point, added = _offered(problem, found.point, shift)
                yield Step(point, 0.0)
                if found.gap <= _SOLVED * added:
                    break
            else:
                point, added = _offered(problem, found.point, shift)
                yield Step(point, 0.0)
            if added > _SLOW * last_added:
                width = max(_NARROWING * width, _NARROWEST)
            last_added = added


def _misses(problem: Problem, expansion: Expansion) -> Floats:
    """The dual variables, from 0 to 1."""
    weights, signed = problem.weights, -problem.y * expansion.slopes
    return np.divide(signed, weights, out=np.zeros(weights.size), where=weights > 0.0).clip(0, 1)


def _offered(problem: Problem, smooth: Point, shift: Floats) -> tuple[Point, float]:
    """The same coefficients under the hinge, with the smooth slopes as their dual point."""
    z, slopes = smooth.expansion.z - shift, smooth.expansion.balanced_slopes()
    misses, shortfalls = _misses(problem, smooth.expansion), 1.0 - problem.y * z
    room = problem.weights * misses * (1.0 - misses)
    sums = [problem.weights @ np.maximum(shortfalls, 0.0), problem.weights @ (misses * shortfalls)]
    loss, aligned, slope, total = problem.matrix.samples.reduce(
        np.array([*sums, slopes.sum(), room.sum()])
    ).tolist()
    step = -slope / total if problem.fit_intercept and total else 0.0
    expansion = Expansion(z, loss, slopes, room, slope, total, step)
    return Point(problem, smooth.coef, smooth.intercept, expansion), loss - aligned
