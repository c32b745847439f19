"""The bridge penalty with a power below 1."""

from dataclasses import dataclass
from typing import NamedTuple

from distsparse.errors import require_number
from distsparse.jit import method
from distsparse.penalties.concave import Concave


class _Power(NamedTuple):
    power: float

    @method
    def height(self, alpha: float, size: float) -> float:
        return alpha * size**self.power

    @method
    def rise(self, alpha: float, size: float) -> float:
        return alpha * self.power * size ** (self.power - 1.0)


@dataclass(frozen=True)
class Lq(Concave):
    """sum_j |w_j|^power. Zero is always a local minimum, so it keeps only the Lasso's columns."""

    power: float = 0.5

    def __post_init__(self) -> None:
        require_number("power", self.power, 0.01, 0.99)

    def curve(self) -> _Power:
        return _Power(float(self.power))
