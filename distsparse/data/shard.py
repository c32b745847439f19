"""Dealing out rows or columns: the one time that entries of X may move between processes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from distsparse.arrays import Array, Indices
from distsparse.backends.communicator import Communicator, payload_bytes
from distsparse.backends.group import Group
from distsparse.data import plan
from distsparse.data.budget import Budget
from distsparse.data.intake import Stash
from distsparse.data.plan import Spans
from distsparse.data.survey import Survey
from distsparse.matrix.assemble import Tile
from distsparse.matrix.lazy import LazyTile, loaded
from distsparse.matrix.sharded import LAYOUTS, Layout

PIECE_ENTRIES = 4_000_000  # the most that one message carries, unless a single row has more


class Share(NamedTuple):
    layout: Layout
    rows: Spans  # this rank's, within the whole matrix
    columns: Spans
    tiles: list[Tile]  # the process's, placed as if its rows or columns were joined end to end
    spans: Spans  # this rank's part of those
    vectors: dict[str, Array]  # y and its companions, for this rank's rows
    bytes_resharded: int

    @property
    def shape(self) -> tuple[int, int]:
        return plan.length_of(self.rows), plan.length_of(self.columns)


def take_share(
    comm: Communicator,
    found: Survey,
    layout: Layout,
    budget: Budget,
    is_striped: bool = True,
    together: Indices | None = None,
) -> Share:
    """Columns with the same label in `together` go to the same rank."""
    collected: Any = None
    if comm.leads_process:
        collected = _collect(comm, found, layout, budget, is_striped, together)
    spans, tiles, vectors, thread_spans, moved = comm.threads.broadcast(collected)
    mine = thread_spans[comm.threads.rank]
    own, moved = plan.within(spans, mine), moved if comm.leads_process else 0
    if layout == "features":
        return Share(layout, [(0, found.shape[0])], own, tiles, mine, vectors, moved)
    vectors = {name: vector[slice(*mine[0])] for name, vector in vectors.items()}
    return Share(layout, own, [(0, found.shape[1])], tiles, mine, vectors, moved)


def _collect(
    comm: Communicator,
    found: Survey,
    layout: Layout,
    budget: Budget,
    is_striped: bool,
    together: Indices | None,
) -> tuple[Spans, list[Tile], dict[str, Array], list[Spans], int]:
    """Bring this process's rows or columns together, and divide them among its threads."""
    processes, axis = comm.processes, LAYOUTS.index(layout)

    def split(tiles: list[Tile], own: Spans, shares: int, join: Any) -> list[Spans]:
        length = plan.length_of(own)
        if shares == 1:
            return [[(0, length)]]
        if axis and together is not None and length:
            counts = join(plan.count_entries(tiles, axis, length))
            return plan.split_by_labels(together[plan.positions(own)], counts, shares)
        if found.sparse and (axis or not found.shared):
            counts = join(plan.count_entries(tiles, axis, length))
            return plan.split_by_entries(counts, shares, is_striped and axis == 1)
        # A stored tile is read whole, so ranks should not share one.
        stored = tiles if join is np.asarray else found.shared
        edges = [top for (top, _), tile in stored if isinstance(tile, LazyTile) and not axis]
        return plan.split_evenly(length, shares, edges)

    if layout in found.lying and processes.size > 1:
        wanted = found.lying[layout]
        tiles, moved = list(plan.cut(found.tiles, wanted[processes.rank], axis)), 0
    else:
        counted = found.tiles + found.shared[processes.rank :: processes.size]
        wanted = split(
            counted,
            [(0, found.shape[axis])],
            processes.size,
            lambda own: processes.allreduce(own, np.add),
        )
        stash = Stash(budget, ranks=comm.threads.size)
        entries = min(PIECE_ENTRIES, budget.chunk // 4)
        tiles, moved = _exchange(processes, found.tiles, wanted, axis, entries, stash.keep)
    spans = wanted[processes.rank]
    tiles += plan.cut(found.shared, spans, axis)

    vectors = {}
    for name, pieces in found.vectors.items():
        if axis:  # all need all of it, and one process may hold it all
            arrived = [piece for theirs in processes.allgather(pieces) for piece in theirs]
        else:
            arrived = _exchange(processes, pieces, wanted, 0, PIECE_ENTRIES, lambda piece: piece)[0]
        arrived.sort(key=lambda tile: tile.corner)
        vectors[name] = np.concatenate([values[:, 0] for _, values in arrived] or [np.empty(0)])
    thread_spans = split(tiles, spans, comm.threads.size, np.asarray)
    return spans, tiles, vectors, thread_spans, moved


def _exchange(
    processes: Group,
    tiles: list[Tile],
    wanted: list[Spans],
    axis: int,
    entries: int,
    keep: Callable[[Any], Any],
) -> tuple[list[Tile], int]:
    """All to all, one peer and one bounded piece at a time. Returns the tiles and bytes sent."""
    rank, size = processes.rank, processes.size
    arrived, sent = list(plan.cut(tiles, wanted[rank], axis)), 0
    leaving = sum(tile.values.shape[axis] for tile in tiles) - sum(
        t.values.shape[axis] for t in arrived
    )
    if not processes.allreduce(np.array([leaving]), np.maximum)[0]:
        return arrived, sent  # and Dask opens no connection for each pair of workers
    for distance in range(1, size):
        receiver, sender = (rank + distance) % size, (rank - distance) % size
        parts = plan.cut(tiles, wanted[receiver], axis)
        outgoing = plan.pieces((Tile(corner, loaded(values)) for corner, values in parts), entries)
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
                arrived += [Tile(piece.corner, keep(piece.values))] if piece is not None else []
    return arrived, sent
