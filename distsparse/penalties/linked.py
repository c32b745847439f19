"""What the penalties on linear forms become once they know the data's columns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Floats, Indices
from distsparse.penalties.base import ColumnSettings, Penalty
from distsparse.penalties.composite import CompositePenalty, Shape
from distsparse.penalties.elastic_net import L1L2
from distsparse.penalties.routing import Routing, routing_bytes


@dataclass(frozen=True, eq=False)
class Linked(Penalty):
    """(1 - l1_ratio) sum_g weight_g |D_g w| + l1_ratio |w|_1.

    Each row of D is multiplied by its columns' least factor, so unpenalised columns drop out.
    """

    matrix: Any  # D
    weights: Floats  # by row
    l1_ratio: float
    norms: Indices | None = None  # each row's, ascending; by default its own
    across_outputs: bool = False  # whether one norm takes in all outputs
    _routing: list[Routing] = field(
        default_factory=list
    )  # for the one data set that it was made for

    def process_bytes(self, outputs: int) -> float:
        matrix = sp.csr_array(self.matrix)
        matrix = matrix[np.flatnonzero(np.diff(matrix.indptr))].sorted_indices()
        return 0.0 if self.l1_ratio else outputs**2 * routing_bytes(matrix)

    def bind(self, columns: ColumnSettings) -> CompositePenalty:
        factor, scale, lower, upper = columns[:4]
        matrix, outputs = sp.csr_array(self.matrix, dtype=float, copy=True), columns.outputs
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        norms = np.arange(matrix.shape[0]) if self.norms is None else self.norms
        rows = np.flatnonzero(np.diff(matrix.indptr))
        matrix, norms, radii = matrix[rows], norms[rows], self.weights[rows] * (1 - self.l1_ratio)
        least = np.minimum.reduceat(factor[::outputs][matrix.indices], matrix.indptr[:-1])
        matrix.data *= np.repeat(least, np.diff(matrix.indptr))
        kept = radii * least > 0.0
        matrix, norms, radii = matrix[kept], norms[kept], radii[kept]
        copies = [
            sp.csr_array(
                (matrix.data, matrix.indices.astype(np.int64) * outputs + k, matrix.indptr),
                (radii.size, factor.size),
            )
            for k in range(outputs)
        ]
        stride = 0 if self.across_outputs else norms.max(initial=0) + 1
        norms = (norms + stride * np.arange(outputs)[:, None]).ravel()
        order = np.argsort(norms, kind="stable")
        matrix, radii = sp.vstack(copies, "csr")[order], np.tile(radii, outputs)[order]
        l1, ones = self.l1_ratio * factor, np.ones(factor.size)
        plain = L1L2().bind(ColumnSettings(l1, ones, scale * lower, scale * upper))
        shape = Shape(matrix, norms[order], radii, plain.terms, self._routing)
        unscaled = L1L2().bind(ColumnSettings(l1, scale, lower, upper))
        return CompositePenalty(
            shape, plain, unscaled, scale, np.zeros((shape.saddle or shape).matrix.shape[0])
        )


def differences(heads: Indices, tails: Indices, count: int) -> Any:
    """One row for each pair: the head's coefficient minus the tail's."""
    entries = np.tile([1.0, -1.0], heads.size), np.column_stack([heads, tails]).ravel()
    return sp.csr_array((*entries, 2 * np.arange(heads.size + 1)), (heads.size, count))
