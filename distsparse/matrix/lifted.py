"""A block whose columns are another's, repeated: once for each output, or each latent group."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Array, Floats, Indices, Matrix
from distsparse.jit import method
from distsparse.matrix.block import Block, Weights
from distsparse.matrix.dense import PANEL_BYTES, DenseColumnBlock

ONES = -1  # in place of a column: an output's intercept


class _LiftedColumns(NamedTuple):
    columns: Any
    sources: Indices
    tops: Indices

    @method
    def column_dot(self, j: int, vector: Floats) -> float:
        return self.columns.column_dot(self.sources[j], vector[self.tops[j] :])

    @method
    def column_add(self, j: int, scale: float, weights: Weights, vector: Floats) -> None:
        top = self.tops[j]
        if isinstance(weights, float):
            self.columns.column_add(self.sources[j], scale, weights, vector[top:])
        else:
            self.columns.column_add(self.sources[j], scale, weights[top:], vector[top:])


class LiftedBlock(Block):
    """The rows are the base's, for each output in turn. A column is 0 outside its own output."""

    def __init__(self, base: Block, sources: Indices, outputs: Indices, count: int) -> None:
        self._base, self._sources, self._outputs, self._count = base, sources, outputs, count
        self._height, self._width = base.shape
        self.shape = (count * self._height, sources.size)
        self.is_sparse, self.is_streamed = base.is_sparse, base.is_streamed
        # In a table with one line for each output, and the ones last.
        self._cells = outputs * (self._width + 1) + sources % (self._width + 1)

    def _on(self, base: Block) -> "LiftedBlock":
        return LiftedBlock(base, self._sources, self._outputs, self._count)

    def _by_output(self, vector: Floats) -> Floats:
        return vector.reshape(self._count, self._height)

    def _from_table(self, products: Floats, with_ones: Floats) -> Floats:
        table = np.concatenate([products, with_ones[..., None]], axis=-1)
        return table.reshape(len(table), self._count * (self._width + 1)).take(self._cells, axis=1)

    @property
    def stored(self) -> int:
        return self._base.stored

    def column_bytes(self) -> Floats:
        """Outputs share their column's bytes."""
        places = self._sources % (self._width + 1)
        sharing = np.minimum(np.bincount(places)[places], self._count)
        return np.append(self._base.column_bytes(), 0.0)[places] / sharing

    def matvec(self, coef: Floats) -> Floats:
        table = np.bincount(self._cells, coef, self._count * (self._width + 1)).astype(float)
        table = table.reshape(self._count, -1)
        return (self._base.matmat(table[:, :-1].copy()) + table[:, -1:]).ravel()

    def rmatmat(self, vectors: Floats) -> Floats:
        lines = np.ascontiguousarray(vectors).reshape(len(vectors) * self._count, self._height)
        products = self._base.rmatmat(lines).reshape(len(vectors), self._count, self._width)
        return self._from_table(products, lines.sum(axis=1).reshape(-1, self._count))

    def moments(self, weights: Weights) -> Floats:
        lines = self._by_output(np.broadcast_to(weights, self.shape[0]).copy())
        distinct = lines[:1] if (lines == lines[0]).all() else lines
        moments = self._base.scan(list(distinct), lines[:0])[0].transpose(1, 0, 2)
        moments = np.broadcast_to(moments, (2, self._count, self._width))
        return self._from_table(moments, np.array([lines.sum(axis=1)] * 2))

    def gram(
        self, weights: Floats, columns: Indices, first: int, scale: Floats, dtype: Any
    ) -> Array:
        gram = np.zeros((columns.size - first, columns.size), dtype)
        for output, line in enumerate(self._by_output(weights)):
            own = np.flatnonzero(self._outputs[columns] == output)
            if (new := own[own >= first]).size:
                sources = self._sources[columns[own]]
                found = self._gram(line, sources, own.size - new.size, scale[own], dtype)
                gram[np.ix_(new - first, own)] = found
        return gram

    def _gram(
        self, weights: Floats, sources: Indices, first: int, scale: Floats, dtype: Any
    ) -> Array:
        """For one output. The base is asked for each column once."""
        new = np.setdiff1d(sources[first:], ONES)
        distinct = np.concatenate([np.setdiff1d(sources, np.append(new, ONES)), new])
        old, places = distinct.size - new.size, np.full(self._width + 1, distinct.size)
        places[distinct], own_scale = np.arange(distinct.size), np.ones(distinct.size + 1)
        places = places[sources]
        own_scale[places] = scale
        gram = np.zeros((new.size + 1, distinct.size + 1), dtype)
        gram[:-1, :-1] = self._base.gram(weights, distinct, old, own_scale[:-1], dtype)
        if ONES in sources:
            sums = np.append(self._base.take(distinct).rmatvec(weights), weights.sum())
            gram[-1] = sums / (own_scale * own_scale[-1])
            gram[:, -1] = gram[-1, old:]
        ratios = own_scale[places] / scale
        return gram[np.ix_(places[first:] - old, places)] * np.outer(ratios[first:], ratios)

    def across_outputs(
        self, roots: Floats, columns: Indices, first: int, scale: Floats, dtype: Any
    ) -> Array:
        """Like `gram`, between columns of different outputs, which meet on the base's rows."""
        part, gram = self.take(columns), np.zeros((columns.size - first, columns.size), dtype)
        for band in part._base.bands(PANEL_BYTES * part._width / columns.size):
            rows, own = part._base.rows(band), self._by_output(roots)[:, band].T
            if sp.issparse(rows):
                rows = sp.hstack([rows, np.ones((len(own), 1))], "csr")[:, part._sources]
                rows.data = rows.data * own[rows.tocoo().row, part._outputs[rows.indices]]
                rows.data /= scale[rows.indices]
                gram += (rows[:, first:].T @ rows).toarray()
            else:
                panel = np.column_stack([rows, np.ones(len(own))]).take(part._sources, axis=1)
                panel = (panel * own.take(part._outputs, axis=1) / scale).astype(dtype, copy=False)
                gram += panel[:, first:].T @ panel
        return gram * (part._outputs[first:, None] != part._outputs)

    def take(self, columns: Indices) -> "LiftedBlock":
        sources, is_used = self._sources[columns], np.zeros(self._width + 1, dtype=bool)
        is_used[sources] = True
        used, places = np.flatnonzero(is_used[:-1]), np.cumsum(is_used) - 1
        base = self._base if used.size == self._width else self._base.take(used)
        sources = np.where(sources == ONES, ONES, places[sources])
        return LiftedBlock(base, sources, self._outputs[columns], self._count)

    def load(self) -> "LiftedBlock":
        return self._on(self._base.load())

    def shifted(self, shift: Floats) -> "LiftedBlock":
        raise NotImplementedError("columns are shifted before they are lifted")

    def by_column(self) -> "LiftedBlock":
        return self._on(self._base.by_column())

    def strips(self, labels: Indices | None = None) -> Iterator[tuple[Indices, Any]]:
        own, tops = None, self._outputs * self._height
        if labels is not None:
            own = np.zeros(self._width + 1, np.int64)
            own[self._sources] = labels
        for held, columns in self._base.strips(None if own is None else own[:-1]):
            places = np.full(self._width + 1, -1)
            places[held] = np.arange(held.size)
            lifted = np.flatnonzero(places[self._sources] >= 0)
            yield lifted, _LiftedColumns(columns, places[self._sources[lifted]], tops[lifted])
        if (lifted := np.flatnonzero(self._sources == ONES)).size:
            ones = DenseColumnBlock.of(np.ones((1, self._height)).T).columns
            yield lifted, _LiftedColumns(ones, np.zeros(lifted.size, np.int64), tops[lifted])

    def bands(self, limit: float) -> list[slice]:
        return self._base.bands(limit * self._width / max(1, self.shape[1]))

    def rows(self, band: slice) -> Matrix:
        """For one output only."""
        return self._base.rows(band)[:, self._sources]

    def row_counts(self) -> Floats:
        return np.tile(self._base.row_counts() + 1.0, self._count)
