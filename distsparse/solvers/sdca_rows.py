"""A rank's block by row, and the dual step of each sample. Centring fills no sparse row."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.data.disk import DiskFile
from distsparse.data.tile_file import StoredTile, write_tile
from distsparse.jit import inline, kernel
from distsparse.losses.base import Loss, prox_of_one, traits
from distsparse.matrix.assemble import block_of
from distsparse.matrix.block import Block, Columns
from distsparse.matrix.lazy import LazyTile
from distsparse.problem import Problem
from distsparse.solvers.base import Workspace

_COPIES = 3  # that turning a band by row may take
_MOST_LAPS, _FEW_VISITS = 100, 5000


class RowBands:
    """Each band as a block whose columns are its rows: kept in memory if there is room."""

    def __init__(self, block: Block, workspace: Workspace, height: int | None = None) -> None:
        self.block, self._rng = block, workspace.rng
        fits = _COPIES * (8 + 4 * block.is_sparse) * block.stored <= workspace.room
        self.spans = [slice(0, block.shape[0])] if fits else block.bands(workspace.room / 6)
        if height:
            self.spans = [slice(top, top + height) for top in range(0, block.shape[0], height)]
        self._kept: list[Any] = []
        turned = (block.rows(span).T for span in self.spans)
        if fits:
            self._kept = [block_of(values).by_column() for values in turned]
        elif block.is_streamed:
            # Stored tiles are read whole, so each band would cost many times its size.
            file = DiskFile.scratch()
            self._kept = [StoredTile(file, write_tile(file, (0, 0), values)) for values in turned]

    @classmethod
    def of(cls, block: Block, workspace: Workspace, height: int | None = None) -> "RowBands":
        """The last ones, if they are of this block."""
        if workspace.kept is None or workspace.kept.block is not block:
            workspace.kept = None
            workspace.kept = cls(block, workspace, height)
        return workspace.kept

    def plan(self, visits: Indices) -> None:
        """How often a pass visits each row. The order is random, which undoes any sorting."""
        self._turns = self._rng.permutation(len(self.spans))
        self._orders = [
            self._rng.permutation(np.arange(own.size).repeat(own))
            for own in map(visits.__getitem__, self.spans)
        ]

    def revisit(self, rows: Indices, visits: int) -> Indices:
        laps = min(_MOST_LAPS, max(visits, _FEW_VISITS) // max(1, rows.size))
        return self._rng.permutation(np.tile(rows, laps))

    def __getitem__(self, at: int) -> Any:
        kept = self._kept[at] if self._kept else block_of(self.block.rows(self.spans[at]).T)
        kept = block_of(LazyTile.of(kept).load()) if isinstance(kept, StoredTile) else kept
        return kept.by_column()

    def __iter__(self) -> Iterator[tuple[slice, Any, Indices]]:
        return ((self.spans[at], self[at], self._orders[at]) for at in self._turns)

    def sizes(self, center: Floats, steps: Floats) -> Floats:
        """Under `steps`: each row's product with the centre, and its centred squared length."""
        sizes, weighted = np.empty((self.block.shape[0], 2)), steps[:-1] * center
        for at, span in enumerate(self.spans):
            rows = self[at]
            sizes[span, 0], sizes[span, 1] = rows.rmatvec(weighted), rows.moments(steps[:-1])[1]
        squares = sizes[:, 1] - 2.0 * sizes[:, 0] + center @ weighted
        sizes[:, 1] = np.maximum(squares, 0.0) + steps[-1]
        return sizes


def ascend(
    problem: Problem,
    bands: RowBands,
    sizes: Floats,
    center: Floats,
    steps: Floats,
    dual: Floats,
    own: Floats,
) -> None:
    """One pass, in place. `own` holds the coefficients and intercept that go with `dual`."""
    weighted, offset = steps[:-1] * center, 0.0 * dual if problem.offset is None else problem.offset
    is_piecewise = traits(problem.loss).piecewise
    # After so short a move the slope is right to its square, unless a corner may lie on the way.
    close, stiffness = 1e-12 if is_piecewise else 1e-4, center @ weighted + steps[-1]
    for span, rows, order in bands:
        samples = problem.y[span], problem.weights[span], offset[span], sizes[span], dual[span]
        before = dual[span].copy()
        for lap in range(1 + is_piecewise):
            if lap:  # most rows rest at a bound, so the others can have as many visits again
                order = bands.revisit(np.flatnonzero(dual[span] != before), order.size)
            level = own[-1] - center @ own[:-1]
            scalars = level, stiffness, close
            total = _ascend(problem.loss, rows.columns, order, *samples, steps, own, *scalars)
            own += total * np.append(weighted, -steps[-1])


@inline
def _dual_step(
    loss: Loss, y: float, weight: float, dual: float, z: float, size: float, close: float
) -> float:
    """The dual variable that is the weighted slope at the prediction to which it moves z."""
    return weight * prox_of_one(loss, y, size * weight, z + size * dual, z, close)[1]


@kernel
def _ascend(
    loss: Loss,
    rows: Columns,
    order: Indices,
    y: Floats,
    weights: Floats,
    offset: Floats,
    sizes: Floats,
    dual: Floats,
    steps: Floats,
    own: Floats,
    level: float,
    stiffness: float,
    close: float,
) -> float:
    """Returns the sum of the changes, whose effect through the centre is still due to `own`."""
    total = 0.0
    for i in order:
        if weights[i] > 0.0:
            z = rows.column_dot(i, own) + total * sizes[i, 0] + level + offset[i]
            change = _dual_step(loss, y[i], weights[i], dual[i], z, sizes[i, 1], close) - dual[i]
            if change != 0.0:
                rows.column_add(i, -change, steps, own)
                dual[i] += change
                total += change
                level += change * (sizes[i, 0] - stiffness)
    return total


@kernel
def step_together(
    loss: Loss, y: Floats, weights: Floats, z: Floats, size: float, dual: Floats, changes: Floats
) -> None:
    """Each sample's step from the same predictions."""
    for i in range(z.size):
        changes[i] = _dual_step(loss, y[i], weights[i], dual[i], z[i], size, 1e-12) - dual[i]
        dual[i] += changes[i]
