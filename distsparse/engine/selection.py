"""Choosing an alpha from scores, and judging from them how far a path should go."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from distsparse.arrays import Floats
from distsparse.errors import InputError

RULES = ("min", "1se", "aic", "bic")
_DEEPEST = 1e-6  # of the first alpha: no grid is extended below this
_STRETCH = 10


@dataclass(frozen=True)
class Selection:
    folds: Any  # a count, a splitter, pairs of row numbers, or None for the data's own or five
    rule: str
    patience: int | None  # alphas past the best, after which the path ends

    @property
    def is_criterion(self) -> bool:
        return self.rule in ("aic", "bic")

    def criterion(self, losses: Floats, nonzeros: Floats, n_rows: int, quadratic: bool) -> Floats:
        """AIC or BIC. Near saturation they reward fitting noise, so such models are out."""
        fit = n_rows * (np.log(np.maximum(2.0 * losses, 1e-300)) if quadratic else 2.0 * losses)
        cost = 2.0 if self.rule == "aic" else np.log(n_rows)
        return np.where(2 * nonzeros <= n_rows, fit + cost * nonzeros, np.inf)

    def horizon(self, means: Floats, alphas: Floats, extendable: bool) -> tuple[Floats, int]:
        """Given the first alphas' mean scores: the grid, and how much of it to solve for now."""
        means, done = np.nan_to_num(means, nan=np.inf, posinf=np.inf), means.size
        if self.patience and done:
            is_best = np.append(True, means[1:] < np.minimum.accumulate(means)[:-1])
            since = np.arange(done) - np.maximum.accumulate(np.arange(done) * is_best)
            if (ended := np.flatnonzero(since >= self.patience)).size:
                return alphas, int(ended[0]) + 1
        if extendable and done == alphas.size > 1 and means.argmin() == done - 1:
            more = alphas[-1] * (alphas[1] / alphas[0]) ** np.arange(1, 2 + done // 4)
            alphas = np.append(alphas, more[more >= _DEEPEST * alphas[0]])
        reach = done + max(self.patience, _STRETCH) if self.patience else alphas.size
        return alphas, min(reach, alphas.size)

    def choose(self, scores: Floats) -> int:
        """Scores are NaN where a fit did not converge."""
        means = scores.mean(axis=1)
        if np.isnan(means).all():
            raise InputError("no alpha converged on all folds: raise max_iter or tol")
        best = int(np.nanargmin(means))
        if self.rule != "1se":
            return best
        error = scores[best].std(ddof=1) / np.sqrt(scores.shape[1])
        return int(np.argmax(means <= means[best] + error))
