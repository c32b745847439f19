"""The general estimator: any loss with any penalty."""

from dataclasses import KW_ONLY, dataclass

from distsparse.errors import InputError
from distsparse.losses import LOSSES, Loss
from distsparse.models.base import LinearModel
from distsparse.penalties import L1L2, PENALTIES, Penalty


@dataclass(eq=False, repr=False)
class SparseGLM(LinearModel):
    """Minimise mean(loss(y, X w + b + offset)) + alpha * penalty(w), with a certificate.

    `loss` is "squared", "logistic" or a `Loss`. `penalty` is "l1", "l2", "elasticnet" or a
    `Penalty`; by default it is the elastic net with `l1_ratio`, which in turn defaults to 1.
    `alpha` defaults to 1 for the squared loss and to 0.01 x alpha_max for the others.
    """

    alpha: float | None = None
    _: KW_ONLY
    loss: str | Loss = "squared"
    penalty: str | Penalty | None = None
    l1_ratio: float | None = None

    def _loss(self) -> Loss:
        if isinstance(self.loss, str) and self.loss in LOSSES:
            return LOSSES[self.loss]()
        if isinstance(self.loss, Loss):
            return self.loss
        raise InputError(f"loss must be one of {list(LOSSES)} or a Loss, not {self.loss!r}")

    def _penalty(self) -> Penalty:
        if self.l1_ratio is not None:
            if self.penalty not in (None, "elasticnet"):
                raise InputError(f"l1_ratio belongs to the elastic net, not to {self.penalty!r}")
            return L1L2(self.l1_ratio)
        if isinstance(self.penalty, Penalty):
            return self.penalty
        if self.penalty not in (None, *PENALTIES):
            raise InputError(
                f"penalty must be one of {list(PENALTIES)} or a Penalty, not {self.penalty!r}"
            )
        return PENALTIES[self.penalty or "l1"]
