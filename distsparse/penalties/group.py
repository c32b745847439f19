"""The group Lasso and the sparse-group Lasso."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.errors import InputError
from distsparse.penalties.base import ColumnSettings, Penalty, require_share
from distsparse.penalties.columns import DataColumns
from distsparse.penalties.grouped import GroupedPenalty
from distsparse.penalties.grouping import Grouping


@dataclass(frozen=True, eq=False)
class GroupNorm(Penalty):
    """(1 - l1_ratio) sum_g weight_g |w_g| + l1_ratio |w|_1, for groups that do not overlap.

    `groups` is one label for each column, lists of columns, or a mapping from names to such lists.
    `weights` follows the sorted labels or the lists, or is a mapping; by default, sqrt(size).
    """

    groups: Any = None
    weights: Any = None
    l1_ratio: float = 0.0

    grouped, bounds = True, "signs"

    def __post_init__(self) -> None:
        require_share(self.l1_ratio)

    def for_data(self, data: DataColumns) -> Penalty:
        members, labels, weights = Grouping.of(self.groups, self.weights, data)
        if members.size > data.count:
            raise InputError(
                f"column {data.show(int(np.bincount(members).argmax()))} is in more than one "
                "group: use the penalty OverlappingGroups or LatentGroups"
            )
        labels = labels[np.argsort(members)]
        return Partition(labels, weights[labels], self.l1_ratio)


@dataclass(frozen=True, eq=False)
class Partition(Penalty):
    """Disjoint groups, with a label and a weight for each column, or for each of `copies`."""

    labels: Indices
    weights: Floats
    l1_ratio: float
    copies: Indices | None = None

    grouped = True

    def together(self) -> Indices:
        return self.labels

    def sources(self) -> Indices | None:
        return self.copies

    def factors(self, columns: Indices) -> Floats:
        return ((self.weights[columns] > 0.0) | (self.l1_ratio > 0.0)).astype(float)

    def bind(self, columns: ColumnSettings) -> GroupedPenalty:
        own = columns.places
        return GroupedPenalty.of(self.labels[own], self.weights[own], self.l1_ratio, columns)
