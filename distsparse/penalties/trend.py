"""Trend filtering: coefficients that are piecewise polynomial in the column's position."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
import scipy.sparse as sp

from distsparse.errors import InputError
from distsparse.penalties.base import Penalty, require_share
from distsparse.penalties.columns import DataColumns
from distsparse.penalties.linked import Linked

_HIGHEST = 3


@dataclass(frozen=True)
class TrendFilter(Penalty):
    """The L1 norm of the differences of order + 1: pieces are level at 0, straight at 1."""

    order: int = 1
    l1_ratio: float = 0.0

    def __post_init__(self) -> None:
        require_share(self.l1_ratio)
        if not isinstance(self.order, Integral) or not 0 <= self.order <= _HIGHEST:
            raise InputError(f"order must be an integer from 0 to {_HIGHEST}, not {self.order!r}")

    def for_data(self, data: DataColumns) -> Penalty:
        matrix = sp.eye_array(data.count, format="csr")
        for _ in range(self.order + 1):
            matrix = matrix[1:] - matrix[:-1]
        return Linked(matrix, np.ones(matrix.shape[0]), self.l1_ratio)
