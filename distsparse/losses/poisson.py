import math
from typing import NamedTuple

from distsparse.jit import inline, method
from distsparse.losses.base import SLACK, Traits

_LARGEST_LOG = 200.0  # far above that of any count, and small enough that nothing overflows


@inline
def _mean(z: float) -> float:
    return math.exp(min(z, _LARGEST_LOG))


class Poisson(NamedTuple):
    """Half the deviance, exp(z) - y - y (z - log y), for y of at least 0."""

    classifies: bool = False
    quadratic: bool = False
    max_curvature: float = math.inf

    @property
    def traits(self) -> Traits:
        return Traits(counts=True)

    @method
    def value(self, y: float, z: float) -> float:
        excess = min(z, _LARGEST_LOG) - math.log(y + (y == 0.0))
        if y == 0.0 or excess > _LARGEST_LOG:
            return _mean(z)
        return y * (math.expm1(excess) - excess)

    @method
    def derivative(self, y: float, z: float) -> float:
        return _mean(z) - y

    @method
    def curvature(self, y: float, z: float) -> float:
        return _mean(z)

    @method
    def conjugate(self, y: float, slope: float) -> float:
        mean = y + slope
        if mean <= 0.0:
            return math.inf if mean < -SLACK * y else y - y * math.log(y + (y == 0.0))
        if mean > 1e15 * y:
            return mean * (math.log(mean) - 1.0) + y - y * math.log(y + (y == 0.0))
        return mean * math.log1p(slope / y) + slope * (math.log(y) - 1.0)
