"""l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2, within bounds."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from distsparse.arrays import Floats
from distsparse.jit import inline, method
from distsparse.penalties.base import ColumnSettings, Penalty, require_share
from distsparse.penalties.separable import SeparablePenalty


@inline
def _clip(w: float, lower: float, upper: float) -> float:
    return lower if w < lower else (upper if w > upper else w)


class _ElasticNetTerms(NamedTuple):
    alpha: float
    l1: Floats
    l2: Floats
    lower: Floats
    upper: Floats

    @method
    def term(self, j: int, w: float) -> float:
        return self.alpha * (self.l1[j] * abs(w) + 0.5 * self.l2[j] * w * w)

    @method
    def term_prox(self, j: int, target: float, metric: float) -> float:
        threshold = self.alpha * self.l1[j] / metric
        shrunk = target - _clip(target, -threshold, threshold)
        return _clip(
            shrunk / (1.0 + self.alpha * self.l2[j] / metric), self.lower[j], self.upper[j]
        )

    @method
    def term_conjugate(self, j: int, pull: float) -> float:
        l1, l2 = self.alpha * self.l1[j], self.alpha * self.l2[j]
        excess = pull - _clip(pull, -l1, l1)
        best = _clip(excess / l2 if excess != 0.0 else 0.0, self.lower[j], self.upper[j])
        return math.inf if math.isinf(best) else pull * best - self.term(j, best)

    @method
    def pull_limit(self, j: int, pull: float) -> float:
        bounded = math.isfinite(self.upper[j] if pull > 0.0 else self.lower[j])
        return math.inf if bounded or self.alpha * self.l2[j] > 0.0 else self.alpha * self.l1[j]

    @method
    def kink(self, j: int) -> float:
        return self.l1[j]

    @method
    def piece(self, j: int, w: float) -> tuple[float, float, float, float]:
        l1, l2 = self.alpha * self.l1[j], self.alpha * self.l2[j]
        low, high = self.lower[j], self.upper[j]
        if w == low or w == high:  # noqa: SIM109 (numba would need its runtime for `in`)
            low = high = w
        elif l1 > 0.0:
            low, high = (max(low, 0.0) if w >= 0.0 else low), (min(high, 0.0) if w <= 0.0 else high)
        return math.copysign(l1, w) + l2 * w, l2, low, high


@dataclass(frozen=True)
class L1L2(Penalty):
    """The elastic net: the Lasso at `l1_ratio=1`, ridge at 0."""

    l1_ratio: float = 1.0
    separable = True

    def __post_init__(self) -> None:
        require_share(self.l1_ratio)

    def bind(self, columns: ColumnSettings) -> SeparablePenalty:
        weight, share = columns.factor * columns.scale, float(self.l1_ratio)
        l1, l2 = share * weight, (1.0 - share) * weight * columns.scale
        return SeparablePenalty(_ElasticNetTerms(1.0, l1, l2, columns.lower, columns.upper))
