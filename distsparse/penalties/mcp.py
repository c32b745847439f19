"""The minimax concave penalty (Zhang, 2010)."""

from dataclasses import dataclass
from typing import NamedTuple

from distsparse.errors import require_number
from distsparse.jit import method
from distsparse.penalties.concave import Concave


class _Mcp(NamedTuple):
    gamma: float

    @method
    def height(self, alpha: float, size: float) -> float:
        size = min(size, self.gamma * alpha)
        return size * (alpha - 0.5 * size / self.gamma)

    @method
    def rise(self, alpha: float, size: float) -> float:
        return max(alpha - size / self.gamma, 0.0)


@dataclass(frozen=True)
class MCP(Concave):
    """Its slope falls from alpha at zero to nothing at |w| = gamma x alpha."""

    gamma: float = 3.0

    def __post_init__(self) -> None:
        require_number("gamma", self.gamma, 1e-6)

    def curve(self) -> _Mcp:
        return _Mcp(float(self.gamma))
