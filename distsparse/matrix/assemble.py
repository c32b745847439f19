"""From the caller's arrays to a block, copying as little as possible."""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Array, Matrix
from distsparse.matrix.block import Block
from distsparse.matrix.dense import DenseBlock, DenseColumnBlock
from distsparse.matrix.dense_rows import DenseRowBlock
from distsparse.matrix.sparse import SparseBlock
from distsparse.matrix.tiled import Placed, TiledBlock


class Tile(NamedTuple):
    """A rectangle of a matrix, with the row and column of its first entry."""

    corner: tuple[int, int]
    values: Matrix


def _floats(values: Matrix) -> Matrix:
    """The values as float32 if that holds them exactly, otherwise as float64."""
    dtype = np.float32 if np.can_cast(values.dtype, np.float32) else np.float64
    if sp.issparse(values) and values.dtype != dtype:
        # SciPy's own cast would sum repeated entries in the caller's matrix.
        return type(values)(
            (values.data.astype(dtype), values.indices, values.indptr), values.shape
        )
    return values.astype(dtype, copy=False)


def _dense_block(values: Array) -> DenseBlock:
    values = _floats(values)
    usable = values.flags.aligned and min(values.strides) >= 0
    if usable and values.strides[0] == values.itemsize:
        return DenseColumnBlock.of(values)
    if usable and values.strides[1] == values.itemsize:
        return DenseRowBlock(values)
    return DenseColumnBlock.of(np.array(values, order="F"))


def join_sparse(tiles: list[Tile], shape: tuple[int, int]) -> Any:
    """One CSC matrix from tiles that stack into full-height strips. One CSC tile is not copied."""
    ordered = sorted(tiles, key=lambda tile: tile.corner[::-1])
    strips = []
    for _, strip in groupby(ordered, key=lambda tile: tile.corner[1]):
        stack = [_floats(part if sp.issparse(part) else sp.csr_array(part)) for _, part in strip]
        strips.append((sp.vstack(stack) if len(stack) > 1 else stack[0]).tocsc())
    if not strips:
        return sp.csc_array(shape)
    return sp.hstack(strips, format="csc") if len(strips) > 1 else strips[0]


def assemble(tiles: list[Tile], shape: tuple[int, int], sparse: bool) -> Block:
    if sparse:
        return SparseBlock.of(join_sparse(tiles, shape))
    if len(tiles) == 1:
        return _dense_block(tiles[0].values)
    placed = [
        Placed(
            slice(top, top + values.shape[0]),
            slice(left, left + values.shape[1]),
            _dense_block(values),
        )
        for (top, left), values in tiles
    ]
    return TiledBlock(placed, shape, np.zeros(shape[1]))


def block_of(values: Matrix) -> Block:
    return assemble([Tile((0, 0), values)], values.shape, sp.issparse(values))
