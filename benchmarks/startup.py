"""Time the import and a first small fit in a new process, beside scikit-learn's."""

import statistics
import subprocess
import sys
import time

SCRIPT = """
import numpy as np
from {module} import Lasso
rng = np.random.default_rng(0)
X = rng.standard_normal((100, 20))
Lasso(alpha=0.1).fit(X, X[:, 0] + rng.standard_normal(100))
"""
MODULES = ("sklearn.linear_model", "distsparse")


def seconds(module):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", SCRIPT.format(module=module)], check=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    _warm_up, *rounds = [[seconds(module) for module in MODULES] for _ in range(8)]
    for module, times in zip(MODULES, zip(*rounds, strict=True), strict=True):
        print(f"{module}: {statistics.median(times):.2f} s")
