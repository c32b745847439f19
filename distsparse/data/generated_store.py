"""Lasso problems of any size whose optimum is known, written tile by tile.

The optimal residual is drawn first, as signs that sum to zero. Each piece of a column is then moved
along it until the column meets its optimality condition. Columns come in correlated groups, and
every second true coefficient cancels its column's correlation with y, so that a first working set
misses it.
"""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Floats
from distsparse.backends.base import Reporter
from distsparse.backends.communicator import Communicator
from distsparse.data.consolidate import band_count
from distsparse.data.disk import DiskFile
from distsparse.data.plan import split_evenly
from distsparse.data.schema import Schema
from distsparse.data.store import Optimum, part_path
from distsparse.data.store_writing import finish
from distsparse.data.tile_file import write_tile
from distsparse.errors import InputError

_GROUP = 10
_TILE_ENTRIES = 1 << 20
_ALPHA = 3.0  # in standard deviations of a column's pull
_CLEARANCE = 0.9  # of alpha: the most pull on a column outside the support


@dataclass(frozen=True)
class KnownProblem:
    rows: int
    columns: int
    nonzeros: int
    density: float | None  # None for a dense matrix
    correlation: float
    seed: int

    def __post_init__(self) -> None:
        most = min(2 * (self.columns // _GROUP), self.rows // 4)
        if not 1 <= self.nonzeros <= most:
            raise InputError(
                f"nonzeros must be from 1 to a fifth of the columns and a quarter of the rows "
                f"({most}), not {self.nonzeros}"
            )
        if not (0.0 <= self.correlation < 1.0 and (self.density is None or 0 < self.density <= 1)):
            raise InputError("correlation must be in [0, 1), and density in (0, 1]")

    def entries(self, processes: int) -> int:
        return int(self.rows * self.columns * (self.density or 1.0) / processes)

    def optimum(self) -> Optimum:
        rng, pairs = np.random.default_rng(self.seed), -(-self.nonzeros // 2)
        firsts = _GROUP * np.sort(rng.choice(self.columns // _GROUP, pairs, replace=False))
        sizes = rng.choice([-1.0, 1.0], pairs) * rng.uniform(0.5, 1.0, pairs)
        columns = np.column_stack([firsts, firsts + 1]).ravel()[: self.nonzeros]
        values = np.outer(sizes, [1.0, -max(self.correlation, 0.1)]).ravel()[: self.nonzeros]
        alpha = _ALPHA * np.sqrt((self.density or 1.0) / self.rows)
        return Optimum(float(alpha), columns, values)


def write_generated(
    draft: Path, comm: Communicator, problem: KnownProblem, report: Reporter | None
) -> None:
    n_rows, n_columns, density = problem.rows, problem.columns, problem.density
    optimum = problem.optimum()
    residual = np.resize([1.0, -1.0], n_rows)
    residual[-1] -= residual.sum()
    np.random.default_rng([problem.seed, 0]).shuffle(residual)
    bands = split_evenly(n_rows, band_count(problem.entries(1) * (12 if density else 8), n_columns))
    width = _GROUP * max(1, int(_TILE_ENTRIES / (_GROUP * _line(problem, n_rows // len(bands)))))
    corners = list(product(bands, range(0, n_columns, width)))
    [(first, last)] = split_evenly(len(corners), comm.size)[comm.rank]

    file, records, signal = DiskFile(part_path(draft, comm.rank)), [], np.zeros(n_rows)
    for [(top, bottom)], left in corners[first:last]:
        comm.check()
        coef = np.zeros(min(width, n_columns - left))
        here = slice(*np.searchsorted(optimum.columns, [left, left + width]))
        coef[optimum.columns[here] - left] = optimum.values[here]
        rng = np.random.default_rng([problem.seed, 1, top, left])
        tile = _tile(problem, rng, residual[top:bottom], coef, optimum.alpha * (bottom - top))
        signal[top:bottom] += tile[:, np.flatnonzero(coef)] @ coef[coef != 0.0]
        records.append(write_tile(file, (top, left), tile))
    y = residual + comm.allreduce(signal)
    finish(
        comm,
        file,
        records,
        {"y": y[: None if comm.rank == 0 else 0]},
        0,
        Schema(width=n_columns),
        optimum,
    )


def _line(problem: KnownProblem, height: int) -> int:
    """The entries of a column in one band."""
    return min(height, max(2, round(height * (problem.density or 1.0))))


def _tile(
    problem: KnownProblem, rng: np.random.Generator, residual: Floats, coef: Floats, limit: float
) -> Any:
    """`limit` is these rows' share of the pull that alpha allows."""
    height, count, groups = residual.size, coef.size, -(-coef.size // _GROUP)
    length = _line(problem, height)
    lines = rng.standard_normal((groups, _GROUP, length))
    lines *= np.sqrt(1.0 - problem.correlation)
    lines += np.sqrt(problem.correlation) * rng.standard_normal((groups, 1, length))
    lines = lines.reshape(-1, length)[:count]
    if problem.density:
        edges = np.arange(length + 1) * height // length
        rows = np.repeat(rng.integers(edges[:-1], edges[1:], (groups, length)), _GROUP, 0)[:count]
        residual = residual[rows]
    pull, size = np.vecdot(lines, residual), np.vecdot(residual, residual)
    clipped = np.clip(pull, -_CLEARANCE * limit, _CLEARANCE * limit)
    wanted = np.where(coef != 0.0, np.sign(coef) * limit, clipped * rng.uniform(0.5, 1.0, count))
    lines += ((wanted - pull) / size)[:, None] * residual
    if not problem.density:
        return lines.T
    starts = np.arange(count + 1, dtype=np.int32) * length
    return sp.csc_array((lines.ravel(), rows.astype(np.int32).ravel(), starts), (height, count))
