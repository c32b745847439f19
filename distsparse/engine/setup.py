"""From a job and a rank's block to one problem for each fold, in one pass over X if it can be."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from distsparse.arrays import Floats, Indices, Mask
from distsparse.engine.folds import Fold
from distsparse.engine.job import Job
from distsparse.engine.null_model import fit_free_columns, top_alphas, with_best_intercept
from distsparse.engine.refine import Stopping
from distsparse.engine.targets import Targets
from distsparse.engine.track import Track
from distsparse.engine.trail import Trail
from distsparse.errors import InputError
from distsparse.matrix.sharded import ShardedMatrix
from distsparse.matrix.statistics import ColumnStatistics, column_statistics
from distsparse.penalties import L1L2, ColumnSettings
from distsparse.problem import Problem
from distsparse.solvers.base import Solver

_ROUNDING_FLOOR = 1e-14  # of the loss without coefficients


class Setup(NamedTuple):
    tracks: list[Track]
    alphas: Floats
    stopping: Stopping
    shift: Floats  # taken out of the columns, to be accounted for in the intercept
    passes: int


def set_up(
    job: Job,
    solver: Solver,
    matrix: ShardedMatrix,
    columns: Indices,
    shape: tuple[int, int],
    covariates: int,
    targets: Targets,
    folds: list[Fold],
) -> Setup:
    """`columns` are where the block's lie in the whole matrix. The first `covariates` are free."""
    factor = _own("penalty_factor", job.penalty_factor, columns, shape[1]) * (columns >= covariates)
    lower, upper = (_own("bounds", each, columns, shape[1]) for each in (job.lower, job.upper))
    bare = [_bare_problem(job, matrix, targets, fold, at) for at, fold in enumerate(folds)]
    flat = [with_best_intercept(problem, np.empty(0)) for problem in bare]
    stopping = Stopping(job.tol, _ROUNDING_FLOOR * flat[0].expansion.loss)

    # Unless some columns are in the model from the start, the pull on all is known beforehand.
    is_plain = not matrix.features.sum(np.sum((factor == 0.0) | (lower > 0.0) | (upper < 0.0)))
    duals = np.array([-point.expansion.balanced_slopes() for point in flat])
    starts = [Trail.of(point, np.inf) for point in flat]
    del flat
    moments, pulls = matrix.block.scan(
        [each.row_weights for each in bare], duals[: None if is_plain else 0]
    )
    pulls, shift, problems = matrix.samples.complete(pulls), np.zeros(columns.size), []
    distant: Mask = np.zeros(columns.size, dtype=bool)
    for at, problem in enumerate(bare):
        statistics = column_statistics(matrix, problem.row_weights, moments[at], columns)
        distant |= statistics.distant
        if at == 0:
            # Means are subtracted where that is free or needed.
            if job.fit_intercept:
                shift = statistics.mean * (statistics.distant | (not matrix.block.is_sparse))
            centered = replace(matrix, block=matrix.block.shifted(shift))
        settings = ColumnSettings(factor, np.ones(columns.size), lower.copy(), upper.copy())
        problems.append(
            _problem(job, replace(problem, matrix=centered), statistics, shift, settings)
        )
        if at == 0:
            first_settings = settings
        if not is_plain:
            rng = np.random.default_rng([job.seed, matrix.comm.rank])
            starts[at], duals[at] = fit_free_columns(problems[at], settings, solver, rng, stopping)
    del moments
    if not is_plain:
        pulls = centered.rmatmat(duals)
    elif (again := np.flatnonzero(distant)).size:
        pulls[:, again] = centered.take(again).rmatmat(duals)

    tracks = [
        Track(problem, fold, targets.weights, start, pull, keeps_path=fold is folds[0])
        for problem, fold, start, pull in zip(problems, folds, starts, pulls, strict=True)
    ]
    alpha_max, lasso_alpha_max = top_alphas(problems[0], first_settings, pulls[0])
    alphas = job.schedule.alphas(alpha_max, lasso_alpha_max)
    for track in tracks:
        track.start = track.start._replace(alpha=np.inf if alpha_max is None else alpha_max)
    passes = 2
    if job.warm_start and alphas[0] < tracks[0].start.alpha:
        passes += 1
        coef = problems[0].penalty.clip(job.warm_start.on(columns, shape[1]))
        point = with_best_intercept(problems[0], coef)
        tracks[0].start, tracks[0].pull = Trail.of(point, alphas[0]), -point.gradient
    return Setup(tracks, alphas, stopping, shift, passes)


def _bare_problem(
    job: Job, matrix: ShardedMatrix, targets: Targets, fold: Fold, at: int
) -> Problem:
    """The fold's problem without any columns."""
    weights, row_weights, none = targets.weights, targets.row_weights, np.empty(0)
    if fold.train is not None and fold.test is not None:
        name, weights = f"fold {at}" if at else "the validation set", weights * fold.train
        is_high = targets.y > 0.0
        sums = [weights @ is_high, weights @ ~is_high, targets.weights @ fold.test]
        high, low, held_out = matrix.samples.reduce(np.array(sums))
        if not (high + low and held_out):
            raise InputError(f"{name} leaves no rows with weight to train on, or none to test on")
        if targets.classes is not None and not (high and low):
            raise InputError(f"{name} leaves only one class to train on")
        weights = row_weights = weights / (high + low)
    return Problem(
        matrix=matrix.take(np.empty(0, dtype=np.int64)),
        loss=job.loss,
        y=targets.y,
        weights=weights,
        row_weights=row_weights,
        offset=targets.offset,
        fit_intercept=job.fit_intercept,
        penalty=L1L2().bind(ColumnSettings(none, none, none, none)),
        columns=np.empty(0, dtype=np.int64),
        center=none,
        variance=none,
    )


def _problem(
    job: Job, rows: Problem, statistics: ColumnStatistics, shift: Floats, settings: ColumnSettings
) -> Problem:
    """Add the columns to a problem, and complete their `settings`."""
    if job.fit_intercept:
        center, variance = (statistics.mean - shift) + statistics.rest, statistics.variance
    else:
        center, variance = shift, statistics.variance + statistics.mean**2
    _, scale, lower, upper = settings
    if job.standardize:
        np.sqrt(statistics.variance, out=scale, where=statistics.variance > 0.0)

    # A column that cannot change the predictions is pinned as near to zero as its bounds allow.
    idle = np.flatnonzero(variance == 0.0)
    lower[idle] = upper[idle] = np.clip(0.0, lower[idle], upper[idle])
    variance[idle] = 1.0 + center[idle] ** 2
    penalty, columns = job.penalty.bind(settings), np.arange(shift.size)
    return replace(rows, penalty=penalty, columns=columns, center=center, variance=variance)


def _own(name: str, values: Floats, columns: Indices, n_columns: int) -> Floats:
    if values.ndim == 0:
        return np.full(columns.size, values)
    if values.size != n_columns:
        raise InputError(f"{name} has {values.size} entries but X has {n_columns} columns")
    return values[columns]
