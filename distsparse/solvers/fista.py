"""Accelerated proximal gradient descent, on either layout and for any penalty with a prox."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from distsparse.problem import Point
from distsparse.solvers.base import Solver, Step, Workspace

_RELAX = 0.9  # each step tries a little more than the last one allowed


@dataclass(frozen=True)
class Fista(Solver):
    """Scaled by the columns' variances, with backtracking, and restarted when it turns uphill."""

    name = "fista"
    layouts = ("samples", "features")
    general_layouts = ("samples",)

    def steps(self, start: Point, workspace: Workspace) -> Iterator[Step]:
        problem, point, ahead = start.problem, start, start
        matrix, center = problem.matrix, problem.center
        metric = problem.penalty.metric(problem.variance)
        stiffness, momentum = workspace.kept or start.expansion.total_curvature or 1.0, 1.0
        while True:
            # The intercept's coordinate is the mean prediction, which centred columns leave alone.
            here = ahead.expansion
            mean_slope = here.total_slope if problem.fit_intercept else 0.0
            gradient = matrix.rmatvec(here.slopes) - mean_slope * center
            stiffness = max(_RELAX * stiffness, 1e-200)
            while True:
                scaled = stiffness * metric
                coef = problem.prox(ahead.coef - gradient / scaled, scaled)
                move, lift = coef - ahead.coef, -mean_slope / stiffness
                local = [
                    center @ move,
                    move @ (metric * move),
                    (coef - point.coef) @ (metric * move),
                ]
                recentring, size, agreement = matrix.features.reduce(np.array(local)).tolist()
                size += lift * lift
                following = Point(problem, coef, ahead.intercept + lift - recentring)
                # Slopes measure the curvature long after loss values have drowned in rounding.
                there = following.expansion
                bend = matrix.samples.dot(there.slopes - here.slopes, there.z - here.z)
                if bend <= stiffness * size or size == 0.0:
                    break
                stiffness *= 2.0
            workspace.kept = stiffness
            if agreement < 0.0:
                momentum = 1.0
            previous, momentum = momentum, (1.0 + math.sqrt(1.0 + 4.0 * momentum**2)) / 2.0
            reach = (previous - 1.0) / momentum
            ahead = Point(
                problem,
                coef + reach * (coef - point.coef),
                following.intercept + reach * (following.intercept - point.intercept),
                problem.expand(there.z + reach * (there.z - point.expansion.z)) if reach else there,
            )
            point = following
            yield Step(point, stiffness * math.sqrt(size))
