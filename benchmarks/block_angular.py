"""The block-angular Lasso of the Hydra paper, generated and solved shard by shard under mpirun.

Each rank has a block of columns, with entries in its own rows and in a last band that all share.
Columns are scaled so that the optimum is known (Nesterov 2013). It prints a line of JSON a fit.
"""

import argparse
import json
import time
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp
from mpi4py import MPI

from distsparse import Lasso
from distsparse.engine.driver import Driver
from distsparse.engine.refine import Stopping
from distsparse.solvers import Hydra

WORLD = MPI.COMM_WORLD
KEPT = "ranks", "iterations", "passes", "rounds", "bytes_sent", "peak_memory", "phase_seconds"
SIGNAL = 10.0  # the largest coefficient; the residuals are unit Gaussians


def scattered_rows(rng, width, count, height):
    """For each column, one row in each of `count` equal stretches."""
    edges = np.arange(count + 1, dtype=np.int32) * (height // count)
    return edges[:-1] + rng.integers(0, height // count, (width, count), np.int32)


def own_shard(options):
    """This rank's columns, all of y, alpha and the least objective."""
    blocks, block = WORLD.size, WORLD.rank
    width, height = options.columns // blocks, options.rows // blocks
    rng, n = np.random.default_rng([options.seed, 1 + block]), blocks * height + options.shared
    rows = np.hstack(
        [
            block * height + scattered_rows(rng, width, options.entries, height),
            blocks * height + scattered_rows(rng, width, options.shared_entries, options.shared),
        ]
    )
    values = rng.uniform(-1.0, 1.0, rows.shape)
    starts = np.arange(width + 1, dtype=np.int32) * rows.shape[1]
    X = sp.csc_array((values.ravel(), rows.ravel(), starts), (n, width), copy=False)

    residual = np.random.default_rng([options.seed, 0]).standard_normal(n)
    pulls, strength = X.T @ residual, np.sqrt(rows.shape[1] / 3)  # the pulls' spread
    support = np.argsort(-np.abs(pulls))[: options.nonzeros // blocks]
    wanted = np.where(np.abs(pulls) > 0.1 * strength, strength * rng.random(width), np.abs(pulls))
    wanted[support] = strength
    X.data.reshape(rows.shape)[:] *= (wanted / np.abs(pulls))[:, None]
    coef = np.sign(pulls[support]) * SIGNAL * rng.random(support.size)
    y = X[:, support] @ coef
    WORLD.Allreduce(MPI.IN_PLACE, y)
    least = residual @ residual / 2 + strength * WORLD.allreduce(np.abs(coef).sum())
    return X, y + residual, strength / n, least / n


def solver_of(name, width):
    """default, hydra:SHARE or hydra2:SHARE, where tau is that share of a rank's columns.

    With :all at the end they sample from all columns, as in the papers, not from working sets.
    """
    if name == "default":
        return "auto"
    kind, share, *_ = name.split(":")
    return Hydra(tau=max(1, round(float(share) * width)), accelerated=kind == "hydra2")


def stopping_near(least):
    """Any gap will do once the objective is within 1e-6 of the known optimum."""
    allowed = Stopping.allowed
    return patch.object(
        Stopping,
        "allowed",
        lambda self, objective: (
            np.inf if objective <= least * (1 + 1e-6) else allowed(self, objective)
        ),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("solvers", nargs="*", default=["default"], help=solver_of.__doc__)
    parser.add_argument("--columns", type=int, default=10_000_000)
    parser.add_argument("--rows", type=int, default=2_000_000, help="private, of all ranks")
    parser.add_argument("--shared", type=int, default=10_000, help="rows")
    parser.add_argument("--entries", type=int, default=10, help="of a column in private rows")
    parser.add_argument("--shared-entries", type=int, default=1)
    parser.add_argument("--nonzeros", type=int, default=100_000)
    parser.add_argument(
        "--uncertified", type=int, default=0, help="1 stops within 1e-6 of the optimum"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    X, y, alpha, least = own_shard(options)
    where = {"backend": "mpi", "shard_by": "features", "n_workers": 1, "memory": "10GB"}
    for name in options.solvers:
        model = Lasso(alpha, fit_intercept=False, solver=solver_of(name, X.shape[1]), **where)
        Lasso(**model.get_params() | {"alpha": 1e9}).fit(X[:, :100], y)  # loads kernels
        with ExitStack() as changes:
            if name.endswith(":all"):
                changes.enter_context(patch.object(Driver, "_choose", lambda *_: None))
            if options.uncertified:
                changes.enter_context(stopping_near(least))
            WORLD.Barrier()
            start = time.perf_counter()
            result = model.fit(X, y).result_
        figures = {
            "solver": name,
            "seconds": time.perf_counter() - start,
            "error": result.objective / least - 1,
            **{key: getattr(result, key) for key in KEPT},
        }
        assert result.status == "converged" and abs(figures["error"]) <= 1e-6, figures
        if WORLD.rank == 0:
            print(json.dumps(vars(options) | figures), flush=True)


if __name__ == "__main__":
    main()
