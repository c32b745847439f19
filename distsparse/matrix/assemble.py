"""From the caller's arrays to a block, copying as little as possible."""

from bisect import bisect_left
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Array, Matrix
from distsparse.matrix.block import Block
from distsparse.matrix.dense import DenseBlock, DenseColumnBlock
from distsparse.matrix.dense_rows import DenseRowBlock
from distsparse.matrix.genotypes import Genotypes
from distsparse.matrix.lazy import float_type
from distsparse.matrix.packed import PackedBlock
from distsparse.matrix.sparse import SparseBlock
from distsparse.matrix.tiled import Placed, TiledBlock


class Tile(NamedTuple):
    """A rectangle of a matrix, with the row and column of its first entry."""

    corner: tuple[int, int]
    values: Matrix


def extent(tiles: list[Tile]) -> tuple[int, int]:
    """The row and column at which the tiles end."""
    bottom, right = np.max([np.add(corner, values.shape) for corner, values in tiles], axis=0)
    return int(bottom), int(right)


def _floats(values: Matrix) -> Matrix:
    dtype = float_type(values.dtype)
    if sp.issparse(values) and values.dtype != dtype:
        # SciPy's own cast would sum repeated entries in the caller's matrix.
        return type(values)(
            (values.data.astype(dtype), values.indices, values.indptr), values.shape
        )
    return values.astype(dtype, copy=False)


def _dense_block(values: Array | Genotypes) -> DenseBlock:
    if isinstance(values, Genotypes):
        return PackedBlock.of(values)
    # A chunk that crossed the network may be unaligned. Its order, and so its rounding, must stay.
    values = _floats(values if values.flags.aligned else values.copy("K"))
    usable = min(values.strides) >= 0
    if usable and values.strides[0] == values.itemsize:
        return DenseColumnBlock.of(values)
    if usable and values.strides[1] == values.itemsize:
        return DenseRowBlock(values)
    return DenseColumnBlock.of(np.array(values, order="F"))


def join_sparse(tiles: list[Tile], shape: tuple[int, int]) -> Any:
    """One CSC matrix from tiles that fill it. One CSC tile is not copied."""
    edges = sorted({shape[1], *(left for (_, left), _ in tiles)})
    stacks: dict[int, list[Any]] = {left: [] for left in edges[:-1]}
    for (_, left), values in sorted(tiles, key=lambda tile: tile.corner):
        values = _floats(values if sp.issparse(values) else sp.csr_array(values))
        own = edges[bisect_left(edges, left) : bisect_left(edges, left + values.shape[1]) + 1]
        for start, stop in pairwise(own):
            stacks[start].append(values if len(own) == 2 else values[:, start - left : stop - left])
    strips = [(sp.vstack(own) if len(own) > 1 else own[0]).tocsc() for own in stacks.values()]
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
            np.arange(left, left + values.shape[1]),
            _dense_block(values),
        )
        for (top, left), values in tiles
    ]
    return TiledBlock(placed, shape, np.zeros(shape[1]))


def block_of(values: Matrix) -> Block:
    return (
        SparseBlock.of(
            _floats(values if values.format in ("csr", "csc") else values.tocsc()).tocsc()
        )
        if sp.issparse(values)
        else _dense_block(values)
    )
