"""Solve a Lasso whose optimum is known: `mpirun -n 2 python examples/demo.py`."""

import numpy as np

from distsparse import Lasso
from distsparse.backends import open_backend
from distsparse.backends.threads import run_ranks
from distsparse.data.generators import known_lasso

ROWS, COLUMNS_PER_RANK, NONZEROS_PER_RANK = 1_000, 10_000, 25


def generate(comm):
    own = known_lasso(ROWS, COLUMNS_PER_RANK, NONZEROS_PER_RANK, comm=comm)
    return own, np.concatenate(comm.allgather(own.coef))


with open_backend("mpi") as backend:
    own, optimum = run_ranks(generate, backend.group, 1)

model = Lasso(own.alpha, fit_intercept=False, tol=1e-10, backend="mpi", shard_by="features")
result = model.fit(own.X, own.y).result_
if backend.coordinates:
    print(f"{ROWS:,} x {optimum.size:,} Lasso by {result.solver} on {result.ranks} MPI ranks")
    print(f"{result.status} after {result.rounds} rounds: gap {result.gap:.1e}")
    print(f"distance to the known optimum: {np.linalg.norm(model.coef_ - optimum):.1e}")
