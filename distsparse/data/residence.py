"""Where a rank's block lives: in place, in a copy in memory, or on disk if those will not fit."""

from typing import Any

import numpy as np

from distsparse.backends.communicator import Communicator
from distsparse.data import plan
from distsparse.data.budget import Budget, Room
from distsparse.data.consolidate import as_lazy, band_count, consolidate
from distsparse.data.disk import DiskFile
from distsparse.data.shard import Share
from distsparse.data.survey import Survey
from distsparse.data.tile_file import StoredTile
from distsparse.matrix.assemble import Tile, assemble, join_sparse
from distsparse.matrix.block import Block
from distsparse.matrix.lazy import LazyTile, float_type, matrix_bytes
from distsparse.matrix.sharded import LAYOUTS
from distsparse.matrix.sparse import SparseBlock
from distsparse.matrix.streamed import Meter, StreamedBlock


def make_block(share: Share, found: Survey, budget: Budget, room: Room, meter: Meter) -> Block:
    """It may empty `share.tiles`, so that what was parsed or moved can be freed."""
    comm, axis = meter.comm, LAYOUTS.index(share.layout)
    if _extra_bytes(share, found, comm) <= room.matrix * comm.threads.size:
        return _in_memory(share, found, comm)
    tiles = as_lazy(share.tiles, share.spans, axis, budget)
    comm.threads.allgather(None)
    share.tiles.clear()
    if any(not tile.reader.by_column for _, tile in tiles):
        stays = {id(tile.reader) for _, tile in found.shared}
        loose = [tile for tile in tiles if id(tile.values.reader) not in stays]
        size = sum(matrix_bytes(tile) for _, tile in loose)
        file, bands = DiskFile.scratch(), band_count(size, share.shape[1], 1)
        tiles = [tile for tile in tiles if id(tile.values.reader) in stays] + [
            Tile((record.top, record.left), LazyTile.of(StoredTile(file, record)))
            for record in consolidate(loose, found.sparse, bands, budget, comm, file)
        ]
    block = StreamedBlock(
        tiles,
        share.shape,
        found.sparse,
        room.chunk,
        meter,
        room.matrix / (4 if found.sparse else 1.5),
    )
    return block.load() if block.column_bytes().sum() <= room.matrix else block


def _extra_bytes(share: Share, found: Survey, comm: Communicator) -> float:
    """What the process would spend on its block in memory, beyond the caller's own arrays."""
    total, is_ours = 0.0, bool(found.schema) or share.layout not in found.lying
    uncut = len(share.tiles) == 1 and (share.layout == "features" or comm.threads.size == 1)
    most_spans = max(comm.threads.allgather(len(share.spans)))
    for _, values in share.tiles:
        if isinstance(values, LazyTile):
            return np.inf
        as_is = values.dtype == float_type(values.dtype)
        if found.sparse:
            copies = 0.0 if as_is and uncut and getattr(values, "format", "") == "csc" else 2
        elif share.layout == "features" and most_spans > plan.STRIPES:
            copies = 1.5
        elif as_is and values.itemsize in values.strides:
            copies = 0 if values.strides[0] == values.itemsize else 0.5  # for working sets
        else:
            copies = 1.5
        total += (copies + is_ours) * matrix_bytes(values)
    return total


def _in_memory(share: Share, found: Survey, comm: Communicator) -> Block:
    if share.layout == "features" and found.sparse:
        joined: Any = None
        if comm.leads_process:
            width = max((left + tile.shape[1] for (_, left), tile in share.tiles), default=0)
            joined = join_sparse(share.tiles, (share.shape[0], width))
        return SparseBlock.of(comm.threads.broadcast(joined), plan.positions(share.spans))
    tiles = list(plan.cut(share.tiles, share.spans, LAYOUTS.index(share.layout)))
    return assemble(tiles, share.shape, found.sparse)
