"""The general estimator: any loss with any penalty."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from inspect import signature
from typing import Any

from distsparse.errors import InputError
from distsparse.losses import LOSSES, Loss
from distsparse.models.base import LinearModel
from distsparse.penalties import PENALTIES, Penalty


@dataclass(eq=False, repr=False)
class SparseGLM(LinearModel):
    """Minimise mean(loss(y, X w + b + offset)) + alpha * penalty(w), with a certificate.

    `loss` and `penalty` are names, or settings from `distsparse.losses` and `.penalties`. By
    default the penalty is the elastic net with `l1_ratio`, which in turn defaults to 1.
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
        if isinstance(self.penalty, Penalty) and self.l1_ratio is None:
            return self.penalty
        if isinstance(self.penalty, Penalty):
            raise InputError(f"give l1_ratio to {type(self.penalty).__name__} itself")
        given = {} if self.l1_ratio is None else {"l1_ratio": self.l1_ratio}
        return penalty_named(self.penalty or ("elasticnet" if given else "l1"), given)


def penalty_named(name: str, given: dict[str, Any], spell: Callable[[str], str] = str) -> Penalty:
    """`spell` gives a setting's name as the user knows it."""
    if not isinstance(name, str) or name not in PENALTIES:
        raise InputError(f"penalty must be one of {list(PENALTIES)} or a Penalty, not {name!r}")
    kind, implied = PENALTIES[name]
    settings = signature(kind).parameters
    if unused := given.keys() - (() if name in ("l1", "l2") else settings.keys()):
        raise InputError(f"{spell(min(unused))} does not apply to the penalty {name!r}")
    for key, setting in settings.items():
        if setting.default is setting.empty and key not in given:
            raise InputError(f"the penalty {name!r} ({kind.__name__}) needs {spell(key)}")
    return kind(**implied | given)
