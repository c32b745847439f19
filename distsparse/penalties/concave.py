"""Penalties that are concave in |w|, built from one curve. Fits end at stationary points."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from distsparse.arrays import Floats, Indices, Mask
from distsparse.jit import kernel, method
from distsparse.penalties.base import ColumnSettings, Penalty
from distsparse.penalties.elastic_net import L1L2
from distsparse.penalties.separable import SeparablePenalty


class Curve(Protocol):
    """A NamedTuple whose `jit.method`s take a size of at least 0."""

    def height(self, alpha: float, size: float) -> float: ...

    def rise(self, alpha: float, size: float) -> float:
        """The derivative, which never grows with the size."""


class ConcaveTerms(NamedTuple):
    alpha: float
    curve: Any
    factor: Floats
    scale: Floats
    lower: Floats
    upper: Floats

    @method
    def term(self, j: int, w: float) -> float:
        return self.factor[j] * self.curve.height(self.alpha, self.scale[j] * abs(w))

    @method
    def tangent(self, j: int, alpha: float, w: float) -> float:
        if self.factor[j] == 0.0 or alpha == 0.0:
            return 0.0
        return self.factor[j] * self.scale[j] * self.curve.rise(alpha, self.scale[j] * abs(w))

    @method
    def downhill(self, j: int, w: float, target: float, metric: float, enough: float) -> float:
        """Towards the prox's local minimum below w, by replacing the term with its tangent."""
        start = w
        for _ in range(10_000):
            threshold, last = self.tangent(j, self.alpha, w) / metric, w
            w = target - max(-threshold, min(target, threshold))
            w = max(self.lower[j], min(w, self.upper[j]))
            if abs(w - last) <= enough * abs(w - start) + 1e-15 * abs(w):
                break
        return w

    @method
    def term_prox(self, j: int, target: float, metric: float) -> float:
        inner = self.downhill(j, 0.0, target, metric, 0.0)
        outer = self.downhill(j, target, target, metric, 0.0)
        gain = 0.5 * metric * ((inner - target) ** 2 - (outer - target) ** 2)
        return outer if self.term(j, outer) - self.term(j, inner) < gain else inner

    @method
    def kink(self, j: int) -> float:
        return self.tangent(j, 1.0, 0.0)

    @method
    def piece(self, j: int, w: float) -> tuple[float, float, float, float]:
        low, high = self.lower[j], self.upper[j]
        if w == low or w == high:  # noqa: SIM109 (numba would need its runtime for `in`)
            low = high = w
        elif self.factor[j] > 0.0:
            low, high = (max(low, 0.0) if w >= 0.0 else low), (min(high, 0.0) if w <= 0.0 else high)
        return math.copysign(self.tangent(j, self.alpha, w), w), 0.0, low, high


@dataclass(frozen=True)
class ConcavePenalty(SeparablePenalty):
    def take(self, columns: Indices) -> "ConcavePenalty":
        arrays = (array[columns] for array in self.terms[2:])
        return replace(self, terms=ConcaveTerms(*self.terms[:2], *arrays))

    def relaxed(self) -> SeparablePenalty:
        return L1L2().bind(ColumnSettings(*self.terms[2:])).at(self.terms.alpha)

    def conjugate(self, pull: Floats) -> float:
        return math.inf

    def dual_scales(self, coef: Floats, pull: Floats) -> Floats:
        return np.ones(1)

    def flat(self, coef: Floats, pull: Floats, negligible: Floats) -> Mask:
        return np.zeros(coef.size, dtype=bool)

    def unrest(self, coef: Floats, pull: Floats, curvature: Floats) -> float:
        """The squared length, under `curvature`, of each column's step on its term's tangent."""
        return _unrest(self.terms, coef, pull, curvature)


class Concave(Penalty):
    separable, convex = True, False

    @abstractmethod
    def curve(self) -> Curve: ...

    def bind(self, columns: ColumnSettings) -> ConcavePenalty:
        return ConcavePenalty(ConcaveTerms(1.0, self.curve(), *columns[:4]))


@kernel
def _unrest(terms: ConcaveTerms, coef: Floats, pull: Floats, curvature: Floats) -> float:
    total = 0.0
    for j in range(coef.size):
        moved = terms.downhill(j, coef[j], coef[j] + pull[j] / curvature[j], curvature[j], 1.0)
        total += curvature[j] * (moved - coef[j]) ** 2
    return total
