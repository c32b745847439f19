"""Problems whose optimum is known by construction."""

from typing import NamedTuple

import numpy as np

from distsparse.arrays import Floats
from distsparse.backends.communicator import Communicator


class KnownLasso(NamedTuple):
    X: Floats
    y: Floats
    coef: Floats  # the optimum's entries for the columns of X
    alpha: float


def known_lasso(
    n_samples: int,
    n_features: int,
    nonzeros: int,
    *,
    seed: int = 0,
    comm: Communicator | None = None,
) -> KnownLasso:
    """A Lasso without intercept by Nesterov's construction.

    The optimal residual is drawn first, and columns are scaled until it meets the optimality
    conditions. With `comm`, each rank draws its own `n_features` columns and `nonzeros` non-zeros.
    """
    comm = comm or Communicator()
    residual = np.random.default_rng(seed).standard_normal(n_samples)
    residual /= np.linalg.norm(residual)
    rng = np.random.default_rng([seed, comm.rank + 1])
    X = rng.standard_normal((n_features, n_samples)).T
    pull = residual @ X
    support = np.argsort(-np.abs(pull))[:nonzeros]
    wanted = np.where(np.abs(pull) > 0.1, rng.uniform(size=n_features), np.abs(pull))
    wanted[support] = 1.0
    X *= wanted / np.abs(pull)
    coef = np.zeros(n_features)
    coef[support] = np.sign(pull[support]) * rng.uniform(size=nonzeros) / np.sqrt(nonzeros)
    return KnownLasso(X, residual + comm.allreduce(X @ coef), coef, 1.0 / n_samples)
