"""One weighting of the rows on its way along the path: all the data, or a fold's."""

from dataclasses import dataclass, field

import numpy as np

from distsparse.arrays import Floats
from distsparse.certificate import Certificate
from distsparse.engine.folds import Fold
from distsparse.engine.result import Solution
from distsparse.engine.trail import Trail
from distsparse.losses.base import total_loss
from distsparse.problem import Problem

BARE = -1  # as `nonzeros`: a fold has moved on from this solution and kept only its figures


@dataclass(eq=False)
class Track:
    problem: Problem
    fold: Fold
    all_weights: Floats  # of the rows before the fold took its own
    start: Trail  # the best guess for the first alpha that is not solved
    pull: Floats | None  # there, if it is known
    keeps_path: bool
    solved: dict[int, Solution] = field(default_factory=dict)
    done: int = 0  # alphas solved from the first on, without a hole
    path_bytes: int = 0  # counting the copies that gathering the path will make
    # By alpha: the latest point at each that is not finished, and those that a snapshot brought.
    guesses: dict[float, Trail] = field(default_factory=dict)
    resumed: dict[float, Trail] = field(default_factory=dict)
    least: dict[float, float] = field(default_factory=dict)  # objective so far, by alpha

    def pending(self, stop: int) -> list[int]:
        return [at for at in range(self.done, stop) if at not in self.solved]

    def scored(self, solution: Solution, found: Certificate) -> Solution:
        """Held-out rows have no weight, but they do have predictions."""
        if self.fold.test is None:
            return solution
        problem, own = self.problem, self.problem.matrix.samples.own
        weights = own(self.all_weights * self.fold.test)
        every = np.tile(weights, problem.outputs)
        loss = total_loss(problem.loss, own(problem.y), every, own(found.point.expansion.z))
        loss, total = problem.matrix.samples.reduce(np.array([loss, weights.sum()]))
        return solution._replace(held_out_loss=float(loss / total))

    def accept(self, position: int, solution: Solution, alphas: Floats) -> None:
        self.solved[position] = solution
        self.path_bytes += 40 * solution.values.size * self.keeps_path
        while last := self.solved.get(self.done):
            self.guesses.pop(alphas[self.done], None)
            self.resumed.pop(alphas[self.done], None)
            if last.nonzeros != BARE:
                self.start, self.pull = Trail(alphas[self.done], *last[:3]), None
            if self.done and not self.keeps_path:
                self.solved[self.done - 1] = self.solved[self.done - 1]._replace(
                    columns=np.empty(0, int), values=np.empty(0), nonzeros=BARE
                )
            self.done += 1
