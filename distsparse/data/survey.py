"""What all processes hold, taken together: the shape of the data and where each piece lies."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from distsparse.backends.communicator import Communicator
from distsparse.data.parts import Parts, require_rows
from distsparse.data.plan import Spans
from distsparse.data.schema import Schema
from distsparse.errors import InputError
from distsparse.matrix.assemble import Tile, extent
from distsparse.matrix.lazy import is_sparse, matrix_bytes
from distsparse.matrix.sharded import LAYOUTS, Layout

MAX_SPARSE_EXTENT = 2**31 - 1


@dataclass(frozen=True)
class Survey:
    shape: tuple[int, int]
    entries: int
    nbytes: float
    sparse: bool
    schema: Schema | None
    # For each layout that needs no move, the rows or columns of each process.
    lying: dict[Layout, list[Spans]]
    tiles: list[Tile]  # this process's, placed in the whole matrix
    vectors: dict[str, list[Tile]]  # likewise, each as a matrix of one column
    shared: list[Tile]  # those that any process can read
    training_rows: int | None = None  # if the rest are a validation set

    def with_validation(self, other: "Survey", names: set[str]) -> "Survey":
        """The other's rows below these. `names` are the vectors that both must have."""
        top = self.shape[0]
        if other.shape[1] != self.shape[1]:
            raise InputError(
                f"the validation set has {other.shape[1]} columns but X has {self.shape[1]}"
            )
        if self.schema and other.schema and not self.schema.has_columns_of(other.schema):
            raise InputError("the validation set has other columns or labels than the training set")
        if odd := names & (set(self.vectors) ^ set(other.vectors)):
            raise InputError(f"the training set and the validation set must both have {min(odd)}")

        def lowered(tiles: list[Tile]) -> list[Tile]:
            return [Tile((row + top, column), values) for (row, column), values in tiles]

        def vector(found: Survey, name: str) -> list[Tile]:
            ones = [Tile(corner, np.ones(y.shape)) for corner, y in found.vectors.get("y", [])]
            return found.vectors.get(name, ones)

        lying: dict[Layout, list[Spans]] = {}
        if "samples" in self.lying and "samples" in other.lying:
            lying["samples"] = [
                ours + [(start + top, stop + top) for start, stop in theirs]
                for ours, theirs in zip(self.lying["samples"], other.lying["samples"], strict=True)
            ]
        return replace(
            self,
            shape=(top + other.shape[0], self.shape[1]),
            entries=self.entries + other.entries,
            nbytes=self.nbytes + other.nbytes,
            sparse=self.sparse or other.sparse,
            lying=lying,
            tiles=self.tiles + lowered(other.tiles),
            shared=self.shared + lowered(other.shared),
            vectors={
                name: vector(self, name) + lowered(vector(other, name))
                for name in sorted({*self.vectors, *other.vectors})
            },
            training_rows=top,
        )


def survey(comm: Communicator, parts: Parts) -> Survey:
    """Check that the pieces fit together. The threads of a process share one survey."""
    shares = comm.threads.allgather(parts)
    found: Any = _survey_process(comm, shares) if comm.leads_process else None
    return comm.threads.broadcast(found)


class _Description(NamedTuple):
    shape: tuple[int, int]
    entries: int
    nbytes: float
    sparse: bool


def _describe(tile: Any) -> _Description:
    return _Description(tile.shape, tile.size, matrix_bytes(tile), is_sparse(tile))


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
            {key: _describe(tile) for key, tile in tiles.items()},
            {name: {key: len(v) for key, v in pieces.items()} for name, pieces in vectors.items()},
        )
    )
    held, vector_lengths = [tiles for tiles, _ in everyone], [lengths for _, lengths in everyone]
    lengths = [_band_lengths(held, axis) for axis in (0, 1)]
    (tops, n_rows), (lefts, n_columns) = map(_starts, lengths)
    schema, shared = shares[0].schema, shares[0].shared or []
    if shared:
        n_rows, n_columns = extent(shared)
    described = [each for theirs in held for each in theirs.values()]
    described += [_describe(tile) for _, tile in shared]
    shape, sparse = (n_rows, n_columns), any(each.sparse for each in described)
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
        # Files are dealt out afresh if one process had to read much more than its share.
        most = max(sum(lengths[axis][band] for band in theirs) for theirs in bands)
        is_lopsided = schema and most * len(bands) > 1.5 * shape[axis]
        if sum(map(len, bands)) == len(starts) and not (shared or is_lopsided):
            lying[layout] = [
                [(starts[band], starts[band] + lengths[axis][band]) for band in theirs]
                for theirs in bands
            ]
    placed = [Tile((tops[row], lefts[column]), tile) for (row, column), tile in tiles.items()]
    entries, size = sum(each.entries for each in described), sum(each.nbytes for each in described)
    schema = schema and replace(schema, width=n_columns, from_files=True)
    return Survey(shape, entries, size, sparse, schema, lying, placed, placed_vectors, shared)


def _band_lengths(held: list[dict[Any, Any]], axis: int) -> dict[Any, int]:
    lengths: dict[Any, int] = {}
    for process, theirs in enumerate(held):
        for key, (shape, *_) in theirs.items():
            if lengths.setdefault(key[axis], shape[axis]) != shape[axis]:
                raise InputError(
                    f"the blocks of X do not fit together: one on rank {process} has {shape[axis]} "
                    f"{('rows', 'columns')[axis]} where another has {lengths[key[axis]]}"
                )
    return lengths


def _check_shape(shape: tuple[int, int], sparse: bool) -> None:
    for length, name in zip(shape, ("sample", "feature"), strict=True):
        if length == 0:
            raise InputError(f"X has 0 {name}(s) (shape={shape}) while a minimum of 1 is required.")
    if sparse and max(shape) > MAX_SPARSE_EXTENT:
        raise InputError(f"sparse X may have {MAX_SPARSE_EXTENT:,} rows or columns, not {shape}")
