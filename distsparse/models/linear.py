"""The familiar special cases of `SparseGLM`."""

from dataclasses import KW_ONLY, dataclass

from distsparse.losses import Logistic, Loss, Poisson, Squared
from distsparse.models.base import LinearModel
from distsparse.penalties import L1L2, Penalty


@dataclass(eq=False, repr=False)
class Lasso(LinearModel):
    """Minimise mean((y - X w - b)^2) / 2 + alpha |w|_1."""

    alpha: float | None = 1.0

    def _loss(self) -> Loss:
        return Squared()

    def _penalty(self) -> Penalty:
        return L1L2(1.0)


@dataclass(eq=False, repr=False)
class ElasticNet(Lasso):
    """Minimise mean((y - X w - b)^2) / 2 + alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)."""

    _: KW_ONLY
    l1_ratio: float = 0.5

    def _penalty(self) -> Penalty:
        return L1L2(self.l1_ratio)


@dataclass(eq=False, repr=False)
class SparseLogisticRegression(LinearModel):
    """Minimise the mean log loss for any number of classes plus the penalty of `ElasticNet`.

    `alpha` defaults to 0.01 x alpha_max, and is then found in `alpha_`.
    """

    alpha: float | None = None
    _: KW_ONLY
    l1_ratio: float = 1.0

    def _loss(self) -> Loss:
        return Logistic()

    def _penalty(self) -> Penalty:
        return L1L2(self.l1_ratio)


@dataclass(eq=False, repr=False)
class SparsePoissonRegression(LinearModel):
    """Minimise half the mean Poisson deviance plus the penalty of `ElasticNet`.

    It predicts exp(X w + b + offset). `alpha` defaults to 0.01 x alpha_max.
    """

    alpha: float | None = None
    _: KW_ONLY
    l1_ratio: float = 1.0

    def _loss(self) -> Loss:
        return Poisson()

    def _penalty(self) -> Penalty:
        return L1L2(self.l1_ratio)
