"""Loading a rank's shard: the one time that entries of X may move between processes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from distsparse.arrays import Array, Indices
from distsparse.backends.communicator import Communicator, payload_bytes
from distsparse.backends.group import Group
from distsparse.data import plan
from distsparse.data.plan import Spans
from distsparse.data.survey import Survey
from distsparse.matrix.assemble import Tile, assemble, join_sparse
from distsparse.matrix.block import Block
from distsparse.matrix.sharded import LAYOUTS, Layout, ShardedMatrix
from distsparse.matrix.sparse import SparseBlock

PIECE_ENTRIES = 4_000_000  # the most that one message carries, unless a single row has more


@dataclass(frozen=True)
class Shard:
    matrix: ShardedMatrix
    vectors: dict[str, Array]  # y and its companions, for this rank's rows
    columns: Indices  # where this rank's columns lie in the whole matrix
    bytes_resharded: int


class _ProcessShare(NamedTuple):
    spans: Spans
    tiles: list[Tile]
    vectors: dict[str, Array]
    thread_spans: list[Spans]
    bytes_resharded: int


def load_shard(comm: Communicator, found: Survey, layout: Layout) -> Shard:
    axis = LAYOUTS.index(layout)
    collected: Any = _collect(comm, found, layout) if comm.leads_process else None
    share: _ProcessShare = comm.threads.broadcast(collected)
    mine = share.thread_spans[comm.threads.rank]
    block: Block
    if axis == 1 and found.sparse:
        block = SparseBlock.of(share.tiles[0].values, plan.positions(mine))
    else:
        tiles = list(plan.cut(share.tiles, mine, axis))
        block = assemble(tiles, _shape(found, axis, mine), found.sparse)
    if axis == 1:
        vectors, columns = share.vectors, plan.positions(share.spans)[plan.positions(mine)]
    else:
        vectors = {name: vector[slice(*mine[0])] for name, vector in share.vectors.items()}
        columns = np.arange(found.shape[1])
    moved = share.bytes_resharded if comm.leads_process else 0
    return Shard(ShardedMatrix(block, comm, layout), vectors, columns, moved)


def _shape(found: Survey, axis: int, spans: Spans) -> tuple[int, int]:
    length = plan.length_of(spans)
    return (found.shape[0], length) if axis else (length, found.shape[1])


def _collect(comm: Communicator, found: Survey, layout: Layout) -> _ProcessShare:
    """Bring this process's rows or columns together, and divide them among its threads."""
    processes, axis = comm.processes, LAYOUTS.index(layout)
    if processes.size == 1:
        wanted = [[(0, found.shape[axis])]]
    elif layout in found.lying:
        wanted = found.lying[layout]
    elif found.sparse:
        counts = plan.count_entries(found.tiles, axis, found.shape[axis])
        wanted = plan.split_by_entries(processes.allreduce(counts, np.add), processes.size, axis)
    else:
        wanted = plan.split_evenly(found.shape[axis], processes.size)
    spans = wanted[processes.rank]
    if layout in found.lying:
        tiles, moved = list(plan.cut(found.tiles, spans, axis)), 0
    else:
        tiles, moved = _exchange(processes, found.tiles, wanted, axis)

    rows = [[(0, found.shape[0])]] * processes.size if axis else wanted
    vectors = {}
    for name, pieces in found.vectors.items():
        arrived = sorted(_exchange(processes, pieces, rows, 0)[0], key=lambda tile: tile.corner)
        vectors[name] = np.concatenate([values[:, 0] for _, values in arrived] or [np.empty(0)])

    length, threads = plan.length_of(spans), comm.threads.size
    if axis == 1 and found.sparse:
        tiles = [Tile((0, 0), join_sparse(tiles, _shape(found, axis, spans)))]
    if found.sparse and threads > 1:
        thread_spans = plan.split_by_entries(plan.count_entries(tiles, axis, length), threads, axis)
    else:
        thread_spans = plan.split_evenly(length, threads)
    return _ProcessShare(spans, tiles, vectors, thread_spans, moved)


def _exchange(
    processes: Group, tiles: list[Tile], wanted: list[Spans], axis: int
) -> tuple[list[Tile], int]:
    """All to all, one peer and one bounded piece at a time. Returns the tiles and bytes sent."""
    rank, size = processes.rank, processes.size
    arrived, sent = list(plan.cut(tiles, wanted[rank], axis)), 0
    for distance in range(1, size):
        receiver, sender = (rank + distance) % size, (rank - distance) % size
        outgoing = _pieces(plan.cut(tiles, wanted[receiver], axis))
        sending = receiving = True
        while sending or receiving:
            if sending:
                piece = next(outgoing, None)
                processes.send(receiver, piece)
                sending = piece is not None
                sent += payload_bytes(piece) if sending else 0
            if receiving:
                piece = processes.receive(sender)
                receiving = piece is not None
                arrived += [piece] if piece is not None else []
    return arrived, sent


def _pieces(tiles: Iterator[Tile]) -> Iterator[Tile]:
    for (top, left), values in tiles:
        height = max(1, values.shape[0] * PIECE_ENTRIES // max(1, values.size))
        for start in range(0, values.shape[0], height):
            part = values if height >= values.shape[0] else values[start : start + height]
            yield Tile((top + start, left), part)
