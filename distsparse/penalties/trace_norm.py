"""The sum of the coefficient matrix's singular values: reduced-rank regression."""

import math
from dataclasses import dataclass, replace

import numpy as np

from distsparse.arrays import Floats, Mask
from distsparse.penalties.base import JUST_UNDER_ONE, BoundPenalty, ColumnSettings, Penalty


@dataclass(frozen=True)
class TraceNorm(Penalty):
    bounds, joins_outputs = "none", True

    def bind(self, columns: ColumnSettings) -> BoundPenalty:
        return _BoundTrace(columns.factor * columns.scale, columns.outputs)


@dataclass(frozen=True, eq=False)
class _BoundTrace(BoundPenalty):
    scale: Floats  # 0 for an unpenalised column
    outputs: int
    alpha: float = 1.0

    def _singular_values(self, entries: Floats) -> Floats:
        return np.linalg.svdvals(entries.reshape(-1, self.outputs)).astype(float)

    def _dual_norm(self, pull: Floats) -> float:
        scaled = np.divide(pull, self.scale, out=np.zeros_like(pull), where=self.scale > 0.0)
        return float(self._singular_values(scaled).max(initial=0.0))

    def _is_feasible(self, pull: Floats, limit: float) -> bool:
        return not pull[self.scale == 0.0].any() and self._dual_norm(pull) <= limit

    def at(self, alpha: float) -> "_BoundTrace":
        return replace(self, alpha=alpha)

    def value(self, coef: Floats) -> float:
        return self.alpha * float(self._singular_values(self.scale * coef).sum())

    def metric(self, curvature: Floats) -> Floats:
        penalised = self.scale > 0.0
        if not penalised.any():
            return curvature
        even = np.mean(curvature[penalised] / self.scale[penalised] ** 2)
        return np.where(penalised, even * self.scale**2, curvature)

    def prox(self, target: Floats, metric: Floats) -> Floats:
        if not self.alpha or not self.scale[j := self.scale.argmax()]:
            return target.copy()
        threshold, shape = self.alpha * self.scale[j] ** 2 / metric[j], (-1, self.outputs)
        _, values, right = np.linalg.svd((self.scale * target).reshape(shape), full_matrices=False)
        right, kept = right[values > threshold], 1.0 - threshold / values[values > threshold]
        shrunk = (target.reshape(shape) @ right.T * kept) @ right
        return np.where(self.scale > 0.0, shrunk.ravel(), target)

    def conjugate(self, pull: Floats) -> float:
        return 0.0 if self._is_feasible(pull, self.alpha) else math.inf

    def dual_scales(self, coef: Floats, pull: Floats) -> Floats:
        allowed, size = self.alpha * JUST_UNDER_ONE**100, self._dual_norm(pull)
        return np.array([allowed / size if size > allowed else 1.0])

    def entry_alphas(self, pull: Floats) -> Floats:
        return np.full(pull.size, self._dual_norm(pull))

    def flat(self, coef: Floats, pull: Floats, negligible: Floats) -> Mask:
        return self.alpha * self.scale <= negligible
