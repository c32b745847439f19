"""The alternating direction method of multipliers."""

from collections.abc import Iterator
from dataclasses import dataclass

from distsparse.problem import Point
from distsparse.solvers.admm_consensus import consensus_steps
from distsparse.solvers.admm_sharing import sharing_steps
from distsparse.solvers.base import Solver, Step, Workspace


@dataclass(frozen=True)
class Admm(Solver):
    """Consensus on sample shards, sharing on feature shards. rho follows the loss's curvature."""

    name = "admm"
    layouts = ("samples", "features")
    general_layouts = ("samples",)

    def steps(self, start: Point, workspace: Workspace) -> Iterator[Step]:
        if start.problem.matrix.layout == "samples":
            return consensus_steps(start)
        return sharing_steps(start, workspace.rng)
