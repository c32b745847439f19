"""Overlapping groups in the latent form: the non-zeros are a union of groups."""

from dataclasses import dataclass

from distsparse.penalties.base import Penalty
from distsparse.penalties.columns import DataColumns
from distsparse.penalties.group import GroupNorm, Partition
from distsparse.penalties.grouping import Grouping


@dataclass(frozen=True, eq=False)
class LatentGroups(GroupNorm):
    """The least `GroupNorm` of any parts, one on each group's columns, that add up to w."""

    splits_features = False

    def for_data(self, data: DataColumns) -> Penalty:
        members, labels, weights = Grouping.of(self.groups, self.weights, data)
        return Partition(labels, weights[labels], self.l1_ratio, copies=members)
