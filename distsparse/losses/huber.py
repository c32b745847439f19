import math
from typing import NamedTuple

from distsparse.jit import method
from distsparse.losses.base import SLACK, Traits


class Huber(NamedTuple):
    """(y - z)^2 / 2 for residuals up to `delta`, which is in y's units, and linear beyond."""

    delta: float = 1.35
    classifies: bool = False
    quadratic: bool = False
    max_curvature: float = 1.0

    @property
    def traits(self) -> Traits:
        return Traits(piecewise=True, positive=("delta",))

    @method
    def value(self, y: float, z: float) -> float:
        inner = min(abs(z - y), self.delta)
        return inner * (abs(z - y) - 0.5 * inner)

    @method
    def derivative(self, y: float, z: float) -> float:
        return max(-self.delta, min(z - y, self.delta))

    @method
    def curvature(self, y: float, z: float) -> float:
        return 1.0 if abs(z - y) < self.delta else 0.0

    @method
    def conjugate(self, y: float, slope: float) -> float:
        return slope * (y + 0.5 * slope) if abs(slope) <= self.delta * (1.0 + SLACK) else math.inf
