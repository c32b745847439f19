"""Losses, one file each. They see targets and predictions, never X."""

from distsparse.losses.base import Loss
from distsparse.losses.logistic import Logistic
from distsparse.losses.squared import Squared

LOSSES: dict[str, type[Loss]] = {"squared": Squared, "logistic": Logistic}

__all__ = ["LOSSES", "Logistic", "Loss", "Squared"]
