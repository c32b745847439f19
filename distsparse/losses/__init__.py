"""Losses, one file each. They see targets and predictions, never X."""

from distsparse.losses.base import Loss
from distsparse.losses.hinge import Hinge, SmoothedHinge
from distsparse.losses.huber import Huber
from distsparse.losses.logistic import Logistic
from distsparse.losses.poisson import Poisson
from distsparse.losses.squared import Squared

LOSSES: dict[str, type[Loss]] = {
    "squared": Squared,
    "logistic": Logistic,
    "poisson": Poisson,
    "huber": Huber,
    "hinge": Hinge,
    "smoothed-hinge": SmoothedHinge,
}

__all__ = ["LOSSES", "Hinge", "Huber", "Logistic", "Loss", "Poisson", "SmoothedHinge", "Squared"]
