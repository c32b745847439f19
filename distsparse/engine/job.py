"""Everything about a fit except its data. Every rank gets the same job."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distsparse.arrays import Floats
from distsparse.engine.selection import Selection
from distsparse.errors import InputError
from distsparse.losses import Loss
from distsparse.penalties import Penalty
from distsparse.solvers.choice import Choice

DEFAULT_RATIO = 0.01
_RANGE_WITHOUT_ALPHA_MAX = 1e3


@dataclass(frozen=True)
class Schedule:
    """The alphas to solve: those `given`, or `count` of them down to `ratio` x alpha_max."""

    given: tuple[float, ...] | None = None
    count: int = 1
    ratio: float | None = None

    def alphas(self, alpha_max: float | None, lasso_alpha_max: float) -> Floats:
        """In descending order. Without an alpha_max, defaults go by the plain Lasso's."""
        if self.given is not None:
            return np.sort(self.given)[::-1].copy()
        if alpha_max is None and self.ratio is not None:
            raise InputError(
                "no alpha makes all penalised coefficients zero (as with ridge, or bounds that "
                "exclude zero), so a ratio of alpha_max has no meaning: give the alphas themselves"
            )
        ratio = DEFAULT_RATIO if self.ratio is None else self.ratio
        # If nothing ever enters, every alpha gives the same model.
        top = (lasso_alpha_max if alpha_max is None else alpha_max) or 1.0
        if self.count == 1:
            return np.array([ratio * top])
        if alpha_max is None:
            return top * np.geomspace(
                _RANGE_WITHOUT_ALPHA_MAX, 1 / _RANGE_WITHOUT_ALPHA_MAX, self.count
            )
        return top * np.geomspace(1.0, ratio, self.count)


@dataclass(frozen=True)
class WarmStart:
    coef: Any  # sparse, with a row for each output

    def table(self, outputs: int, n_features: int) -> Floats:
        for was, now, name in zip(
            self.coef.shape, (outputs, n_features), ("outputs", "columns"), strict=True
        ):
            if was != now:
                raise InputError(f"warm_start: the last fit had {was} {name} but this has {now}")
        return self.coef.toarray()


@dataclass(frozen=True)
class Job:
    loss: Loss
    penalty: Penalty
    choices: list[Choice]
    schedule: Schedule
    fit_intercept: bool
    standardize: bool
    # One number for all columns, or one for each.
    penalty_factor: Floats
    lower: Floats
    upper: Floats
    tol: float
    max_iter: int
    seed: int
    warm_start: WarmStart | None
    memory: int | None
    selection: Selection | None
    names: list[str]  # of a data frame's columns, if the penalty may refer to them

    def as_pilot(self, penalty: Penalty) -> "Job":
        """One fit for each fold at the default ratio, so close that any cluster gets the same."""
        plain: Any = {"schedule": Schedule(), "selection": None, "warm_start": None}
        return replace(self, penalty=penalty, tol=min(self.tol, 1e-9), **plain)
