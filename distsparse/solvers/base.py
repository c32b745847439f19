"""What a solver is: frozen settings, and an iterator that improves a point."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np

from distsparse.errors import InputError
from distsparse.matrix.sharded import Layout
from distsparse.problem import Point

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
    kept: Any = None


class Solver(ABC):
    name: ClassVar[str]
    # For separable penalties and for the others: the layouts that the solver can work on.
    layouts: ClassVar[tuple[Layout, ...]]
    general_layouts: ClassVar[tuple[Layout, ...]] = ()

    @abstractmethod
    def steps(self, start: Point, workspace: Workspace) -> Iterator[Step]:
        """Feasible points for `start.problem`. It ends only if it cannot improve any further."""


def require_count(name: str, value: Any) -> None:
    """Refuse anything but a positive integer or None."""
    if value is not None and (not isinstance(value, Integral) or value < 1):
        raise InputError(f"{name} must be a positive integer, not {value!r}")
