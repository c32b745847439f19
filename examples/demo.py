"""Solve a Lasso from disk whose optimum is known: `mpirun -n 2 python examples/demo.py FOLDER`."""

import sys

import numpy as np

from distsparse import Lasso, generate
from distsparse.backends.launcher import launched_rank

ROWS, COLUMNS, BUDGET = 2_000, 25_000, "25MB"

store = generate(sys.argv[1], ROWS, COLUMNS, nonzeros=50, overwrite=True)
alpha, columns, values = store.optimum
model = Lasso(alpha, tol=1e-10, memory=BUDGET).fit(store)

if launched_rank() == 0:
    errors, result = model.coef_.copy(), model.result_
    errors[columns] -= values
    print(f"{ROWS:,} x {COLUMNS:,} Lasso, {8e-6 * ROWS * COLUMNS:.0f} MB on disk")
    print(f"{result.solver} on {result.ranks} MPI ranks, with a budget of {BUDGET} each")
    print(f"{result.status} after {result.passes:g} passes: gap {result.gap:.1e}")
    print(f"distance to the known optimum: {np.linalg.norm(errors):.1e}")
