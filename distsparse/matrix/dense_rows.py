"""Dense blocks stored by row, NumPy's default, used in place. Working sets are copied out."""

import numpy as np

from distsparse.arrays import Array, Floats, Indices, read_only
from distsparse.jit import entry, kernel
from distsparse.matrix.block import Weights
from distsparse.matrix.dense import PANEL_BYTES, DenseBlock, lines_of

_MANY_VECTORS, _PANEL_ROWS = 6, 128
_STRIPE = 1024  # columns whose running sums stay in the nearest cache


class DenseRowBlock(DenseBlock):
    panel_order = "F"

    def __init__(self, values: Array, shift: Floats | None = None) -> None:
        self._values, self.dtype = values, values.dtype
        self.shape = (values.shape[0], values.shape[1])
        self.shift = np.zeros(self.shape[1]) if shift is None else shift
        self._lines = lines_of(read_only(values))

    def matvec(self, coef: Floats) -> Floats:
        product = np.zeros(self.shape[0])
        if coef.any():
            _matvec(*self._lines, self.shift, coef, product)
        return product

    def rmatmat(self, vectors: Floats) -> Floats:
        if len(vectors) >= _MANY_VECTORS:
            with np.errstate(all="ignore"):  # the first pass meets bad entries, and reports them
                return self._rmatmat_by_panels(vectors)
        products = np.zeros((len(vectors), self.shape[1]))
        _rmatmat(*self._lines, self.shift, vectors, products)
        return products

    def _rmatmat_by_panels(self, vectors: Floats) -> Floats:
        """For many vectors, copying centred panels for BLAS is quicker than scanning for each."""
        (n_rows, count), height = self.shape, min(self.shape[0], _PANEL_ROWS)
        width = max(1, PANEL_BYTES // (8 * max(1, height)))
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

    def moments(self, weights: Weights) -> Floats:
        moments = np.zeros((2, self.shape[1]))
        _moments(*self._lines, self.shift, weights, moments[0], moments[1])
        return moments

    def fill(
        self, out: Array, columns: Indices, start: int, shift: Floats, scale: Floats, root: Floats
    ) -> None:
        flat, starts = self._lines
        if out.flags.c_contiguous:
            _fill_columns(flat, starts[start:], out, columns, shift, scale, root)
        else:
            _fill_rows(flat, starts[start:], out.T, columns, shift, scale, root)

    def shifted(self, shift: Floats) -> "DenseRowBlock":
        return DenseRowBlock(self._values, self.shift + shift)


@kernel
def _matvec(flat: Array, starts: Indices, shift: Floats, coef: Floats, product: Floats) -> None:
    for i in range(starts.size):
        row = flat[starts[i] :]
        total = 0.0
        for j in range(coef.size):
            total += (row[j] - shift[j]) * coef[j]
        product[i] = total


@kernel
def _rmatmat(flat: Array, starts: Indices, shift: Floats, vectors: Floats, sums: Floats) -> None:
    """Four rows at a time, to load and store the sums a quarter as often."""
    last = starts.size - 1
    for i in range(0, starts.size, 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        for left in range(0, shift.size, _STRIPE):
            a, b = flat[starts[i] + left :], flat[starts[i1] + left :]
            c, d = flat[starts[i2] + left :], flat[starts[i3] + left :]
            means = shift[left : left + _STRIPE]
            for k in range(vectors.shape[0]):
                v, out = vectors[k], sums[k][left:]
                va, vb, vc, vd = v[i], v[i1] * (i1 > i), v[i2] * (i2 > i1), v[i3] * (i3 > i2)
                for j in range(means.size):
                    m = means[j]
                    out[j] += (a[j] - m) * va + (b[j] - m) * vb + (c[j] - m) * vc + (d[j] - m) * vd


@kernel
def _moments(
    flat: Array, starts: Indices, shift: Floats, weights: Weights, sums: Floats, squares: Floats
) -> None:
    for i in range(starts.size):
        row, weight = flat[starts[i] :], entry(weights, i)
        for j in range(shift.size):
            value = row[j] - shift[j]
            sums[j] += weight * value
            squares[j] += weight * value * value


@kernel
def _fill_rows(
    flat: Array,
    starts: Indices,
    out: Array,
    columns: Indices,
    shift: Floats,
    scale: Floats,
    root: Floats,
) -> None:
    for i in range(root.size):
        row, line, weight = flat[starts[i] :], out[i], root[i]
        for k in range(columns.size):
            line[k] = (row[np.uint64(columns[k])] - shift[k]) * scale[k] * weight


@kernel
def _fill_columns(
    flat: Array,
    starts: Indices,
    out: Array,
    columns: Indices,
    shift: Floats,
    scale: Floats,
    root: Floats,
) -> None:
    for top in range(0, root.size, 16):
        rows, roots = starts[top:], root[top : top + 16]
        for k in range(columns.size):
            line, column, mean, factor = out[k][top:], columns[k], shift[k], scale[k]
            for i in range(roots.size):
                line[i] = (flat[np.uint64(rows[i] + column)] - mean) * factor * roots[i]
