"""Dense blocks stored by column, used in place; and what all dense blocks share."""

from abc import abstractmethod
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from distsparse.arrays import Array, Floats, Indices, read_only
from distsparse.jit import entry, inline, kernel, method
from distsparse.matrix.block import Block, ColumnBlock, Weights
from distsparse.simd import load, splat, store, total

_CACHED_VECTORS, _CACHED_ENTRIES = 16, 1 << 15  # that meet each column in turn
_MANY_OUTPUTS = 4  # from here on, copying centred panels for BLAS pays
PANEL_BYTES = 1 << 20  # a panel of this size stays in cache between its copy and its product
_MIN_PANEL_ROWS = 1024  # with fewer, adding up the panels' products costs more than forming them


def lines_of(values: Array) -> tuple[Array, Indices]:
    """A flat view of a matrix whose rows are contiguous, and where each row starts in it."""
    count, length = values.shape
    step = values.strides[0] // values.itemsize if count > 1 else 0
    size = (count - 1) * step + length if values.size else 0
    if values.flags.c_contiguous:
        return values.reshape(-1), np.arange(count) * step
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
        height = max(_MIN_PANEL_ROWS, PANEL_BYTES // (np.dtype(dtype).itemsize * max(1, count)))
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

    def rows(self, band: slice) -> Array:
        own, count = range(self.shape[0])[band], self.shape[1]
        values, ones = np.empty((len(own), count)), np.ones(max(len(own), count))
        for top in range(0, len(own), height := max(1, PANEL_BYTES // (8 * max(1, count)))):
            part = values[top : top + height]
            panel = np.empty(part.shape[::-1], order=self.panel_order)
            self.fill(panel, np.arange(count), own[top], self.shift, ones, ones[: len(part)])
            part[:] = panel.T
        return values

    def matmat(self, coefs: Floats) -> Floats:
        support = np.flatnonzero(coefs.any(axis=0))
        if len(coefs) < _MANY_OUTPUTS or 4 * np.count_nonzero(coefs) < support.size * len(coefs):
            return super().matmat(coefs)
        products, height = np.zeros((len(coefs), self.shape[0])), min(self.shape[0], 512) or 1
        width = PANEL_BYTES // (8 * height)
        panel, ones = (
            np.empty((width, height + 16), order=self.panel_order),
            np.ones(width + height),
        )
        for left in range(0, support.size, width):
            columns = support[left : left + width]
            for top in range(0, self.shape[0], height):
                out = products[:, top : top + height]
                self.fill(panel, columns, top, self.shift[columns], ones, ones[: out.shape[1]])
                out += coefs[:, columns] @ panel[: columns.size, : out.shape[1]]
        return products

    def take(self, columns: Indices) -> Block:
        values = np.empty((columns.size, self.shape[0]), self.dtype)
        ones = np.ones(columns.size)
        self.fill(values, columns, 0, 0.0 * ones, ones, np.ones(self.shape[0]))
        return DenseColumnBlock.of(values.T).shifted(self.shift[columns])


class DenseByColumn(ColumnBlock, DenseBlock):
    """Its columns also have the `jit.method`s `value_at`, and `four_from` for a `handle`."""

    def matvec(self, coef: Floats) -> Floats:
        product = np.zeros(self.shape[0])
        _combination(self.columns, np.flatnonzero(coef), coef, product)
        return product

    def rmatmat(self, vectors: Floats) -> Floats:
        products = np.zeros((len(vectors), self.shape[1]))
        if len(vectors) == 1:
            _products(self.columns, np.ascontiguousarray(vectors[0]), products[0])
            return products
        for first in range(0, len(vectors), _CACHED_VECTORS):
            group = slice(first, first + _CACHED_VECTORS)
            _many_products(self.columns, np.ascontiguousarray(vectors[group]), products[group])
        return products


class DenseColumns(NamedTuple):
    flat: Array
    starts: Indices
    length: int
    shift: Floats

    @method
    def span(self, j: int) -> slice:
        return slice(self.starts[j], self.starts[j] + self.length)

    @method
    def value_at(self, j: int, i: int) -> float:
        return self.flat[self.starts[j] + i] - self.shift[j]

    @method
    def handle(self, j: int) -> Any:
        return self.flat[self.span(j)], self.shift[j]

    @method
    def four_from(self, handle: Any, i: int) -> Any:
        return load(handle[0], i) - splat(handle[1])

    @method
    def column_dot(self, j: int, vector: Floats) -> float:
        values, shift = self.flat[self.span(j)], self.shift[j]
        product = 0.0
        for i in range(values.size):
            product += (values[i] - shift) * vector[i]
        return product

    @method
    def column_add(self, j: int, scale: float, weights: Weights, vector: Floats) -> None:
        values, shift = self.flat[self.span(j)], self.shift[j]
        for i in range(values.size):
            vector[i] += scale * entry(weights, i) * (values[i] - shift)

    @method
    def column_moments(self, j: int, weights: Weights) -> tuple[float, float]:
        values, shift = self.flat[self.span(j)], self.shift[j]
        sums = squares = 0.0
        for i in range(values.size):
            weighted = entry(weights, i) * (values[i] - shift)
            sums += weighted
            squares += weighted * (values[i] - shift)
        return sums, squares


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
def _combination(columns: Any, support: Indices, coef: Floats, product: Floats) -> None:
    """Four columns at a time, to load and store the sums a quarter as often."""
    whole = support.size & ~3
    for k in range(0, whole, 4):
        a, wa = columns.handle(support[k]), splat(coef[support[k]])
        b, wb = columns.handle(support[k + 1]), splat(coef[support[k + 1]])
        c, wc = columns.handle(support[k + 2]), splat(coef[support[k + 2]])
        d, wd = columns.handle(support[k + 3]), splat(coef[support[k + 3]])
        for step in range(product.size >> 2):
            i = 4 * step
            first = load(product, i) + wa * columns.four_from(a, i) + wb * columns.four_from(b, i)
            store(product, i, first + wc * columns.four_from(c, i) + wd * columns.four_from(d, i))
    for k in range(support.size):
        for i in range(product.size & ~3 if k < whole else product.size, product.size):
            product[i] += coef[support[k]] * columns.value_at(support[k], i)
        if k >= whole:
            columns.column_add(support[k], coef[support[k]], 1.0, product)


@kernel
def _products(columns: Any, vector: Floats, products: Floats) -> None:
    """Four columns at a time, which share the vector's loads."""
    whole = products.size & ~3
    for j in range(0, whole, 4):
        a = b = c = d = splat(0.0)
        e, f = columns.handle(j), columns.handle(j + 1)
        g, h = columns.handle(j + 2), columns.handle(j + 3)
        for step in range(vector.size >> 2):
            i = 4 * step
            v = load(vector, i)
            a, b = a + v * columns.four_from(e, i), b + v * columns.four_from(f, i)
            c, d = c + v * columns.four_from(g, i), d + v * columns.four_from(h, i)
        products[j], products[j + 1] = total(a), total(b)
        products[j + 2], products[j + 3] = total(c), total(d)
    for j in range(whole):
        for i in range(vector.size & ~3, vector.size):
            products[j] += vector[i] * columns.value_at(j, i)
    for j in range(whole, products.size):
        products[j] = columns.column_dot(j, vector)


@kernel
def _many_products(columns: Any, vectors: Floats, products: Floats) -> None:
    (count, length), width = vectors.shape, products.shape[1]
    height = _CACHED_ENTRIES // count & ~63
    for top in range(0, length & ~3, height):
        for j in range(0, width, 2):
            for k in range(0, count, 4):
                _two_by_four(columns, j, vectors, k, top, min(top + height, length), products)
    for j in range(width):
        for i in range(length & ~3, length):
            for k in range(count):
                products[k, j] += columns.value_at(j, i) * vectors[k, i]


@inline
def _two_by_four(
    columns: Any, j: int, vectors: Floats, k: int, top: int, bottom: int, products: Floats
) -> None:
    """Eight products share six loads. Past the last column or vector, it repeats that one."""
    count, other = len(vectors), min(j + 1, products.shape[1] - 1)
    left, right = columns.handle(j), columns.handle(other)
    a, b = vectors[k], vectors[min(k + 1, count - 1)]
    c, d = vectors[min(k + 2, count - 1)], vectors[min(k + 3, count - 1)]
    xa = xb = xc = xd = ya = yb = yc = yd = splat(0.0)
    for step in range(top >> 2, bottom >> 2):
        i = 4 * step
        x, y = columns.four_from(left, i), columns.four_from(right, i)
        xa, ya = xa + x * load(a, i), ya + y * load(a, i)
        xb, yb = xb + x * load(b, i), yb + y * load(b, i)
        xc, yc = xc + x * load(c, i), yc + y * load(c, i)
        xd, yd = xd + x * load(d, i), yd + y * load(d, i)
    firsts = total(xa), total(xb), total(xc), total(xd)
    seconds = total(ya), total(yb), total(yc), total(yd)
    for lane in range(min(4, count - k)):
        products[k + lane, j] += firsts[lane]
        products[k + lane, other] += seconds[lane] if other > j else 0.0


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
