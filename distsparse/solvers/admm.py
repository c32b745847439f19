"""The alternating direction method of multipliers."""

from collections.abc import Iterator
from dataclasses import dataclass

from distsparse.problem import Point
from distsparse.solvers.admm_consensus import NewtonLocal, consensus_steps
from distsparse.solvers.admm_sharing import sharing_steps
from distsparse.solvers.base import Solver, Step, Task, Workspace


@dataclass(frozen=True)
class Admm(Solver):
    """Consensus on sample shards, sharing on feature shards. rho follows the loss's curvature."""

    name = "admm"
    layouts = ("samples", "features")
    general_layouts = ("samples",)

    def obstacle(self, task: Task, layout: str) -> str | None:
        if layout == "features" and task.outputs > 1 and task.loss.classifies:
            return "fit more than two classes on shard_by='features'"
        return super().obstacle(task, layout)

    def steps(self, start: Point, workspace: Workspace) -> Iterator[Step]:
        if start.problem.matrix.layout == "samples":
            return consensus_steps(start, NewtonLocal)
        return sharing_steps(start, workspace)
