"""Choosing the columns that a solver works on."""

import numpy as np

from distsparse.arrays import Floats, Indices, Mask
from distsparse.problem import Problem

_NEAR = 0.75  # of alpha: columns with less pull are unlikely to enter soon
_SPARE_SHARE, _FEWEST_SPARE, _MOST_SPARE = 0.03, 100, 5000
_BINS_PER_DOUBLING, _BINS = 32, 512
_GAIN_BINS_PER_DOUBLING = 8


def choose_columns(
    problem: Problem, urge: Floats, required: Mask, n_columns: int
) -> Indices | None:
    """The required columns and the most urgent others, or None for all columns.

    `urge` is a column's entry alpha over the alpha being solved. Ranks agree on a threshold
    through a histogram, so the message does not grow with the columns or the ranks.
    """
    features, required = problem.matrix.features, required | np.isinf(urge)
    near = np.flatnonzero((urge > _NEAR) & ~required)
    bins = _binned(_BINS_PER_DOUBLING * np.log2(urge[near] / _NEAR))
    entering = near[urge[near] > 1.0]
    local = np.append(
        np.bincount(bins, minlength=_BINS), [np.count_nonzero(required), entering.size]
    )
    counts, (held, all_entering) = np.split(features.reduce(local), [_BINS])
    spare = max(held, min(max(_SPARE_SHARE * n_columns, _FEWEST_SPARE), _MOST_SPARE))
    if all_entering > spare:
        near, bins = entering, _by_gain(problem, entering, urge[entering])
        counts = features.reduce(np.bincount(bins, minlength=_BINS))
    at_least = np.cumsum(counts[::-1])[::-1]
    lowest = max(0, int(np.count_nonzero(at_least >= spare)) - 1)
    if 2 * (held + at_least[lowest]) > n_columns:
        return None
    required[near[bins >= lowest]] = True
    return features.agree(np.flatnonzero(required))


def _by_gain(problem: Problem, columns: Indices, urge: Floats) -> Indices:
    """By what a step in each would gain: the same excess pull moves a short column further."""
    entry, spread = problem.penalty.take(columns).entry_alphas, np.sqrt(problem.variance[columns])
    unit = np.clip(np.maximum(entry(spread), entry(-spread)), 1e-200, 1e200)
    return _binned(_BINS / 2 + _GAIN_BINS_PER_DOUBLING * (np.log2(urge - 1.0) - np.log2(unit)))


def _binned(places: Floats) -> Indices:
    return np.clip(places, 0, _BINS - 1).astype(np.int64)
