"""Stochastic dual coordinate ascent with ADMM (Suzuki, 2014), on sample shards."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from distsparse.arrays import Floats
from distsparse.errors import InputError, require_number
from distsparse.problem import Curvature, Point
from distsparse.solvers.admm_consensus import Centred, consensus_steps
from distsparse.solvers.base import Solver, Step, Task, Workspace, require_count
from distsparse.solvers.sdca_published import published_steps
from distsparse.solvers.sdca_rows import RowBands, ascend

_VISITS, _MOST_VISITS = (
    16.0,
    100,
)  # further visits to a row in a pass, for each unit of its leverage


@dataclass(frozen=True)
class SdcaAdmm(Solver):
    """Each rank owns its samples' dual variables, and one sum over the columns joins their work.

    By default a rank makes `local_passes` over its samples each round, and rho follows the loss's
    curvature in each column. Giving `block_size` selects the published method, which converges
    linearly: a round updates that many samples on each rank. Its `rho` is on the same scale.
    """

    local_passes: int | None = None
    block_size: int | None = None
    rho: float | None = None

    name = "sdca-admm"
    layouts = general_layouts = ("samples",)

    def __post_init__(self) -> None:
        require_count("local_passes", self.local_passes)
        require_count("block_size", self.block_size)
        if self.block_size and self.local_passes:
            raise InputError("give local_passes for the default method or block_size, not both")
        if self.rho is not None:
            require_number("rho", self.rho, 1e-12, 1e12)
            if not self.block_size:
                raise InputError("rho belongs to the published method: give block_size too")

    def obstacle(self, task: Task, layout: str) -> str | None:
        return "fit several outputs" if task.outputs > 1 else super().obstacle(task, layout)

    def steps(self, start: Point, workspace: Workspace) -> Iterator[Step]:
        if self.block_size:
            return published_steps(start, workspace, self.block_size, self.rho or 1.0)
        bands = RowBands.of(start.problem.matrix.block, workspace)
        return consensus_steps(start, partial(_DualLocal, bands, self.local_passes))


class _DualLocal(Centred):
    """Its state is the rank's dual variables, and then their sum with the centred rows.

    The dual of consensus ADMM's local problem is the local problem of SDCA-ADMM with the safe
    factor sigma' = ranks, and this rho is the inverse of that method's.
    """

    def __init__(
        self, bands: RowBands, passes: int | None, point: Point, curvature: Curvature
    ) -> None:
        super().__init__(point, curvature)
        self._bands, self._count = bands, point.problem.y.size
        self._passes = passes or 1
        self._steps = 1.0 / self.rho
        self._steps[-1] *= point.problem.fit_intercept
        self._sizes = bands.sizes(self.center, self._steps)
        # One step settles a row only if it barely moves its own prediction. Few rows do much more.
        leverages = self._sizes[:, 1] * np.maximum(self.rows, point.expansion.curvatures)
        bands.plan(1 + np.minimum(_VISITS * leverages, _MOST_VISITS).astype(np.int64))

    def start(self, point: Point) -> Floats:
        return np.append(point.expansion.slopes, self.backward(point.expansion.slopes))

    def adopt(self, other: Centred, state: Floats) -> Floats:
        return np.append(state[: self._count], self.backward(state[: self._count]))

    def solve(self, target: Floats, state: Floats) -> tuple[Floats, Floats]:
        dual, own = state[: self._count].copy(), target - self._steps * state[self._count :]
        before = own.copy()
        for _ in range(self._passes):
            ascend(self.problem, self._bands, self._sizes, self.center, self._steps, dual, own)
        return own, np.append(dual, state[self._count :] + self.rho * (before - own))
