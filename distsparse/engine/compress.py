"""Tall least squares: Gram matrices stand in for X, along the whole path and for every fold.

Any R with R'R = [X y]' diag(weights) [X y] has the same objective as the data, and only one more
row than X has columns. The driver solves that problem as it would any other.
"""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf

from distsparse.arrays import Floats
from distsparse.backends.communicator import Communicator
from distsparse.engine.driver import Driver
from distsparse.engine.result import Solution, Status
from distsparse.engine.track import Track
from distsparse.matrix.assemble import block_of
from distsparse.problem import Problem
from distsparse.solvers import Newton
from distsparse.solvers.base import Solver

_MAX_COLUMNS = 2048
_COLUMNS_PER_ALPHA = 20  # so many columns cost in the Gram matrix what one alpha costs in passes
_FEW_COLUMNS, _FEW_COLUMNS_ON_DISK = 64, 1000
_MIN_ENTRIES = 100_000
_ROUNDING = 1e-13  # of an entry of the factorised Gram matrix, relative to its columns' norms


def is_worthwhile(
    tracks: list[Track],
    solver: Solver,
    shape: tuple[int, int],
    alphas: int,
    is_streamed: bool,
    room: float,
) -> bool:
    few = _FEW_COLUMNS_ON_DISK if is_streamed else _FEW_COLUMNS
    return (
        tracks[0].problem.loss.quadratic
        and tracks[0].problem.outputs == 1
        and solver == Newton()
        and shape[1] <= min(_MAX_COLUMNS, few + _COLUMNS_PER_ALPHA * alphas, shape[0] // 4)
        and shape[0] * shape[1] >= _MIN_ENTRIES
        and 8 * shape[1] ** 2 * (4 * len(tracks) + 2) <= room
    )


class Compressed(NamedTuple):
    """Vectors here have an entry for each column, then for y, then for a column of ones."""

    problem: Problem
    norms: Floats  # that the rounding is relative to
    means: Floats
    held_out: Floats | None  # the Gram matrix of the fold's other rows

    def follow(self, track: Track, driver: Driver, alphas: Floats) -> list[Solution]:
        """The path for as long as the Gram matrix's rounding leaves room for the certificate."""
        stopping, solutions = driver.stopping, []
        inner = replace(driver, stopping=replace(stopping, tol=0.5 * stopping.tol))
        for found, _ in inner.follow(alphas, track.start._replace(intercept=0.0), track.pull):
            places, entries = np.append(found.columns, -2), np.append(found.values, -1.0)
            gap = found.gap + _ROUNDING * (np.abs(entries) @ self.norms[places]) ** 2
            if gap > stopping.allowed(found.objective):
                break
            intercept = -float(self.means[places] @ entries)
            found = found._replace(gap=gap, intercept=intercept, status=Status.CONVERGED)
            if self.held_out is not None:
                places, entries = np.append(places, -1), np.append(entries, intercept)
                squares = entries @ self.held_out[np.ix_(places, places)] @ entries
                found = found._replace(
                    held_out_loss=0.5 * max(squares, 0.0) / self.held_out[-1, -1]
                )
            solutions.append(found)
        return solutions


def compress(tracks: list[Track]) -> dict[Track, Compressed]:
    """This rank's share of the tracks, from two passes over X."""
    first, weights = tracks[0].problem, tracks[0].all_weights
    matrix, count, weightings = first.matrix, first.columns.size, [weights]

    def add(own: Floats) -> int:
        weightings.append(own)
        return len(weightings) - 1

    places: list[tuple[Any, Any]] = []  # of each track's Gram matrices, to train and to test
    for train, test in (track.fold for track in tracks):
        if train is None or test is None:
            places.append((0, None))
        else:  # most folds train on all the rows but those that they hold out
            is_other = matrix.samples.sum(
                np.count_nonzero(train == test) + np.count_nonzero(train > 1)
            )
            places.append((add(weights * train) if is_other else None, add(weights * test)))
    scale = np.sqrt(first.variance + first.center**2)
    local = np.empty((len(weightings), count + 2, count + 2))
    local[:, :count, :count] = matrix.block.grams(weightings, first.columns, 0, scale, np.float64)
    local[:, :count, :count] *= np.outer(scale, scale)
    vectors = np.array([each * factor for each in weightings for factor in (first.y, 1.0)])
    sides = np.column_stack([matrix.block.rmatmat(vectors), vectors @ first.y, vectors.sum(axis=1)])
    local[:, count:] = sides.reshape(-1, 2, count + 2)
    local[:, :, count:] = local[:, count:].transpose(0, 2, 1)
    grams = matrix.samples.complete(local)

    compressed = {}
    for track, (own, held_out) in list(zip(tracks, places, strict=True))[
        matrix.comm.rank :: matrix.comm.size
    ]:
        gram = grams[0] - grams[held_out] if own is None else grams[own].copy()
        norms = np.sqrt(grams[own or 0].diagonal() / gram[-1, -1])
        norms[norms == 0.0] = 1.0
        gram /= gram[-1, -1]
        means = gram[-1] * first.fit_intercept
        gram -= np.outer(means, means)
        gram /= np.outer(norms, norms)
        triangle, pivots, rank, _ = dpstrf(gram[:-1, :-1], tol=0.1 * _ROUNDING)
        root = np.zeros((max(rank, 1), count + 1), order="F")
        root[:rank, pivots - 1] = np.triu(triangle[:rank])
        root *= norms[:-1]
        small = replace(
            track.problem,
            matrix=replace(matrix, block=block_of(root[:, :-1]), comm=Communicator()),
            penalty=copy(track.problem.penalty),  # what it learns here, only this rank knows
            y=root[:, -1].copy(),
            weights=np.ones(len(root)),
            row_weights=1.0,
            fit_intercept=False,
            center=np.zeros(count),
        )
        compressed[track] = Compressed(small, norms, means, held_out and grams[held_out])
    return compressed
