"""Plot the gap against passes over X, for three solvers on graph-fused logistic regression.

A pass is one product of X with a vector, or one sweep of dual steps. The certificate's own
products are not counted.
"""

import argparse
import threading
from dataclasses import dataclass, field
from unittest.mock import patch

import matplotlib.pyplot as plt
import workloads

from distsparse import SparseGLM
from distsparse.certificate import certify
from distsparse.matrix.dense import DenseByColumn
from distsparse.penalties import Fused
from distsparse.solvers import SOLVERS, Solver, sdca_admm

meter = threading.local()


def counted(owner, name, passes=lambda *_: 1):
    original = getattr(owner, name)

    def call(*arguments):
        meter.passes = getattr(meter, "passes", 0) + passes(*arguments)
        return original(*arguments)

    return patch.object(owner, name, call)


@dataclass(frozen=True)
class Recording(Solver):
    inner: Solver
    points: list = field(default_factory=list)

    name = "recording"
    layouts = general_layouts = ("samples",)

    def steps(self, start, workspace):
        meter.passes = 0
        for step in self.inner.steps(start, workspace):
            passes, found = meter.passes, certify(step.point)
            meter.passes = passes
            if start.problem.matrix.comm.rank == 0:
                self.points.append((passes, found.gap / found.objective))
            yield step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="docs/gap-by-passes.svg")
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies rows and columns")
    options = parser.parse_args()
    workload = workloads.WORKLOADS["graph"].scaled(options.scale)
    X, y, [alpha] = workloads.generate(workload, options.seed)
    penalty = Fused(workloads.edges(workload.p), l1_ratio=0.5)
    figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    with (
        counted(DenseByColumn, "matvec"),
        counted(DenseByColumn, "rmatmat"),
        counted(DenseByColumn, "moments"),
        counted(DenseByColumn, "gram"),
        counted(sdca_admm, "ascend"),
    ):
        for name in ("sdca-admm", "admm", "fista"):
            solver = Recording(SOLVERS[name]())
            settings = {"solver": solver, "n_workers": options.ranks, "tol": 1e-8}
            SparseGLM(alpha, loss="logistic", penalty=penalty, **settings).fit(X, y)
            axes.semilogy(*zip(*solver.points, strict=True), label=name)
            print(name, next(passes for passes, gap in solver.points if gap <= 1e-6), "passes")
    axes.set(xlabel="passes over X", ylabel="gap / objective", xlim=(0, None))
    axes.legend(frameon=False)
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(options.out, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
