"""Choosing the columns that a solver works on."""

import numpy as np

from distsparse.arrays import Floats, Indices, Mask
from distsparse.matrix.sharded import Axis

_NEAR = 0.75  # of alpha: columns with less pull are unlikely to enter soon
_SPARE_SHARE, _FEWEST_SPARE, _MOST_SPARE = 0.03, 100, 5000
_BINS_PER_DOUBLING, _BINS = 32, 512


def choose_columns(features: Axis, urge: Floats, required: Mask, n_columns: int) -> Indices | None:
    """The required columns and the most urgent others, or None for all columns.

    `urge` is a column's entry alpha over the alpha being solved. Ranks agree on a threshold
    through a histogram, so the message does not grow with the columns or the ranks.
    """
    required = required | np.isinf(urge)
    near = np.flatnonzero((urge > _NEAR) & ~required)
    bins = np.minimum(_BINS_PER_DOUBLING * np.log2(urge[near] / _NEAR), _BINS - 1).astype(np.int64)
    local = np.append(np.bincount(bins, minlength=_BINS), np.count_nonzero(required))
    counts = features.reduce(local)
    held, at_least = counts[-1], np.cumsum(counts[-2::-1])[::-1]
    spare = max(held, min(max(_SPARE_SHARE * n_columns, _FEWEST_SPARE), _MOST_SPARE))
    lowest = max(0, int(np.count_nonzero(at_least >= spare)) - 1)
    if 2 * (held + at_least[lowest]) > n_columns:
        return None
    required[near[bins >= lowest]] = True
    return features.agree(np.flatnonzero(required))
