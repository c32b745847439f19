"""Least squares with structure among the coefficients: special cases of `SparseGLM`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from distsparse.models.linear import Lasso
from distsparse.penalties import Fused, GroupNorm, MultiTask, Penalty


@dataclass(eq=False, repr=False)
class GroupLasso(Lasso):
    """Least squares with the penalty `GroupNorm`: groups of columns enter or stay out together.

    Without `groups`, the levels of each one-hot encoded column are a group.
    """

    _: KW_ONLY
    groups: Any = None
    weights: Any = None
    l1_ratio: float = 0.0

    def _penalty(self) -> Penalty:
        return GroupNorm(self.groups, self.weights, self.l1_ratio)


@dataclass(eq=False, repr=False)
class FusedLasso(Lasso):
    """Least squares with the penalty `Fused`: columns joined by an edge tend to equal values."""

    _: KW_ONLY
    edges: Any = None
    weights: Any = None
    l1_ratio: float = 0.0

    def _penalty(self) -> Penalty:
        return Fused(self.edges, self.weights, self.l1_ratio)


@dataclass(eq=False, repr=False)
class MultiTaskLasso(Lasso):
    """Minimise |Y - X W' - b|^2 / (2 n) + alpha sum_j |W_j|, for Y with a column for each task."""

    def _penalty(self) -> Penalty:
        return MultiTask()
