"""The generalised Lasso."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from distsparse.errors import InputError
from distsparse.penalties.base import Penalty, require_share
from distsparse.penalties.columns import DataColumns
from distsparse.penalties.linked import Linked


@dataclass(frozen=True, eq=False)
class Generalized(Penalty):
    """(1 - l1_ratio) |matrix @ w|_1 + l1_ratio |w|_1, for a sparse or dense matrix."""

    matrix: Any
    l1_ratio: float = 0.0

    def __post_init__(self) -> None:
        require_share(self.l1_ratio)

    def for_data(self, data: DataColumns) -> Penalty:
        if (shape := np.shape(self.matrix))[1:] != (data.count,):
            raise InputError(
                f"the penalty matrix has the shape {shape}, but needs one row for each term and "
                f"X's {data.count} columns"
            )
        matrix = sp.csr_array(self.matrix, dtype=float)
        if not np.isfinite(matrix.data).all():
            raise InputError("the penalty matrix contains NaN or infinity")
        return Linked(matrix, np.ones(shape[0]), self.l1_ratio)
