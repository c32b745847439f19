"""What a solver is: frozen settings, and an iterator that improves a point."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np

from distsparse.errors import InputError
from distsparse.losses import Loss
from distsparse.matrix.sharded import Layout
from distsparse.penalties import Penalty
from distsparse.problem import Point
from distsparse.solvers.sweeps import Hessians

# Near the optimum, objectives differ by less than their rounding while the gap still falls.
NO_WORSE = 1.0 + 1e-13


class Step(NamedTuple):
    point: Point
    # Any size that shrinks like the distance to the optimum. From it the driver judges when the
    # gap is worth computing; 0 means now.
    change: float


@dataclass
class Workspace:
    """What a rank's solver keeps from one working set or alpha to the next."""

    rng: np.random.Generator
    shortfall: float = 0.0  # the gap that is wanted, over the gap last measured
    error: float = 1.0  # the gap at the start, over the objective
    room: float = math.inf  # bytes for a copy of the working set
    hessians: Hessians = field(default_factory=Hessians)
    kept: Any = None

    def fresh(self) -> "Workspace":
        return Workspace(self.rng, room=self.room)


class Task(NamedTuple):
    """What decides whether a solver can be used."""

    loss: Loss
    penalty: Penalty
    outputs: int = 1


class Solver(ABC):
    name: ClassVar[str]
    # The layouts that it can work on: for sums over columns or groups, and for other penalties.
    layouts: ClassVar[tuple[Layout, ...]]
    general_layouts: ClassVar[tuple[Layout, ...]] = ()
    descends: ClassVar[bool] = False  # it never raises the objective, so needs no convexity

    def obstacle(self, task: Task, layout: str) -> str | None:
        """What it cannot do, if anything."""
        penalty = task.penalty
        is_sum = penalty.separable or penalty.grouped
        if not (layouts := self.layouts if is_sum else self.general_layouts):
            return "take a non-separable penalty"
        if layout not in layouts or (layout == "features" and not penalty.splits_features):
            return f"work on shard_by={layout!r}"
        return None if penalty.convex or self.descends else "take a penalty that is not convex"

    @abstractmethod
    def steps(self, start: Point, workspace: Workspace) -> Iterator[Step]:
        """Feasible points for `start.problem`. It ends only if it cannot improve any further."""


def require_count(name: str, value: Any) -> None:
    """Refuse anything but a positive integer or None."""
    if value is not None and (not isinstance(value, Integral) or value < 1):
        raise InputError(f"{name} must be a positive integer, not {value!r}")
