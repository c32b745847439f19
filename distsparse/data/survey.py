"""What all processes hold, taken together: the shape of the data and where each piece lies."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from distsparse.backends.communicator import Communicator
from distsparse.data.parts import Parts, require_rows
from distsparse.data.plan import Spans
from distsparse.errors import InputError
from distsparse.matrix.assemble import Tile
from distsparse.matrix.sharded import LAYOUTS, Layout

MAX_SPARSE_EXTENT = 2**31 - 1


@dataclass(frozen=True)
class Survey:
    shape: tuple[int, int]
    entries: int
    sparse: bool
    index_base: int | None
    # For each layout that needs no move, the rows or columns of each process.
    lying: dict[Layout, list[Spans]]
    tiles: list[Tile]  # this process's, placed in the whole matrix
    vectors: dict[str, list[Tile]]  # likewise, each as a matrix of one column


def survey(comm: Communicator, parts: Parts) -> Survey:
    """Check that the pieces fit together. The threads of a process share one survey."""
    shares = comm.threads.allgather(parts)
    found: Any = _survey_process(comm, shares) if comm.leads_process else None
    return comm.threads.broadcast(found)


def _starts(lengths: dict[Any, int]) -> tuple[dict[Any, int], int]:
    keys = sorted(lengths)
    edges = np.cumsum([0, *(lengths[key] for key in keys)]).tolist()
    return dict(zip(keys, edges, strict=False)), edges[-1]


def _survey_process(comm: Communicator, shares: list[Parts]) -> Survey:
    tiles = {key: tile for share in shares for key, tile in share.tiles.items()}
    vectors: dict[str, dict[Any, Any]] = {}
    for share in shares:
        for name, pieces in share.vectors.items():
            vectors.setdefault(name, {}).update(pieces)
    everyone = comm.processes.allgather(
        (
            {key: (tile.shape, tile.size, sp.issparse(tile)) for key, tile in tiles.items()},
            {name: {key: len(v) for key, v in pieces.items()} for name, pieces in vectors.items()},
        )
    )
    held, vector_lengths = [tiles for tiles, _ in everyone], [lengths for _, lengths in everyone]
    lengths = [_band_lengths(held, axis) for axis in (0, 1)]
    (tops, n_rows), (lefts, n_columns) = map(_starts, lengths)
    shape = (n_rows, n_columns)
    sparse = any(is_sparse for theirs in held for _, _, is_sparse in theirs.values())
    _check_shape(shape, sparse)

    placed_vectors = {}
    for name in sorted({name for theirs in vector_lengths for name in theirs}):
        pieces = {key: n for theirs in vector_lengths for key, n in theirs.get(name, {}).items()}
        starts, total = _starts(pieces)
        require_rows(name, total, n_rows)
        placed_vectors[name] = [
            Tile((starts[key], 0), piece[:, None]) for key, piece in vectors.get(name, {}).items()
        ]

    lying = {}
    for axis, (layout, starts) in enumerate(zip(LAYOUTS, (tops, lefts), strict=True)):
        bands = [sorted({key[axis] for key in theirs}) for theirs in held]
        if sum(map(len, bands)) == len(starts):
            lying[layout] = [
                [(starts[band], starts[band] + lengths[axis][band]) for band in theirs]
                for theirs in bands
            ]
    placed = [Tile((tops[row], lefts[column]), tile) for (row, column), tile in tiles.items()]
    entries = sum(size for theirs in held for _, size, _ in theirs.values())
    return Survey(shape, entries, sparse, shares[0].index_base, lying, placed, placed_vectors)


def _band_lengths(held: list[dict[Any, Any]], axis: int) -> dict[Any, int]:
    lengths: dict[Any, int] = {}
    for process, theirs in enumerate(held):
        for key, (shape, _, _) in theirs.items():
            if lengths.setdefault(key[axis], shape[axis]) != shape[axis]:
                raise InputError(
                    f"the blocks of X do not fit together: one on rank {process} has {shape[axis]} "
                    f"{('rows', 'columns')[axis]} where another has {lengths[key[axis]]}"
                )
    return lengths


def _check_shape(shape: tuple[int, int], sparse: bool) -> None:
    for extent, name in zip(shape, ("sample", "feature"), strict=True):
        if extent == 0:
            raise InputError(f"X has 0 {name}(s) (shape={shape}) while a minimum of 1 is required.")
    if sparse and max(shape) > MAX_SPARSE_EXTENT:
        raise InputError(f"sparse X may have {MAX_SPARSE_EXTENT:,} rows or columns, not {shape}")
