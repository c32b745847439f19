"""Hydra and Hydra² as published: (c, tau) sampling with step sizes that are safe in expectation.

The intercept is minimised out in every round. That only lowers the curvature, so the published
step sizes stay safe.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from distsparse.arrays import Floats
from distsparse.certificate import certify
from distsparse.problem import Point, Problem
from distsparse.solvers.base import Step

_POWER_STEPS = 30
_POWER_MARGIN = 1.1  # power iteration approaches the eigenvalue from below
_RESTART_GAIN = 10.0


def safe_curvatures(
    problem: Problem, rng: np.random.Generator, width: int, spectral: bool
) -> Callable[[int], Floats]:
    """For ranks padded to `width` columns: each column's safe curvature as a function of tau."""
    matrix, bound, others = problem.matrix, problem.loss.max_curvature, max(1, width - 1)

    def inflation(tau: int, overlap: float | Floats, ranks: float | Floats) -> Floats:
        across = tau / width - (tau - 1) / others
        own = (tau - 1) * (overlap - 1) / others
        return np.asarray(1 + own + across * overlap * (ranks - 1) / ranks)

    if spectral:
        overlap = max(1.0, _POWER_MARGIN * _largest_correlation(problem, rng))
        return lambda tau: bound * inflation(tau, overlap, matrix.comm.size) * problem.variance
    counts = matrix.block.row_counts()
    entries, ranks = np.maximum(1.0, matrix.features.complete(np.array([counts, counts > 0])))

    def by_sparsity(tau: int) -> Floats:
        squares = matrix.block.moments(problem.weights * inflation(tau, entries, ranks))[1]
        return bound * np.maximum(squares, problem.variance)

    return by_sparsity


def _largest_correlation(problem: Problem, rng: np.random.Generator) -> float:
    """The largest eigenvalue of the columns' correlation matrix."""
    matrix, spread = problem.matrix, np.sqrt(problem.variance)
    vector, size = 1.0 + rng.standard_normal(spread.size), 0.0
    for _ in range(_POWER_STEPS):
        z = matrix.matvec(vector / spread)
        z -= problem.fit_intercept * matrix.samples.dot(problem.weights, z)
        vector = matrix.rmatvec(problem.weights * z) / spread
        if not (size := math.sqrt(matrix.features.dot(vector, vector))):
            break
        vector /= size
    return size


def sampled_steps(
    start: Point, rng: np.random.Generator, tau: int, spectral: bool, accelerated: bool
) -> Iterator[Step]:
    """A step is as many rounds as visit each column once on average."""
    problem, count = start.problem, start.coef.size
    matrix, block = problem.matrix, problem.matrix.block.by_column()
    width = max(1, int(matrix.features.reduce(np.array([count]), np.maximum)[0]))
    tau = min(tau, width)
    curvatures = safe_curvatures(problem, rng, width, spectral)
    sampled_metric, full_metric = curvatures(tau), curvatures(width)
    point, restart_gap = start, math.inf
    while True:
        # Hydra²'s iterate is theta^2 ahead + base. Plain Hydra keeps theta, and `ahead` stays 0.
        if not accelerated or (gap := certify(point).gap) <= restart_gap / _RESTART_GAIN:
            restart_gap = gap if accelerated else math.inf
            theta, intercept = tau / width, point.intercept
            base, base_z = point.coef.copy(), point.expansion.z - intercept
            ahead, ahead_z = np.zeros(count), np.zeros_like(base_z)
        for _ in range(math.ceil(width / tau)):
            shift, expansion = problem.settle_intercept(theta**2 * ahead_z + base_z + intercept)
            intercept += shift
            drawn = rng.choice(width, tau, replace=False)
            drawn = drawn[drawn < count]
            columns, stretch = block.take(drawn).load(), theta * width / tau
            metric = stretch * sampled_metric[drawn]
            target = base[drawn] - columns.rmatvec(expansion.slopes) / metric
            move = problem.penalty.take(drawn).prox(target, metric) - base[drawn]
            move_z = matrix.features.complete(columns.matvec(move))
            lag = (1.0 - stretch) / theta**2 if accelerated else 0.0
            base[drawn] += move
            ahead[drawn] -= lag * move
            base_z += move_z
            ahead_z -= lag * move_z
            used = theta
            if accelerated:
                theta = (math.sqrt(theta**4 + 4 * theta**2) - theta**2) / 2
        coef = problem.penalty.clip(used**2 * ahead + base)
        if accelerated:  # the mix has no exact zeros; a proximal gradient step restores them
            gradient = Point(problem, coef, intercept).gradient
            coef = problem.penalty.prox(coef - gradient / full_metric, full_metric)
        shift, expansion = problem.settle_intercept(problem.predict(coef, intercept))
        point = Point(problem, coef, intercept + shift, expansion)
        yield Step(point, 0.0)
