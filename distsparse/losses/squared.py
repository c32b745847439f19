from typing import NamedTuple

from distsparse.jit import method


class Squared(NamedTuple):
    """(y - z)^2 / 2."""

    classifies: bool = False
    quadratic: bool = True
    max_curvature: float = 1.0

    @method
    def value(self, y: float, z: float) -> float:
        return 0.5 * (z - y) * (z - y)

    @method
    def derivative(self, y: float, z: float) -> float:
        return z - y

    @method
    def curvature(self, y: float, z: float) -> float:
        return 1.0

    @method
    def conjugate(self, y: float, slope: float) -> float:
        return slope * (y + 0.5 * slope)
