"""Row weights for a quadratic model of the loss, and what they make of each column."""

from typing import NamedTuple

import numpy as np

from distsparse.arrays import Floats
from distsparse.jit import kernel
from distsparse.losses.base import Loss, traits
from distsparse.matrix.block import Weights
from distsparse.problem.problem import Expansion, Problem

_BEYOND_MARGIN = 4e-3


class Curvature(NamedTuple):
    rows: Weights
    total: float
    center: Floats  # each column's mean under these weights: moving it moves the intercept too
    diagonal: Floats  # the model's second derivative in each coefficient; always positive

    @classmethod
    def of_data(cls, problem: Problem) -> "Curvature":
        """Under the sample weights alone, which is exact for the squared loss."""
        return cls(problem.row_weights, 1.0, problem.center, problem.variance)

    @classmethod
    def under(cls, problem: Problem, rows: Floats) -> "Curvature":
        matrix = problem.matrix
        local = np.append(matrix.block.moments(rows), matrix.samples.subtotal(rows))
        moments = matrix.samples.complete(local)
        total, (sums, squares) = matrix.comm.agree(float(moments[-1])), moments[:-1].reshape(2, -1)
        center = sums / total if problem.fit_intercept and total else np.zeros(sums.size)
        least = 1e-12 * np.maximum(squares, total * problem.variance)
        return cls(rows, total, center, np.maximum(squares - center * sums, least) + 1e-290)


def guarded_rows(problem: Problem, expansion: Expansion, caution: float) -> Floats:
    """The curvatures, raised so that no sample alone asks for a step longer than 1 / caution.

    A piecewise loss has no unit of length, so there it is the way to where the loss vanishes.
    """
    if problem.loss.quadratic:
        return problem.weights
    rows = np.empty_like(expansion.curvatures)
    least = 1e-6 * expansion.total_curvature
    slopes = expansion.slopes
    if traits(problem.loss).piecewise:
        slopes = np.empty_like(rows)
        _over_reach(problem.loss, problem.y, problem.weights, expansion.z, slopes)
        if problem.loss.classifies:  # all rows may be beyond the margin, with no slope either
            least = max(least, _BEYOND_MARGIN * caution * problem.loss.max_curvature)
    _guard(expansion.curvatures, slopes, problem.weights, caution, least, rows)
    return rows


def drift(problem: Problem, old: Weights, new: Floats) -> float:
    """By what share the row weights have changed."""
    if problem.loss.quadratic:
        return 0.0
    assert not isinstance(old, float)
    samples = problem.matrix.samples
    change, size = samples.reduce(np.array(_compare(samples.own(old), samples.own(new))))
    return change / size if size else 0.0


@kernel
def _guard(
    curvatures: Floats, slopes: Floats, weights: Floats, caution: float, least: float, rows: Floats
) -> None:
    for i in range(rows.size):
        rows[i] = max(curvatures[i], caution * abs(slopes[i]), least * weights[i])


@kernel
def _over_reach(loss: Loss, y: Floats, weights: Floats, z: Floats, slopes: Floats) -> None:
    for i in range(z.size):
        value = loss.value(y[i], z[i])
        slopes[i] = weights[i] * loss.derivative(y[i], z[i]) ** 2 / value if value > 0.0 else 0.0


@kernel
def _compare(old: Floats, new: Floats) -> tuple[float, float]:
    change = size = 0.0
    for i in range(new.size):
        change += abs(new[i] - old[i])
        size += new[i]
    return change, size
