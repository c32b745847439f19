"""Dense blocks stored by column, used in place; and what all dense blocks share."""

from abc import abstractmethod
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from distsparse.arrays import Array, Floats, Indices, read_only
from distsparse.jit import entry, kernel, method
from distsparse.matrix.block import Block, ColumnBlock, Weights

MANY_VECTORS = 9
_PANEL_BYTES = 1 << 20  # a panel of this size stays in cache between its copy and its product
_MIN_PANEL_ROWS = 1024  # with fewer, adding up the panels' products costs more than forming them


def lines_of(values: Array) -> tuple[Array, Indices]:
    """A flat view of a matrix whose rows are contiguous, and where each row starts in it."""
    count, length = values.shape
    step = values.strides[0] // values.itemsize if count > 1 else 0
    size = (count - 1) * step + length if values.size else 0
    flat = as_strided(values, (size,), (values.itemsize,), writeable=False)
    return flat, np.arange(count) * step


class DenseBlock(Block):
    dtype: np.dtype[Any]
    shift: Floats
    panel_order: Literal["C", "F"] = "C"  # whichever `fill` can write without transposing

    def column_bytes(self) -> Floats:
        return np.full(self.shape[1], float(self.shape[0] * self.dtype.itemsize))

    @abstractmethod
    def fill(
        self, out: Array, columns: Indices, start: int, shift: Floats, scale: Floats, root: Floats
    ) -> None:
        """out[k, i] = (stored[start + i, columns[k]] - shift[k]) * scale[k] * root[i].

        `out` may be longer than `root` in its second axis; the rest is left as it is.
        """

    @abstractmethod
    def shifted(self, shift: Floats) -> "DenseBlock": ...

    def gram(
        self, weights: Floats, columns: Indices, first: int, scale: Floats, dtype: Any
    ) -> Array:
        count, root = columns.size, np.sqrt(weights)
        height = max(_MIN_PANEL_ROWS, _PANEL_BYTES // (np.dtype(dtype).itemsize * max(1, count)))
        # The padding keeps a panel's lines from competing for the same cache sets.
        buffer = np.empty((count, min(height, root.size) + 16), dtype, self.panel_order)
        shift, inverse = self.shift[columns], 1.0 / scale
        gram = None
        for start in range(0, root.size, height):
            part = root[start : start + height]
            self.fill(buffer, columns, start, shift, inverse, part)
            panel = buffer[:, : part.size]
            if 2 * np.count_nonzero(part) <= part.size:  # as for the rows that a fold leaves out
                panel = panel[:, part > 0.0]
            product = panel[first:] @ panel.T
            gram = product if gram is None else np.add(gram, product, out=gram)
        return np.zeros((count - first, count), dtype) if gram is None else gram

    def rmatmat_by_panels(self, vectors: Floats) -> Floats:
        """For many vectors, copying centred panels for BLAS is quicker than scanning for each."""
        (n_rows, count), height = self.shape, min(self.shape[0], _MIN_PANEL_ROWS * 2)
        width = max(1, _PANEL_BYTES // (8 * max(1, height)))
        buffer, ones = (
            np.empty((width, height + 16), order=self.panel_order),
            np.ones(width + height),
        )
        products = np.zeros((count, len(vectors)))
        for start in range(0, n_rows, max(1, height)):
            own = vectors[:, start : start + height].T
            for left in range(0, count, width):
                columns = np.arange(left, min(left + width, count))
                self.fill(buffer, columns, start, self.shift[columns], ones, ones[: len(own)])
                products[left : left + width] += buffer[: columns.size, : len(own)] @ own
        return np.ascontiguousarray(products.T)

    def take(self, columns: Indices) -> Block:
        values = np.empty((columns.size, self.shape[0]), self.dtype)
        ones = np.ones(columns.size)
        self.fill(values, columns, 0, 0.0 * ones, ones, np.ones(self.shape[0]))
        return DenseColumnBlock.of(values.T).shifted(self.shift[columns])


class DenseByColumn(ColumnBlock, DenseBlock):
    def rmatmat(self, vectors: Floats) -> Floats:
        many = len(vectors) >= MANY_VECTORS
        return self.rmatmat_by_panels(vectors) if many else super().rmatmat(vectors)


class DenseColumns(NamedTuple):
    flat: Array
    starts: Indices
    length: int
    shift: Floats

    @method
    def span(self, j: int) -> slice:
        return slice(self.starts[j], self.starts[j] + self.length)

    @method
    def column_dot(self, j: int, vector: Floats) -> float:
        values, shift = self.flat[self.span(j)], self.shift[j]
        total = 0.0
        for i in range(values.size):
            total += (values[i] - shift) * vector[i]
        return total

    @method
    def column_add(self, j: int, scale: float, weights: Weights, vector: Floats) -> None:
        values, shift = self.flat[self.span(j)], self.shift[j]
        for i in range(values.size):
            vector[i] += scale * entry(weights, i) * (values[i] - shift)

    @method
    def column_moments(self, j: int, weights: Weights) -> tuple[float, float]:
        values, shift = self.flat[self.span(j)], self.shift[j]
        total = squares = 0.0
        for i in range(values.size):
            weighted = entry(weights, i) * (values[i] - shift)
            total += weighted
            squares += weighted * (values[i] - shift)
        return total, squares


class DenseColumnBlock(DenseByColumn):
    def __init__(self, columns: DenseColumns) -> None:
        self.columns, self.shift, self.dtype = columns, columns.shift, columns.flat.dtype
        self.shape = (columns.length, columns.starts.size)

    @classmethod
    def of(cls, values: Array) -> "DenseColumnBlock":
        """View a matrix whose columns are contiguous."""
        flat, starts = lines_of(read_only(values).T)
        return cls(DenseColumns(flat, starts, len(values), np.zeros(starts.size)))

    def fill(
        self, out: Array, columns: Indices, start: int, shift: Floats, scale: Floats, root: Floats
    ) -> None:
        _fill(self.columns, out, columns, start, shift, scale, root)

    def take(self, columns: Indices) -> "DenseColumnBlock":
        starts, shift = self.columns.starts[columns], self.shift[columns]
        return DenseColumnBlock(self.columns._replace(starts=starts, shift=shift))

    def shifted(self, shift: Floats) -> "DenseColumnBlock":
        return DenseColumnBlock(self.columns._replace(shift=self.shift + shift))


@kernel
def _fill(
    source: DenseColumns,
    out: Array,
    columns: Indices,
    start: int,
    shift: Floats,
    scale: Floats,
    root: Floats,
) -> None:
    for k in range(columns.size):
        values, line = source.flat[source.span(columns[k])][start:], out[k]
        mean, factor = shift[k], scale[k]
        for i in range(root.size):
            line[i] = (values[i] - mean) * factor * root[i]
