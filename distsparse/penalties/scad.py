"""The smoothly clipped absolute deviation (Fan and Li, 2001)."""

from dataclasses import dataclass
from typing import NamedTuple

from distsparse.errors import require_number
from distsparse.jit import method
from distsparse.penalties.concave import Concave


class _Scad(NamedTuple):
    gamma: float

    @method
    def height(self, alpha: float, size: float) -> float:
        size = min(size, self.gamma * alpha)
        return alpha * size - 0.5 * max(size - alpha, 0.0) ** 2 / (self.gamma - 1.0)

    @method
    def rise(self, alpha: float, size: float) -> float:
        return min(alpha, max(self.gamma * alpha - size, 0.0) / (self.gamma - 1.0))


@dataclass(frozen=True)
class SCAD(Concave):
    """Its slope is alpha up to |w| = alpha, and falls to nothing at gamma x alpha."""

    gamma: float = 3.7

    def __post_init__(self) -> None:
        require_number("gamma", self.gamma, 1.001)

    def curve(self) -> _Scad:
        return _Scad(float(self.gamma))
