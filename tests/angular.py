"""A block-angular problem, and what MPI ranks do with it."""

import numpy as np
import scipy.sparse as sp

from distsparse import InputError, Lasso, PathCV, SparseGLM, fit_path
from distsparse.penalties import GroupNorm
from distsparse.solvers import Hydra

BLOCKS, HEIGHT, WIDTH, SHARED, EMPTY = 3, 1600, 20, 40, 160
ROWS = BLOCKS * HEIGHT + SHARED + EMPTY
CASES = {
    "squared": {"standardize": True},
    "folds": {"loss": "logistic"},
    "bic": {},
    "free-columns": {"loss": "poisson", "penalty_factor": np.arange(BLOCKS * WIDTH) % 7 > 0},
    "groups": {"loss": "huber", "penalty": GroupNorm(np.arange(BLOCKS * WIDTH) // 4)},
    "published": {"solver": Hydra(tau=10)},
    "accelerated": {"solver": Hydra(tau=10, accelerated=True, safe_steps="sparsity")},
    "one-block-has-the-weight": {},
}


def angular(height=HEIGHT):
    """The rows are shuffled, and some are empty. The first column is constant in its block."""
    rng, shape = np.random.default_rng(0), (height, WIDTH)
    own = [sp.random_array(shape, density=0.2, rng=rng).tolil() for _ in range(BLOCKS)]
    own[0][:, 0] = 1.0
    shared = 5.0 * rng.standard_normal((SHARED, BLOCKS * WIDTH))
    X = sp.vstack([sp.block_diag(own), shared, sp.csr_array((EMPTY, BLOCKS * WIDTH))], "csr")
    X = sp.csc_array(X[rng.permutation(X.shape[0])])
    truth = rng.standard_normal(X.shape[1]) * (rng.random(X.shape[1]) < 0.3)
    return X, 2.0 + X @ truth + rng.standard_normal(X.shape[0])


def fit_case(name, columns, **where):
    X, y = angular()
    model = SparseGLM(**{"solver": "hydra"} | CASES[name], shard_by="features", **where)
    grid, more = {"alphas": 3, "min_ratio": 0.1}, {}
    if name == "free-columns":
        y, more = 1.0 * (y > 2) + (y > 3), {"offset": np.sin(np.arange(ROWS))}
    elif name == "groups":
        more = {"sample_weight": np.arange(ROWS) % 3}
    elif name == "one-block-has-the-weight":
        more = {"sample_weight": X[:, [0]].toarray().ravel() == 1.0}
    if name == "folds":
        return PathCV(model, cv=2, **grid).fit(X[:, columns], y > 2).path_
    if name == "bic":
        return PathCV(model, rule="bic", **grid).fit(X[:, columns], y).path_
    return fit_path(model, X[:, columns], y, **grid, **more)


def own_columns(rank, size):
    return slice(rank * WIDTH, None if rank == size - 1 else (rank + 1) * WIDTH)


def every_case(rank, size, threads, folder):
    from distsparse.engine import explorer

    explorer._POOLED_COLUMNS = 1  # so that folds go by rounds
    where = {"backend": "mpi", "n_workers": threads}
    return {
        name: fit_case(name, own_columns(rank, size), checkpoint=folder / name, **where)
        for name in CASES
    }


def on_a_budget(rank, size):
    """The status with blocks on their own ranks, and the error with their columns mixed."""
    X, y = angular(height=10_000)
    model = Lasso(0.002, solver="hydra", shard_by="features", backend="mpi", memory="12MB")
    status = model.fit(X[:, own_columns(rank, size)], y).result_.status
    try:
        model.fit(X[:, rank::size], y)
    except InputError as error:
        return status, str(error)
    return status, ""
