"""Total variation, for columns that are the pixels of an image or the cells of any grid."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from distsparse.errors import InputError
from distsparse.penalties.base import Penalty, require_share
from distsparse.penalties.columns import DataColumns
from distsparse.penalties.linked import Linked, differences


@dataclass(frozen=True, eq=False)
class TotalVariation(Penalty):
    """The differences between neighbours in a grid of this `shape`, whose last axis runs fastest.

    They are summed as absolute values, or with `isotropic` as one norm for each cell.
    """

    shape: Any
    isotropic: bool = False
    l1_ratio: float = 0.0

    def __post_init__(self) -> None:
        require_share(self.l1_ratio)
        if np.ndim(self.shape) != 1 or not all(
            isinstance(length, Integral) and int(length) > 0 for length in self.shape
        ):
            raise InputError(f"shape must list the grid's lengths, not {self.shape!r}")

    def for_data(self, data: DataColumns) -> Penalty:
        if (cells := math.prod(self.shape)) != data.count - data.covariates:
            raise InputError(f"shape has {cells:,} cells but X has {data.count:,} columns")
        grid = np.arange(data.covariates, data.count).reshape(self.shape)
        heads, tails = (
            np.concatenate([np.delete(grid, end, axis).ravel() for axis in range(grid.ndim)])
            for end in (-1, 0)
        )
        order = np.argsort(heads, kind="stable")
        matrix = differences(heads[order], tails[order], data.count)
        norms = heads[order] if self.isotropic else None
        return Linked(matrix, np.ones(heads.size), self.l1_ratio, norms)
