"""Blocks made of several pieces, such as a Dask worker's chunks or covariates beside genotypes."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from distsparse.arrays import Array, Floats, Indices
from distsparse.matrix.block import Block, Columns, Weights
from distsparse.matrix.dense import DenseBlock, DenseByColumn


class Placed(NamedTuple):
    rows: slice
    columns: Indices
    block: Any


class PiecewiseBlock(Block):
    """Its products visit each piece once."""

    @abstractmethod
    def pieces(self) -> Iterable[Placed]: ...

    def matvec(self, coef: Floats) -> Floats:
        return self.matmat(coef[None])[0]

    def matmat(self, coefs: Floats) -> Floats:
        products = np.zeros((len(coefs), self.shape[0]))
        for rows, columns, block in self.pieces():
            products[:, rows] += block.matmat(coefs.take(columns, axis=1))
        return products

    def rmatmat(self, vectors: Floats) -> Floats:
        return self.scan([], vectors)[1]

    def moments(self, weights: Weights) -> Floats:
        return self.scan([weights], np.empty((0, self.shape[0])))[0][0]

    def scan(self, weightings: list[Weights], vectors: Floats) -> tuple[Floats, Floats]:
        moments = np.zeros((len(weightings), 2, self.shape[1]))
        products, band = np.zeros((len(vectors), self.shape[1])), None
        for rows, columns, block in self.pieces():
            if rows != band:
                band, own = (
                    rows,
                    np.asarray(vectors[:, rows], order="F" if np.isfortran(vectors) else "C"),
                )
                weights = [each if isinstance(each, float) else each[rows] for each in weightings]
            found, place = block.scan(weights, own), _compact(columns)
            moments[..., place] += found[0]
            products[:, place] += found[1]
        return moments, products


def _compact(columns: Indices) -> Indices | slice:
    unbroken = columns.size and (np.diff(columns) == 1).all()
    return slice(columns[0], columns[-1] + 1) if unbroken else columns


class TiledBlock(PiecewiseBlock, DenseBlock):
    """Dense pieces in memory, left where they are."""

    def __init__(self, tiles: list[Placed], shape: tuple[int, int], shift: Floats) -> None:
        self._tiles, self.shape, self.shift = tiles, shape, shift
        self.panel_order = tiles[0].block.panel_order if tiles else "C"
        self.dtype = np.result_type(np.float32, *{tile.block.dtype for tile in tiles})
        self._side_by_side = all(
            isinstance(block, DenseByColumn) and block.shape[0] == shape[0] for *_, block in tiles
        )

    def pieces(self) -> list[Placed]:
        return self._tiles

    def column_bytes(self) -> Floats:
        sizes = np.zeros(self.shape[1])
        for _, columns, block in self._tiles:
            sizes[columns] += block.column_bytes()
        return sizes

    def fill(
        self, out: Array, columns: Indices, start: int, shift: Floats, scale: Floats, root: Floats
    ) -> None:
        for rows, held, block in self._tiles:
            top, bottom = max(rows.start, start), min(rows.stop, start + root.size)
            if top >= bottom:
                continue
            ours, local = _find(held, columns)
            span = slice(top - start, bottom - start)
            part = np.empty((ours.size, bottom - top), out.dtype, block.panel_order)
            block.fill(part, local, top - rows.start, shift[ours], scale[ours], root[span])
            out[_compact(ours), span] = part

    def take(self, columns: Indices) -> Block:
        if not (self._side_by_side and columns.size and self._tiles):
            return super().take(columns)
        found = [(tile, *_find(tile.columns, columns)) for tile in self._tiles]
        taken = [Placed(t.rows, ours, t.block.take(at)) for t, ours, at in found if ours.size]
        if len(taken) == 1:
            return taken[0].block
        return TiledBlock(taken, (self.shape[0], columns.size), self.shift[columns])

    def strips(self, labels: Indices | None = None) -> Iterator[tuple[Indices, Columns]]:
        if self._side_by_side and labels is not None:
            spread = sum(np.unique(labels[tile.columns]).size for tile in self._tiles)
            if spread > np.unique(labels).size:
                return DenseBlock.take(self, np.arange(self.shape[1])).strips()
        if not self._side_by_side:
            return super().strips(labels)
        return ((columns, block.columns) for _, columns, block in self._tiles)

    def by_column(self) -> Block:
        return self if self._side_by_side else super().by_column()

    def shifted(self, shift: Floats) -> "TiledBlock":
        tiles = [
            tile._replace(block=tile.block.shifted(shift[tile.columns])) for tile in self._tiles
        ]
        return TiledBlock(tiles, self.shape, self.shift + shift)


def _find(held: Indices, columns: Indices) -> tuple[Indices, Indices]:
    """Which of `columns` are among the ascending `held`, and where."""
    places = np.minimum(np.searchsorted(held, columns), held.size - 1)
    ours = np.flatnonzero(held[places] == columns)
    return ours, places[ours]
