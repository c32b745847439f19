"""Solutions for many alphas."""

import os
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from distsparse.engine.job import Schedule
from distsparse.engine.result import Outcome
from distsparse.errors import InputError, require_number
from distsparse.models.base import LinearModel, given
from distsparse.models.model_file import write


@dataclass(frozen=True)
class Path(Outcome):
    """One row of `coefs`, and one entry of the other arrays, for each alpha in descending order."""

    estimator: Any = None  # unfitted, with the settings that the path was made with

    def model(self, position: int | None = None) -> LinearModel:
        """The fitted estimator at `alphas[position]`: by default the chosen one, or the last."""
        if position is None:
            position = -1 if self.chosen is None else self.chosen
        position = range(self.alphas.size)[position]
        model = clone(self.estimator).set_params(alpha=float(self.alphas[position]))
        return model._adopt(self, position)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `distsparse.load`."""
        write(path, self.estimator, self, "path")


def fit_path(
    estimator: LinearModel,
    X: Any,
    y: Any = None,
    *,
    alphas: Any = 100,
    min_ratio: float | None = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> Path:
    """Fit `estimator` at the given alphas, or at that many from alpha_max down.

    The grid is geometric and ends at `min_ratio` (default 0.01) x alpha_max; a grid of one is
    that end. The estimator's own `alpha` is not used, and the estimator is not changed.
    """
    if not isinstance(estimator, LinearModel):
        raise InputError(f"fit_path needs a distsparse estimator, not {estimator!r}")
    outcome = estimator._solve(
        lambda: (schedule_of(alphas, min_ratio), None), given(X, y, sample_weight, offset)
    )
    return Path(**vars(outcome), estimator=clone(estimator))


def schedule_of(alphas: Any, min_ratio: float | None) -> Schedule:
    if isinstance(alphas, Integral) and int(alphas) >= 1:
        if min_ratio is not None:
            require_number("min_ratio", min_ratio, 1e-300, np.inf if alphas == 1 else 1.0)
        return Schedule(count=int(alphas), ratio=min_ratio)
    if np.ndim(alphas) != 1 or not len(alphas):
        raise InputError(f"alphas must be a positive count or a list of numbers, not {alphas!r}")
    if min_ratio is not None:
        raise InputError(
            "min_ratio shapes an automatic grid, so it cannot go with a list of alphas"
        )
    return Schedule(tuple(require_number("each alpha", alpha) for alpha in alphas))
