"""A dense block made of several arrays, such as a Dask worker's chunks, left where they are."""

from typing import NamedTuple

import numpy as np

from distsparse.arrays import Array, Floats, Indices
from distsparse.matrix.block import Weights
from distsparse.matrix.dense import DenseBlock


class Placed(NamedTuple):
    rows: slice
    columns: slice
    block: DenseBlock


class TiledBlock(DenseBlock):
    def __init__(self, tiles: list[Placed], shape: tuple[int, int], shift: Floats) -> None:
        self._tiles, self.shape, self.shift = tiles, shape, shift
        self.panel_order = tiles[0].block.panel_order if tiles else "C"
        self.dtype = np.result_type(np.float32, *{tile.block.dtype for tile in tiles})

    def matvec(self, coef: Floats) -> Floats:
        product = np.zeros(self.shape[0])
        for rows, columns, block in self._tiles:
            product[rows] += block.matvec(coef[columns])
        return product

    def rmatmat(self, vectors: Floats) -> Floats:
        products = np.zeros((len(vectors), self.shape[1]))
        for rows, columns, block in self._tiles:
            products[:, columns] += block.rmatmat(np.ascontiguousarray(vectors[:, rows]))
        return products

    def moments(self, weights: Weights) -> Floats:
        moments = np.zeros((2, self.shape[1]))
        for rows, columns, block in self._tiles:
            moments[:, columns] += block.moments(
                weights if isinstance(weights, float) else weights[rows]
            )
        return moments

    def fill(
        self, out: Array, columns: Indices, start: int, shift: Floats, scale: Floats, root: Floats
    ) -> None:
        for rows, held, block in self._tiles:
            top, bottom = max(rows.start, start), min(rows.stop, start + root.size)
            if top >= bottom:
                continue
            ours = np.flatnonzero((columns >= held.start) & (columns < held.stop))
            span = slice(top - start, bottom - start)
            part = np.empty((ours.size, bottom - top), out.dtype, block.panel_order)
            local = columns[ours] - held.start
            block.fill(part, local, top - rows.start, shift[ours], scale[ours], root[span])
            out[ours, span] = part

    def shifted(self, shift: Floats) -> "TiledBlock":
        tiles = [
            tile._replace(block=tile.block.shifted(shift[tile.columns])) for tile in self._tiles
        ]
        return TiledBlock(tiles, self.shape, self.shift + shift)
