"""From a job and a shard to the problem that solvers see."""

from typing import NamedTuple

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.data.shard import Shard
from distsparse.engine.job import Job
from distsparse.engine.targets import Targets, prepare_targets
from distsparse.errors import InputError
from distsparse.matrix.statistics import centered, column_statistics
from distsparse.penalties import ColumnSettings
from distsparse.problem import Problem


class Setup(NamedTuple):
    problem: Problem
    settings: ColumnSettings
    targets: Targets
    shift: Floats  # taken out of the columns, to be accounted for in the intercept


def set_up(job: Job, shard: Shard, shape: tuple[int, int]) -> Setup:
    matrix, count = shard.matrix, shard.columns.size
    targets = prepare_targets(shard.vectors, job.loss, job.fit_intercept, matrix.samples, shape[0])
    factor = _own("penalty_factor", job.penalty_factor, shard.columns, shape[1])
    lower, upper = (
        _own("bounds", each, shard.columns, shape[1]) for each in (job.lower, job.upper)
    )

    statistics = column_statistics(matrix, targets.row_weights, shard.columns)
    if job.fit_intercept:
        matrix, shift, center = centered(matrix, statistics)
        variance = statistics.variance
    else:
        shift = center = np.zeros(count)
        variance = statistics.variance + statistics.mean**2
    scale = np.ones(count)
    if job.standardize:
        np.sqrt(statistics.variance, out=scale, where=statistics.variance > 0.0)

    # A column that cannot change the predictions is pinned as near to zero as its bounds allow.
    idle = np.flatnonzero(variance == 0.0)
    lower[idle] = upper[idle] = np.clip(0.0, lower[idle], upper[idle])
    variance[idle] = 1.0 + center[idle] ** 2

    settings = ColumnSettings(factor, scale, lower, upper)
    problem = Problem(
        matrix=matrix,
        loss=job.loss,
        y=targets.y,
        weights=targets.weights,
        row_weights=targets.row_weights,
        offset=targets.offset,
        fit_intercept=job.fit_intercept,
        penalty=job.penalty.bind(settings),
        columns=np.arange(count),
        center=center,
        variance=variance,
    )
    return Setup(problem, settings, targets, shift)


def _own(name: str, values: Floats, columns: Indices, n_columns: int) -> Floats:
    if values.ndim == 0:
        return np.full(columns.size, values)
    if values.size != n_columns:
        raise InputError(f"{name} has {values.size} entries but X has {n_columns} columns")
    return values[columns]
