"""The columns that are worth keeping in memory, and the one pass that checks all the others."""

from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from distsparse.arrays import Array, Floats, Indices, Mask
from distsparse.engine.track import Track
from distsparse.matrix.sharded import ShardedMatrix
from distsparse.penalties.separable import SeparablePenalty
from distsparse.problem import Problem

_COLUMN_BYTES = 150  # in the vectors of a problem on the pool
_FULL = 0.9
_FEWEST_NEW, _NEW_ON_DISK = 16, 200

# Claims on a place in the pool. The higher always wins; within one, the stronger pull does.
LIKELY, NEEDED, URGENT = 0, 1, 2


class Dual(NamedTuple):
    """What a pass is to find out about one dual point."""

    track: Track
    alpha: float
    claim: int  # of the columns that would enter
    outlook: float  # if positive, the weight with which it speaks for alphas still to come


class Pool:
    def __init__(self, problem: Problem, pass_bytes: float, is_streamed: bool) -> None:
        matrix, self._penalty, self._outputs = problem.matrix, problem.penalty, problem.outputs
        self._matrix, self._pass_bytes, self._is_streamed = matrix, pass_bytes, is_streamed
        costs = matrix.block.column_bytes() + _COLUMN_BYTES
        self._costs = matrix.samples.reduce(costs, np.maximum) if matrix.samples.split else costs
        self._merits = np.zeros(costs.size)

    def _greatest(self, values: Array) -> Array:
        """Groups stay whole, and a column that is read serves all outputs."""
        if self._outputs > 1:
            values = values.reshape(-1, self._outputs).max(axis=1).repeat(self._outputs)
        return self._penalty.greatest(values)

    def cost(self, held: Mask) -> float:
        return float(self._costs[held].sum())

    def vote(self, columns: Indices, urges: Floats, claim: int) -> None:
        """`urges` are entry alphas over the alpha being solved."""
        merits = np.where(np.isinf(urges), np.inf, claim + 1.0 - 1.0 / (1.0 + urges))
        self._merits[columns] = np.maximum(self._merits[columns], merits)

    def choose(self, held: Mask, capacity: float) -> tuple[Indices, ShardedMatrix] | None:
        """The next pool, or None for all columns. One that exceeds `capacity` stays on disk."""
        matrix, costs, merits = self._matrix, self._costs, self._greatest(self._merits)
        held = self._greatest(held) | np.isinf(merits)
        others = np.flatnonzero((merits > 0.0) & ~held)
        labels = self._greatest(np.arange(costs.size))
        others = others[np.lexsort((labels[others], -merits[others]))]
        self._merits[:], spent = 0.0, self.cost(held)
        count = int(np.searchsorted(np.cumsum(costs[others]), capacity - spent))
        if count < others.size:
            count -= int(np.count_nonzero(labels[others[:count]] == labels[others[count]]))
        if spent > _FULL * capacity or count < min(_FEWEST_NEW, others.size):
            count = max(_NEW_ON_DISK, int(np.count_nonzero(held)))
        held[others[:count]] = True
        columns = matrix.features.agree(np.flatnonzero(self._greatest(held)))
        size = costs[columns].sum()
        overflows, chosen, every = matrix.features.reduce(
            np.array([size > capacity, size, costs.sum()])
        )
        if overflows and 2 * chosen > every:
            return None
        part = matrix.take(columns)
        return columns, part.loaded() if size <= capacity else part

    def check(self, pool: Indices, duals: list[Dual], vectors: Floats) -> Floats:
        """Each dual point's largest entry alpha outside the pool, and its votes for the next."""
        matrix, largest = self._matrix, np.zeros(len(duals))
        outside = np.delete(np.arange(self._costs.size), pool)
        width = max(1, int(self._pass_bytes // (24 * len(duals))))
        for columns in self._penalty.windows(outside, width):
            if self._is_streamed or width < self._costs.size:
                pulls = matrix.take(columns).rmatmat(vectors)
            else:  # taking columns may copy them
                pulls = matrix.rmatmat(vectors).take(columns, axis=1)
            for track, group in groupby(range(len(duals)), lambda at: duals[at].track):
                own = list(group)
                span = slice(own[0], own[-1] + 1)
                entry = track.problem.penalty.take(columns).entry_alphas
                found = self._review(columns, duals[span], pulls[span], entry)
                np.maximum(largest[span], found, out=largest[span])
        return matrix.features.reduce(largest, np.maximum)

    def _review(
        self, columns: Indices, duals: list[Dual], pulls: Floats, entry: Callable[[Floats], Floats]
    ) -> Floats:
        """For one track: the largest entry alphas, or 0 for those that are below their alpha."""
        alphas, largest = np.array([dual.alpha for dual in duals]), np.zeros(len(duals))
        pulls /= alphas[:, None]
        extremes = pulls.max(axis=0), pulls.min(axis=0)
        is_clear = isinstance(self._penalty, SeparablePenalty) and all(
            (entry(pull) <= 1.0).all() for pull in extremes
        )
        for at, (dual, pull) in enumerate(zip(duals, pulls, strict=True)):
            if dual.outlook:
                self.vote(columns, dual.outlook * entry(pull), LIKELY)
            if (
                dual.claim > LIKELY
                and not is_clear
                and (entering := (urges := entry(pull)) > 1.0).any()
            ):
                largest[at] = urges.max() * dual.alpha
                self.vote(columns[entering], urges[entering], dual.claim)
        return largest
