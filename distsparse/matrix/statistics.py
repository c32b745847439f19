"""Column means and spreads from the first pass over X, which also finds unusable entries."""

from typing import NamedTuple

import numpy as np

from distsparse.arrays import Floats, Indices, Mask
from distsparse.errors import InputError
from distsparse.matrix.block import Weights
from distsparse.matrix.sharded import ShardedMatrix

LARGEST_VALUE = 1e60  # fourth powers of the data must not overflow
_CANCELS = 1e-4  # a variance below this share of the squared mean has lost digits
_CONSTANT = 1e-14  # a spread below this share of the mean is rounding


class ColumnStatistics(NamedTuple):
    mean: Floats
    rest: Floats  # what rounding left out of the mean
    variance: Floats  # exactly 0 for a constant column
    distant: Mask  # columns whose mean dwarfs their spread


def column_statistics(
    matrix: ShardedMatrix, weights: Weights, local: Floats, labels: Indices
) -> ColumnStatistics:
    """From the block's moments under weights that sum to 1. `labels` name its columns in errors."""
    if not local[1].max(initial=0.0) <= LARGEST_VALUE**2:
        column = labels[np.argmin(local[1] <= LARGEST_VALUE**2)]
        raise InputError(
            f"X contains NaN, infinity or values beyond {LARGEST_VALUE:g} in column {column}"
        )
    mean, squares = matrix.samples.complete(local)
    variance, rest = squares - mean * mean, np.zeros(mean.size)
    distant = variance < _CANCELS * mean * mean
    if (again := np.flatnonzero(distant)).size:
        rough = mean[again]
        moments = matrix.block.take(again).shifted(rough).moments(weights)
        correction, squares = matrix.samples.complete(moments)
        mean[again] = rough + correction
        rest[again] = (rough - mean[again]) + correction
        exact = squares - correction**2
        variance[again] = np.where(exact > (_CONSTANT * rough) ** 2, exact, 0.0)
    return ColumnStatistics(mean, rest, variance, distant & (variance > 0.0))
