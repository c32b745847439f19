"""Rewriting tiles so that a column is a few long reads: the second half of a transposition."""

from collections.abc import Iterator

import numpy as np

from distsparse.backends.communicator import Communicator
from distsparse.data import plan
from distsparse.data.budget import Budget
from distsparse.data.disk import DiskFile
from distsparse.data.intake import Stash
from distsparse.data.plan import Spans
from distsparse.data.tile_file import TileRecord, write_tile
from distsparse.matrix.assemble import Tile, extent
from distsparse.matrix.lazy import InMemory, LazyTile, is_sparse
from distsparse.matrix.streamed import Meter, StreamedBlock, windows

_SHORT_READ, _LONG_READ, _FEW_BANDS, _BAND_BYTES = 4000, 1 << 15, 8, 1 << 22


def band_count(total_bytes: float, n_columns: int, most: int = _FEW_BANDS) -> int:
    """Row bands let ranks share samples, but each one makes a column's reads shorter."""
    column = total_bytes / max(1, n_columns)
    wanted = max(min(most, column // _SHORT_READ), column // _LONG_READ)
    return max(1, int(min(wanted, total_bytes // _BAND_BYTES)))


def as_lazy(tiles: list[Tile], spans: Spans, axis: int, budget: Budget) -> list[Tile]:
    """The tiles' parts within `spans`, without copying much of any at once."""
    stash, lazies = Stash(budget), list[Tile]()
    for corner, values in tiles:
        if isinstance(values, LazyTile) or not is_sparse(values) or values.format == "csc":
            lazy = values if isinstance(values, LazyTile) else LazyTile.of(InMemory(values))
            lazies += plan.cut([Tile(corner, lazy)], spans, axis)
            continue
        for piece in plan.pieces([Tile(corner, values)], budget.chunk // 12):
            parts = plan.cut([piece], spans, axis)
            lazies += [Tile(place, stash.spill(part)) for place, part in parts]
    return lazies


def consolidate(
    tiles: list[Tile], sparse: bool, bands: int, budget: Budget, comm: Communicator, file: DiskFile
) -> Iterator[TileRecord]:
    """Write lazy tiles that fill some rows, in bands of about equal height."""
    if not tiles:
        return
    first = min(top for (top, _), _ in tiles)
    height, width = extent(tiles)
    extents = np.array([(top, top + tile.shape[0]) for (top, _), tile in tiles])
    for [(top, bottom)] in plan.split_evenly(height - first, min(bands, height - first)):
        top, bottom = top + first, bottom + first
        near = [
            tiles[at] for at in np.flatnonzero((extents[:, 0] < bottom) & (extents[:, 1] > top))
        ]
        own = list(plan.cut(near, [(top, bottom)], 0))
        band = StreamedBlock(own, (bottom - top, width), sparse, budget.tile, Meter(comm))
        for window in windows(band.column_bytes() + 32, budget.tile):
            comm.check()
            for columns, values in band.take(window).joined():
                yield write_tile(file, (top, window.start + int(columns[0])), values)
