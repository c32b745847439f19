"""From a job and a rank's block to one problem for each fold, in one pass over X if it can be."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from distsparse.arrays import Floats, Mask
from distsparse.engine.folds import Fold
from distsparse.engine.job import Job
from distsparse.engine.lifting import Lifting
from distsparse.engine.null_model import fit_free_columns, top_alphas, with_best_intercept
from distsparse.engine.refine import Stopping
from distsparse.engine.targets import Targets
from distsparse.engine.track import Track
from distsparse.engine.trail import Trail
from distsparse.errors import InputError
from distsparse.matrix.block import Weights
from distsparse.matrix.sharded import ShardedMatrix
from distsparse.matrix.statistics import ColumnStatistics, column_statistics
from distsparse.penalties import L1L2, ColumnSettings
from distsparse.problem import Problem
from distsparse.solvers.base import Solver

_ROUNDING_FLOOR = 1e-14  # of the loss without coefficients
_IDLE_CURVATURE = 1e-8  # that a constant column pretends to have, of the others' mean


class Setup(NamedTuple):
    tracks: list[Track]
    alphas: Floats
    stopping: Stopping
    shift: Floats  # taken out of the columns, to be accounted for in the intercept
    passes: int
    # The columns' products with a probe, and their root mean squares.
    probed: tuple[Floats, Floats] | None


def set_up(
    job: Job,
    solver: Solver,
    matrix: ShardedMatrix,
    lifting: Lifting,
    covariates: int,
    targets: Targets,
    folds: list[Fold],
    pilots: list[Trail] | None,
    probe: Floats | None,
) -> Setup:
    """The first `covariates` of X's columns are free."""
    columns = lifting.columns
    factor = _own("penalty_factor", job.penalty_factor, lifting) * (columns >= covariates)
    lower, upper = (_own("bounds", each, lifting) for each in (job.lower, job.upper))
    weightings = [_fold_weights(matrix, targets, fold, at) for at, fold in enumerate(folds)]
    nothing = lifting.matrix(matrix).take(np.empty(0, dtype=np.int64))
    bare = [_bare_problem(job, nothing, targets, weights) for weights in weightings]
    flat = [with_best_intercept(problem, np.empty(0)) for problem in bare]
    stopping = Stopping(job.tol, _ROUNDING_FLOOR * flat[0].expansion.loss)

    # Unless some columns are in the model from the start, the pull on all is known beforehand.
    penalised = job.penalty.factors(lifting.places)
    is_free = (factor == 0.0) | (lower > 0.0) | (upper < 0.0)
    is_plain = not matrix.features.sum(
        is_free.any() or not np.all(penalised) or lifting.sources is not None
    )
    duals = np.array([-point.expansion.balanced_slopes() for point in flat])
    starts = [Trail.of(point, np.inf) for point in flat]
    del flat
    vectors = duals[: None if is_plain else 0, : matrix.block.shape[0]]
    moments, products = matrix.block.scan(
        weightings, vectors if probe is None else np.vstack([vectors, probe])
    )
    pulls, products = np.split(matrix.samples.complete(products), [len(vectors)])
    shift, problems = np.zeros(columns.size), []
    distant: Mask = np.zeros(columns.size, dtype=bool)
    for at, problem in enumerate(bare):
        statistics = column_statistics(matrix, weightings[at], moments[at], columns)
        distant |= statistics.distant
        if at == 0:
            probed = None
            if probe is not None:
                probed = products[0], np.sqrt(statistics.variance + statistics.mean**2)
            # Means are subtracted where that is free or needed.
            if job.fit_intercept:
                shift = statistics.mean * (statistics.distant | (not matrix.block.is_sparse))
            centered = lifting.matrix(replace(matrix, block=matrix.block.shifted(shift)))
        settings = ColumnSettings(factor, np.ones(columns.size), lower.copy(), upper.copy())
        problem = lifting.with_columns(
            problem, centered, *_moments(job, statistics, shift, settings)
        )
        settings = lifting.settings(settings)
        settings = settings._replace(
            factor=settings.factor * penalised, pilot=pilots[at].on(problem) if pilots else None
        )
        problems.append(replace(problem, penalty=job.penalty.bind(settings)))
        if at == 0:
            first_settings = settings
        rng = np.random.default_rng([job.seed, matrix.comm.rank])
        if not is_plain:
            starts[at], duals[at] = fit_free_columns(problems[at], settings, solver, rng, stopping)
    del moments, vectors
    if not is_plain:
        pulls = centered.rmatmat(duals)
    elif (again := np.flatnonzero(distant)).size:
        pulls[:, again] = centered.take(again).rmatmat(duals)

    tracks = [
        Track(problem, fold, targets.weights, start, pull, keeps_path=fold is folds[0])
        for problem, fold, start, pull in zip(problems, folds, starts, pulls, strict=True)
    ]
    is_needed = job.schedule.given is None
    alpha_max, lasso = top_alphas(tracks[0], first_settings, is_needed, solver, rng, stopping)
    alphas = job.schedule.alphas(alpha_max, lasso)
    for track in tracks:
        track.start = track.start._replace(alpha=np.inf if alpha_max is None else alpha_max)
    passes = 2
    if job.warm_start and alphas[0] < tracks[0].start.alpha:
        passes += 1
        coef = lifting.from_table(job.warm_start.table(lifting.outputs, lifting.width))
        coef += tracks[0].start.on(problems[0]) * lifting.spread(0.0 * shift, 1.0)
        point = with_best_intercept(problems[0], problems[0].penalty.clip(coef))
        tracks[0].start, tracks[0].pull = Trail.of(point, alphas[0]), -point.gradient
    return Setup(tracks, alphas, stopping, shift, passes, probed)


def _fold_weights(matrix: ShardedMatrix, targets: Targets, fold: Fold, at: int) -> Weights:
    if fold.train is None or fold.test is None:
        return targets.row_weights
    name, weights = f"fold {at}" if at else "the validation set", targets.weights * fold.train
    count = 1 if targets.classes is None else targets.classes.size
    own = matrix.samples.own
    sums = np.bincount(own(targets.strata), own(weights), count)
    sums = np.append(sums, own(targets.weights) @ own(fold.test))
    *trained, held_out = matrix.samples.reduce(sums).tolist()
    if not (any(trained) and held_out):
        raise InputError(f"{name} leaves no rows with weight to train on, or none to test on")
    if targets.classes is not None and not all(trained):
        fault = "only one class" if count == 2 else "a class without rows"
        raise InputError(f"{name} leaves {fault} to train on")
    return weights / sum(trained)


def _bare_problem(job: Job, matrix: ShardedMatrix, targets: Targets, weights: Weights) -> Problem:
    """The fold's problem without any columns."""
    none, rows = np.empty(0), targets.weights if isinstance(weights, float) else weights
    rows = rows if targets.outputs == 1 else np.tile(rows, targets.outputs)
    return Problem(
        matrix=matrix,
        loss=targets.loss,
        y=targets.y,
        weights=rows,
        row_weights=weights if isinstance(weights, float) else rows,
        offset=targets.offset,
        fit_intercept=job.fit_intercept and targets.outputs == 1,
        penalty=L1L2().bind(ColumnSettings(none, none, none, none)),
        columns=np.empty(0, dtype=np.int64),
        center=none,
        variance=none,
        outputs=targets.outputs,
    )


def _moments(
    job: Job, statistics: ColumnStatistics, shift: Floats, settings: ColumnSettings
) -> tuple[Floats, Floats]:
    """The shifted columns' centres and variances. It completes their `settings`."""
    if job.fit_intercept:
        center, variance = (statistics.mean - shift) + statistics.rest, statistics.variance
    else:
        center, variance = shift, statistics.variance + statistics.mean**2
    _, scale, lower, upper = settings[:4]
    if job.standardize:
        np.sqrt(statistics.variance, out=scale, where=statistics.variance > 0.0)

    idle = np.flatnonzero(variance == 0.0)
    if job.penalty.separable or job.penalty.grouped:
        # A column that cannot change the predictions is pinned as near to zero as its bounds allow.
        lower[idle] = upper[idle] = np.clip(0.0, lower[idle], upper[idle])
        variance[idle] = 1.0 + center[idle] ** 2
    else:  # the penalty may tie it to others
        usual = np.mean(variance / scale**2) or 1.0
        variance[idle] = _IDLE_CURVATURE * (usual + center[idle] ** 2)
    return center, variance


def _own(name: str, values: Floats, lifting: Lifting) -> Floats:
    if values.ndim == 0:
        return np.full(lifting.columns.size, values)
    if values.size != lifting.width:
        raise InputError(f"{name} has {values.size} entries but X has {lifting.width} columns")
    return values[lifting.columns]
