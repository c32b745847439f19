"""The fused Lasso, on a chain or any graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from distsparse.errors import InputError
from distsparse.penalties.base import Penalty, as_weights, require_share
from distsparse.penalties.columns import DataColumns
from distsparse.penalties.linked import Linked, differences


@dataclass(frozen=True, eq=False)
class Fused(Penalty):
    """(1 - l1_ratio) sum_(i, j) weight |w_i - w_j| + l1_ratio |w|_1.

    `edges` are pairs of columns, by number or name; by default each column and the next.
    """

    edges: Any = None
    weights: Any = None
    l1_ratio: float = 0.0

    def __post_init__(self) -> None:
        require_share(self.l1_ratio)

    def for_data(self, data: DataColumns) -> Penalty:
        if self.edges is None:
            heads, tails = np.arange(data.count - 1), np.arange(1, data.count)
        else:
            pairs = self.edges if hasattr(self.edges, "dtype") else np.array(self.edges, object)
            if pairs.shape != (0,) and pairs.shape[1:] != (2,):
                raise InputError("edges must be a list of pairs of columns")
            if (ends := data.find(pairs, "edges")).size != pairs.size:
                raise InputError("edges: name one level of a one-hot column, such as 'colour=red'")
            heads, tails = ends.reshape(-1, 2).T
        weights = as_weights(1.0 if self.weights is None else self.weights, heads.size, "edge")
        order = np.argsort(
            np.minimum(heads, tails), kind="stable"
        )  # so that a chain is seen as one
        matrix = differences(heads[order], tails[order], data.count)
        return Linked(matrix, weights[order], self.l1_ratio)
