"""Overlapping groups as a sum of norms: the zeros are a union of groups."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from distsparse.penalties.base import Penalty
from distsparse.penalties.columns import DataColumns
from distsparse.penalties.group import GroupNorm
from distsparse.penalties.grouping import Grouping
from distsparse.penalties.linked import Linked


@dataclass(frozen=True, eq=False)
class OverlappingGroups(GroupNorm):
    """`GroupNorm`'s formula for any groups, within any bounds."""

    grouped, bounds = False, "any"

    def for_data(self, data: DataColumns) -> Penalty:
        members, labels, weights = Grouping.of(self.groups, self.weights, data)
        entries = np.ones(members.size), members, np.arange(members.size + 1)
        copies = sp.csr_array(entries, (members.size, data.count))
        return Linked(copies, weights[labels], self.l1_ratio, labels, across_outputs=True)
