"""What a penalty is: settings that the user writes, and their form on a rank's columns."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from distsparse.arrays import Floats, Indices, Mask


class ColumnSettings(NamedTuple):
    """One entry for each of a rank's columns, on the original scale."""

    factor: Floats
    scale: Floats  # the penalty applies to scale * coef, which is all that standardising means
    lower: Floats
    upper: Floats


class BoundPenalty(ABC):
    """A non-negative convex function of a rank's coefficients, bounds included, at one alpha.

    `pull` is the dual variable: minus the gradient of the loss.
    """

    @abstractmethod
    def at(self, alpha: float) -> "BoundPenalty": ...

    @abstractmethod
    def value(self, coef: Floats) -> float:
        """The penalty on coefficients that are within their bounds."""

    @abstractmethod
    def prox(self, target: Floats, metric: Floats) -> Floats:
        """The minimiser of penalty(w) + sum(metric * (w - target)^2) / 2."""

    @abstractmethod
    def conjugate(self, pull: Floats) -> float: ...

    @abstractmethod
    def dual_scales(self, coef: Floats, pull: Floats) -> Floats:
        """Factors in [0, 1] for `pull` to try. The first makes the conjugate finite."""

    @abstractmethod
    def entry_alphas(self, pull: Floats) -> Floats:
        """For each column, the alpha below which this pull moves its coefficient from zero."""

    def take(self, columns: Indices) -> "BoundPenalty":
        """The penalty on a working set. Only separable penalties are asked."""
        raise NotImplementedError

    def metric(self, curvature: Floats) -> Floats:
        """A diagonal metric near `curvature` in which `prox` can be computed."""
        return curvature

    def clip(self, coef: Floats) -> Floats:
        """The nearest coefficients within the bounds."""
        return coef

    def flat(self, coef: Floats, pull: Floats, negligible: Floats) -> Mask:
        """Columns whose pull must vanish: no bound, and no penalty above `negligible`, resists."""
        return np.zeros(coef.size, dtype=bool)


class Penalty(ABC):
    """Frozen settings. A separable penalty is a sum over columns, so any solver can take it."""

    separable: ClassVar[bool]

    @abstractmethod
    def bind(self, columns: ColumnSettings) -> BoundPenalty:
        """The penalty on these columns, at alpha 1."""
