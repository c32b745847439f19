import math
from typing import NamedTuple

from distsparse.jit import inline, method
from distsparse.losses.base import SLACK, Traits

_CORNER = 1e-9  # the width over which the plain hinge's slope turns


@inline
def _slope(y: float, z: float, width: float) -> float:
    return -y * max(0.0, min((1.0 - y * z) / width, 1.0))


@inline
def _curvature(y: float, z: float, width: float) -> float:
    return 1.0 / width if 0.0 < 1.0 - y * z < width else 0.0


@inline
def _conjugate(y: float, slope: float, width: float) -> float:
    miss = -y * slope
    return miss * (0.5 * width * miss - 1.0) if -SLACK <= miss <= 1.0 + SLACK else math.inf


class SmoothedHinge(NamedTuple):
    """The hinge with its corner rounded by a parabola, over margins within `smoothing` of 1."""

    smoothing: float = 1.0
    classifies: bool = True
    quadratic: bool = False

    @property
    def max_curvature(self) -> float:
        return 1.0 / self.smoothing

    @property
    def traits(self) -> Traits:
        return Traits(piecewise=True, positive=("smoothing",))

    @method
    def value(self, y: float, z: float) -> float:
        shortfall = max(1.0 - y * z, 0.0)
        inner = min(shortfall, self.smoothing)
        return inner * (shortfall - 0.5 * inner) / self.smoothing

    @method
    def derivative(self, y: float, z: float) -> float:
        return _slope(y, z, self.smoothing)

    @method
    def curvature(self, y: float, z: float) -> float:
        return _curvature(y, z, self.smoothing)

    @method
    def conjugate(self, y: float, slope: float) -> float:
        return _conjugate(y, slope, self.smoothing)


class Hinge(NamedTuple):
    """max(0, 1 - y z), for y of -1 or +1. Its derivatives only serve as a first dual point."""

    classifies: bool = True
    quadratic: bool = False
    max_curvature: float = 1.0 / _CORNER

    @property
    def traits(self) -> Traits:
        return Traits(smooth=False)

    @method
    def value(self, y: float, z: float) -> float:
        return max(1.0 - y * z, 0.0)

    @method
    def derivative(self, y: float, z: float) -> float:
        return _slope(y, z, _CORNER)

    @method
    def curvature(self, y: float, z: float) -> float:
        return _curvature(y, z, _CORNER)

    @method
    def conjugate(self, y: float, slope: float) -> float:
        return _conjugate(y, slope, 0.0)
