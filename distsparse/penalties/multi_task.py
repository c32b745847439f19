"""Row sparsity: each column of X is used for all outputs or for none."""

from dataclasses import dataclass

import numpy as np

from distsparse.penalties.base import ColumnSettings, Penalty, require_share
from distsparse.penalties.grouped import GroupedPenalty


@dataclass(frozen=True)
class MultiTask(Penalty):
    """(1 - l1_ratio) sum_j |W_j| + l1_ratio |W|_1, where W_j is column j's coefficients."""

    l1_ratio: float = 0.0

    grouped, bounds, joins_outputs = True, "signs", True

    def __post_init__(self) -> None:
        require_share(self.l1_ratio)

    def bind(self, columns: ColumnSettings) -> GroupedPenalty:
        weights = np.ones(columns.factor.size)
        return GroupedPenalty.of(columns.places, weights, self.l1_ratio, columns)
