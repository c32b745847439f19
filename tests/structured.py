"""Seeded problems for every loss and convex penalty. MPI ranks and Dask workers load it too."""

import numpy as np
import scipy.sparse as sp
from problems import make
from scipy.special import softmax

from distsparse import losses, penalties

P = 16
LABELS = np.array([2, 0, 2, 1, 2, 1, 2, 0, 1, 2, 2, 1, 2, 2, 1, 2])  # interleaved: 2, 5 and 9
OVERLAPPING = [[0, 1, 2, 3], [3, 4, 5], [5, 6, 7, 8, 0], [9, 10, 11], [11, 12, 13, 14, 15]]
_rng = np.random.default_rng(1)
EDGES = np.array([_rng.choice(P - 1, 2, replace=False) for _ in range(22)])
EDGE_WEIGHTS = _rng.uniform(0.5, 2, len(EDGES))
MATRIX = sp.random_array((11, P), density=0.25, rng=_rng, data_sampler=_rng.standard_normal)
INITIAL = _rng.standard_normal(P) * (np.arange(P) % 5 > 0)

PENALTIES = {
    "l1": penalties.L1L2(1.0),
    "elasticnet": penalties.L1L2(0.6),
    "adaptive": penalties.AdaptiveL1(INITIAL, power=0.5),
    "group": penalties.GroupNorm(LABELS),
    "sparse-group": penalties.GroupNorm(LABELS, [1.0, 3.0, 0.5], l1_ratio=0.4),
    "overlapping": penalties.OverlappingGroups(OVERLAPPING),
    "latent": penalties.LatentGroups(OVERLAPPING),
    "chain": penalties.Fused(),
    "sparse-chain": penalties.Fused(l1_ratio=0.3),
    "graph": penalties.Fused(EDGES, EDGE_WEIGHTS),
    "sparse-graph": penalties.Fused(EDGES, l1_ratio=0.5),
    "image": penalties.TotalVariation((4, 4)),
    "isotropic": penalties.TotalVariation((2, 8), isotropic=True),
    "trend": penalties.TrendFilter(2),
    "generalized": penalties.Generalized(MATRIX),
    "multi-task": penalties.MultiTask(),
    "trace": penalties.TraceNorm(),
}
LOSSES = {
    "squared": losses.Squared(),
    "logistic": losses.Logistic(),
    "multinomial": losses.Logistic(),
    "poisson": losses.Poisson(),
    "huber": losses.Huber(0.7),
    "smoothed-hinge": losses.SmoothedHinge(0.5),
    "hinge": losses.Hinge(),
}


def data(loss, penalty="l1", n=90, p=P, seed=0, density=1.0):
    """y suits the loss, and has three columns where the penalty is meant for several."""
    X, signal = make("squared", n, p, seed, density)
    rng = np.random.default_rng([seed, 1])
    others = X @ (rng.standard_normal((p, 2)) * (np.arange(p) < 4)[:, None])
    table = np.column_stack([signal, others / others.std(axis=0) + rng.standard_normal((n, 2))])
    if loss == "multinomial":
        return X, (softmax(table, axis=1).cumsum(axis=1) < rng.random((n, 1))).sum(axis=1)
    if LOSSES[loss].classifies:
        return X, 1.0 * (signal > 0.5)
    y = table if penalty in ("multi-task", "trace") else signal
    return X, 1.0 * rng.poisson(np.exp(0.5 * y)) if loss == "poisson" else y
