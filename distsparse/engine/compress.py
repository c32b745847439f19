"""Tall least squares: one Gram matrix stands in for X, along the whole path.

Any R with R'R = [X y]' diag(weights) [X y] has the same objective as the data, and only one more
row than X has columns. The driver solves that problem as it would any other.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dpstrf

from distsparse.arrays import Floats
from distsparse.backends.communicator import Communicator
from distsparse.engine.driver import Driver
from distsparse.engine.result import Solution, Status
from distsparse.matrix.assemble import block_of
from distsparse.matrix.sharded import ShardedMatrix
from distsparse.problem import Point
from distsparse.solvers import Newton

_MAX_COLUMNS = 2048
_COLUMNS_PER_ALPHA = 20  # so many columns cost in the Gram matrix what one alpha costs in passes
_FEW_COLUMNS = 64
_MIN_ENTRIES = 100_000
_ROUNDING = 1e-13  # of an entry of the factorised Gram matrix, relative to its columns' norms


def is_worthwhile(driver: Driver, alphas: Floats) -> bool:
    n_rows, n_columns = driver.shape
    affordable = min(_MAX_COLUMNS, _FEW_COLUMNS + _COLUMNS_PER_ALPHA * alphas.size)
    return (
        driver.problem.loss.quadratic
        and driver.solver == Newton()
        and n_columns <= min(affordable, n_rows // 4)
        and n_rows * n_columns >= _MIN_ENTRIES
    )


def follow_compressed(
    driver: Driver, alphas: Floats, start: Point, pull: Floats, start_alpha: float
) -> list[Solution]:
    """The path for as long as the Gram matrix's rounding leaves room for the certificate."""
    problem = driver.problem
    matrix, count, weighted_y = problem.matrix, problem.columns.size, problem.weights * problem.y
    norms = np.sqrt(problem.variance + problem.center**2)
    local = np.empty((count + 1, count + 1))
    with driver.monitor.phase("solve"):
        local[:-1, :-1] = matrix.block.gram(problem.weights, problem.columns, 0, norms, np.float64)
        local[-1, :-1] = local[:-1, -1] = matrix.block.rmatvec(weighted_y) / norms
        local[-1, -1] = weighted_y @ problem.y
        gram = matrix.samples.complete(local)
    driver.monitor.passes += 2

    def solve() -> list[Solution]:
        y_norm, means = np.sqrt(gram[-1, -1]) or 1.0, problem.center / norms
        gram[:-1, :-1] -= np.outer(means, means)
        gram[-1] /= y_norm
        gram[:, -1] /= y_norm
        triangle, pivots, rank, _ = dpstrf(gram, tol=0.1 * _ROUNDING)
        root = np.zeros((max(rank, 1), count + 1), order="F")
        root[:rank, pivots - 1] = np.triu(triangle[:rank])
        root *= np.append(norms, y_norm)
        small = replace(
            problem,
            matrix=ShardedMatrix(block_of(root[:, :-1]), Communicator(), "samples"),
            y=root[:, -1].copy(),
            weights=np.ones(len(root)),
            row_weights=1.0,
            fit_intercept=False,
            center=np.zeros(count),
        )
        stopping, passes = driver.stopping, driver.monitor.passes
        inner = replace(driver, problem=small, stopping=replace(stopping, tol=0.5 * stopping.tol))
        inner.workspace = replace(driver.workspace)
        solutions = []
        for found in inner.follow(alphas, Point(small, start.coef, 0.0), pull, start_alpha):
            size = y_norm + np.abs(found.values) @ norms[found.columns]
            gap = found.gap + _ROUNDING * size**2
            if gap > stopping.allowed(found.objective):
                break
            intercept = -float(problem.center[found.columns] @ found.values)
            solutions.append(found._replace(gap=gap, intercept=intercept, status=Status.CONVERGED))
        driver.monitor.passes = passes
        return solutions

    return matrix.comm.once(solve)
