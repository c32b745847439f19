"""The parameters that all estimators share, and the job that they describe."""

import os
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from distsparse.arrays import Floats
from distsparse.data.budget import parse_size
from distsparse.engine.job import Job, Schedule, WarmStart
from distsparse.engine.selection import Selection
from distsparse.errors import InputError, require_number
from distsparse.losses import Loss
from distsparse.losses.base import traits
from distsparse.penalties import Penalty
from distsparse.solvers.base import Solver, Task, require_count
from distsparse.solvers.choice import possible_choices


@dataclass(eq=False, repr=False)
class Parameters:
    _: KW_ONLY
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    positive: bool = False
    tol: float = 1e-6
    max_iter: int = 10_000
    warm_start: bool = False
    solver: str | Solver = "auto"
    shard_by: str = "auto"
    backend: str = "auto"
    n_workers: int | None = None
    memory: int | str | None = None
    checkpoint: str | os.PathLike[str] | None = None
    random_state: Any = 0
    verbose: bool | int = False

    def _job(
        self,
        loss: Loss,
        penalty: Penalty,
        schedule: Schedule,
        start: WarmStart | None,
        selection: Selection | None,
        names: list[str],
    ) -> Job:
        for name in ("fit_intercept", "standardize", "positive", "warm_start"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}")
        require_count("max_iter", 0 if self.max_iter is None else self.max_iter)
        require_count("n_workers", self.n_workers)
        factor = _per_column("penalty_factor", self.penalty_factor, 1.0)
        if not (np.isfinite(factor) & (factor >= 0.0)).all():
            raise InputError("penalty_factor must be finite and not negative")
        for name in traits(loss).positive:
            require_number(name, getattr(loss, name), 1e-100)
        lower, upper = self._bounds()
        _require_bounds(penalty, np.append(lower, upper))
        seed = self.random_state
        if not isinstance(seed, Integral) or seed < 0:
            seed = check_random_state(seed).randint(2**31)
        return Job(
            loss=loss,
            penalty=penalty,
            choices=possible_choices(self.solver, self.shard_by, Task(loss, penalty)),
            schedule=schedule,
            fit_intercept=bool(self.fit_intercept),
            standardize=bool(self.standardize),
            penalty_factor=factor,
            lower=lower,
            upper=upper,
            tol=require_number("tol", self.tol),
            max_iter=int(self.max_iter),
            seed=int(seed),
            warm_start=start,
            memory=parse_size(self.memory),
            selection=selection,
            names=names,
        )

    def _bounds(self) -> tuple[Floats, Floats]:
        try:
            lower, upper = (None, None) if self.bounds is None else self.bounds
        except (TypeError, ValueError):
            raise InputError(f"bounds must be a pair (lower, upper), not {self.bounds!r}") from None
        lower, upper = _per_column("bounds", lower, -np.inf), _per_column("bounds", upper, np.inf)
        if self.positive:
            lower = np.asarray(np.maximum(lower, 0.0))
        if lower.ndim and upper.ndim and lower.size != upper.size:
            raise InputError(f"bounds has {lower.size} lower but {upper.size} upper entries")
        if not ((lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
            also = " and, with positive=True, upper >= 0" if self.positive else ""
            raise InputError(f"bounds must leave a finite value: lower <= upper{also}, and no NaN")
        return lower, upper


def _require_bounds(penalty: Penalty, bounds: Floats) -> None:
    name, finite = type(penalty).__name__, bounds[np.isfinite(bounds)]
    if penalty.bounds == "none" and finite.size:
        raise InputError(f"{name} takes no bounds")
    if penalty.bounds == "signs" and finite.any():
        raise InputError(f"{name} takes no bounds but 0; the penalty OverlappingGroups takes any")


def _per_column(name: str, value: Any, default: float) -> Floats:
    try:
        values = np.array(default if value is None else value, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    if values.ndim > 1:
        raise InputError(f"{name} must be one number, or one for each column")
    return values
