"""Sparse blocks: chosen columns of a CSC matrix, used in place."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Array, Floats, Indices, aligned, read_only
from distsparse.jit import entry, kernel, method
from distsparse.matrix.block import ColumnBlock, Weights
from distsparse.simd import load, splat, store


def _unsigned(indices: Array) -> Array:
    """Unsigned indices spare numba its checks for negative ones."""
    return read_only(np.ascontiguousarray(indices, dtype=np.int32).view(np.uint32))


class SparseColumns(NamedTuple):
    values: Array
    rows: Array
    starts: Indices
    chosen: Indices

    @method
    def span(self, j: int) -> slice:
        return slice(self.starts[self.chosen[j]], self.starts[self.chosen[j] + 1])

    @method
    def column_dot(self, j: int, vector: Floats) -> float:
        rows, values = self.rows[self.span(j)], self.values[self.span(j)]
        total = 0.0
        for k in range(rows.size):
            total += values[k] * vector[rows[k]]
        return total

    @method
    def column_add(self, j: int, scale: float, weights: Weights, vector: Floats) -> None:
        rows, values = self.rows[self.span(j)], self.values[self.span(j)]
        for k in range(rows.size):
            vector[rows[k]] += scale * entry(weights, rows[k]) * values[k]

    @method
    def column_moments(self, j: int, weights: Weights) -> tuple[float, float]:
        rows, values = self.rows[self.span(j)], self.values[self.span(j)]
        total = squares = 0.0
        for k in range(rows.size):
            weighted = entry(weights, rows[k]) * values[k]
            total += weighted
            squares += weighted * values[k]
        return total, squares


class SparseBlock(ColumnBlock):
    is_sparse = True

    def __init__(self, matrix: Any, columns: SparseColumns) -> None:
        self._matrix, self.columns = matrix, columns
        self.shape = (matrix.shape[0], columns.chosen.size)

    @classmethod
    def of(cls, matrix: Any, chosen: Indices | None = None) -> "SparseBlock":
        """View columns of a CSC matrix. Only unsorted or repeated entries force a copy."""
        chosen = np.arange(matrix.shape[1]) if chosen is None else chosen
        values, starts = np.ascontiguousarray(matrix.data), matrix.indptr.astype(np.int64)
        columns = SparseColumns(read_only(values), _unsigned(matrix.indices), starts, chosen)
        if _rows_ascend(columns):
            return cls(matrix, columns)
        tidy = matrix[:, chosen]
        tidy.sum_duplicates()
        return cls.of(tidy)

    @property
    def stored(self) -> int:
        return int(self._counts().sum())

    def column_bytes(self) -> Floats:
        return self._counts() * (self.columns.values.itemsize + 4.0)

    def _counts(self) -> Indices:
        starts, chosen = self.columns.starts, self.columns.chosen
        return starts[chosen + 1] - starts[chosen]

    def rmatmat(self, vectors: Floats) -> Floats:
        """With a row's entries of eight vectors side by side, one cache miss serves them all."""
        count, sums = len(vectors), np.empty(8)
        products = np.empty((count, self.shape[1]))
        if vectors.flags.f_contiguous and count >= 8:
            for first in [*range(0, count - 8, 8), count - 8]:
                by_row = vectors.ravel("F")[first:]
                _eight_products(self.columns, by_row, count, sums, products[first : first + 8])
        elif count >= 3 and self.stored >= 4 * self.shape[0]:
            by_row = aligned(8 * self.shape[0])
            by_row[:] = 0.0
            for first in range(0, count, 8):
                by_row.reshape(-1, 8)[:, : count - first] = vectors[first : first + 8].T
                _eight_products(self.columns, by_row, 8, sums, products[first : first + 8])
        else:
            return super().rmatmat(np.ascontiguousarray(vectors))
        return products

    def gram(
        self, weights: Floats, columns: Indices, first: int, scale: Floats, dtype: Any
    ) -> Array:
        by_row = self._matrix[:, self.columns.chosen[columns]].tocsr()
        starts, values = by_row.indptr.astype(np.int64), by_row.data.astype(float, copy=False)
        gram = np.zeros((columns.size - first, columns.size))
        _lower_gram(starts, _unsigned(by_row.indices), values, weights, first, gram)
        gram[:, first:] += np.tril(gram[:, first:], -1).T
        gram /= scale
        gram /= scale[first:, None]
        return gram

    def take(self, columns: Indices) -> "SparseBlock":
        return SparseBlock(self._matrix, self.columns._replace(chosen=self.columns.chosen[columns]))

    def shifted(self, shift: Floats) -> "SparseBlock":
        if not shift.any():
            return self
        filled = sp.csc_array(np.ones((self.shape[0], 1))) @ sp.csc_array(shift[None])
        return SparseBlock.of((self._matrix[:, self.columns.chosen] - filled).tocsc())

    def rows(self, band: slice) -> Any:
        own = (
            self._matrix if len(range(self.shape[0])[band]) == self.shape[0] else self._matrix[band]
        )
        return own[:, self.columns.chosen].tocsr()

    def row_counts(self) -> Floats:
        counts = np.zeros(self.shape[0])
        _count_rows(self.columns, counts)
        return counts

    def on_rows(self, rows: Indices) -> "SparseBlock":
        """With only these rows, in this order. They must include all that have entries."""
        numbers = np.empty(self.shape[0], np.int32)
        numbers[rows] = np.arange(rows.size)
        is_whole = np.array_equal(self.columns.chosen, np.arange(self._matrix.shape[1]))
        own = self._matrix if is_whole else self._matrix[:, self.columns.chosen]
        entries = own.data, numbers[own.indices], own.indptr
        return SparseBlock.of(sp.csc_array(entries, (rows.size, self.shape[1])))


@kernel
def _count_rows(columns: SparseColumns, counts: Floats) -> None:
    for j in range(columns.chosen.size):
        for row in columns.rows[columns.span(j)]:
            counts[row] += 1.0


@kernel
def _eight_products(
    columns: SparseColumns, by_row: Floats, step: int, sums: Floats, products: Floats
) -> None:
    for j in range(columns.chosen.size):
        rows, values = columns.rows[columns.span(j)], columns.values[columns.span(j)]
        low = high = splat(0.0)
        for k in range(rows.size):
            value, at = splat(values[k]), step * np.intp(rows[k])
            low, high = low + value * load(by_row, at), high + value * load(by_row, at + 4)
        store(sums, 0, low)
        store(sums, 4, high)
        for lane in range(products.shape[0]):
            products[lane, j] = sums[lane]


@kernel
def _rows_ascend(columns: SparseColumns) -> bool:
    faults = 0
    for j in range(columns.chosen.size):
        rows = columns.rows[columns.span(j)]
        following = rows[1:]
        for k in range(following.size):
            faults += following[k] <= rows[k]
    return faults == 0


@kernel
def _lower_gram(
    starts: Indices, columns: Array, values: Floats, weights: Floats, first: int, gram: Floats
) -> None:
    for i in range(weights.size):
        here, entries = columns[starts[i] : starts[i + 1]], values[starts[i] : starts[i + 1]]
        for a in range(here.size):
            if here[a] >= first:
                line, weighted = gram[here[a] - first], weights[i] * entries[a]
                for b in range(a + 1):
                    line[here[b]] += weighted * entries[b]
