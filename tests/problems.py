"""Seeded data for tests. It imports little, as MPI ranks and Dask workers load it too."""

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from distsparse.solvers import Hydra, Newton, SdcaAdmm

LOSSES = ("squared", "logistic")
METHODS = {
    "newton": ("newton", "samples"),
    "newton-lbfgs": (Newton(max_gram_columns=1), "samples"),
    "hydra": ("hydra", "features"),
    "hydra-sampled": (Hydra(tau=4), "features"),
    "hydra-squared": (Hydra(tau=4, accelerated=True, safe_steps="sparsity"), "features"),
    "admm-consensus": ("admm", "samples"),
    "admm-sharing": ("admm", "features"),
    "sdca": ("sdca-admm", "samples"),
    "sdca-published": (SdcaAdmm(block_size=30), "samples"),
    "fista-samples": ("fista", "samples"),
    "fista-features": ("fista", "features"),
}
MAIN_METHODS = ("newton", "hydra", "admm-consensus", "admm-sharing", "sdca", "fista-features")


def method(name):
    return dict(zip(("solver", "shard_by"), METHODS[name], strict=True))


def make(loss="squared", n=101, p=23, seed=0, density=1.0):
    """Correlated, uncentred columns of unequal spread; sparse if `density` is below 1."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + 0.7 * rng.standard_normal((n, 1))
    X = (X + rng.uniform(-1, 1, p)) * rng.uniform(0.5, 2, p) * (rng.random((n, p)) < density)
    truth = np.zeros(p)
    truth[rng.choice(p, min(p, 5), replace=False)] = rng.standard_normal(min(p, 5))
    z = X @ truth
    z = 1.5 * (z - z.mean()) / (z.std() or 1.0) + 0.5
    y = z + rng.standard_normal(n) if loss == "squared" else 1.0 * (rng.random(n) < expit(z))
    if loss != "squared":
        y[:2] = 0, 1
    return (X if density == 1.0 else sp.csr_array(X)), y


def uneven(length, shares):
    """Slices whose lengths grow with their position."""
    edges = (length * np.linspace(0, 1, shares + 1) ** 2).astype(int).tolist()
    return [slice(*edges[k : k + 2]) for k in range(shares)]


def tighten(monkeypatch=None, matrix=30_000, held=0.0):
    """Make small data behave like large: little room for X, and small chunks, tiles and bands."""
    from distsparse.data import budget, consolidate, intake

    put = monkeypatch.setattr if monkeypatch else setattr
    put(budget.Budget, "room", lambda *_: budget.Room(matrix, 1e7, 1e7, 20_000))
    put(budget.Budget, "chunk", 30_000)
    put(budget.Budget, "tile", 40_000)
    put(intake, "_HELD_SHARE", held)
    put(consolidate, "_SHORT_READ", 200)
    put(consolidate, "_BAND_BYTES", 1000)
