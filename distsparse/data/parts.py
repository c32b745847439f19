"""The pieces of a data set that one process holds, in whatever way they happen to be cut."""

import hashlib
from collections.abc import Container
from itertools import count, takewhile
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Array, Matrix
from distsparse.backends.communicator import Communicator
from distsparse.backends.group import Group
from distsparse.data.schema import Schema
from distsparse.errors import InputError
from distsparse.matrix.assemble import Tile
from distsparse.matrix.lazy import LazyTile

if TYPE_CHECKING:
    from distsparse.data.intake import Intake


class Source(Protocol):
    """Anything that ranks can load."""

    def entries(self, processes: int) -> int: ...

    def read(self, comm: Communicator, intake: "Intake") -> "Parts":
        """This rank's parts. All ranks call it together."""


class Parts(NamedTuple):
    """Tiles of X by (row band, column band), and y, sample_weight and offset by row band.

    Bands are keys that sort in the data's order. X and each vector may be cut differently.
    """

    tiles: dict[tuple[Any, Any], Any]
    vectors: dict[str, dict[Any, Any]]
    schema: Schema | None = None  # only files have one
    shared: list[Tile] | None = None  # in place of `tiles`: all of X, for any process to read

    def entries(self, processes: int) -> int:
        return sum(int(getattr(tile, "size", 0)) for tile in self.tiles.values())

    def read(self, comm: Communicator, intake: "Intake") -> "Parts":
        return self.checked() if comm.leads_process else Parts({}, {})

    def checked(self) -> "Parts":
        tiles = {
            key: tile if isinstance(tile, LazyTile) else as_matrix(tile)
            for key, tile in self.tiles.items()
        }
        vectors = {
            name: {key: as_vector(name, piece) for key, piece in pieces.items()}
            for name, pieces in self.vectors.items()
        }
        return Parts(tiles, vectors)


class Supplemented(NamedTuple):
    """A data set with vectors that every process has in full."""

    source: Source
    vectors: dict[str, Any]

    def entries(self, processes: int) -> int:
        return self.source.entries(processes)

    def read(self, comm: Communicator, intake: "Intake") -> Parts:
        parts = self.source.read(comm, intake)
        if both := set(parts.vectors) & set(self.vectors):
            raise InputError(f"the data set brings its own {min(both)}: do not pass one as well")
        own = self.vectors.items() if comm.rank == 0 else ()
        added = {name: {0: as_vector(name, vector)} for name, vector in own}
        return parts._replace(vectors=parts.vectors | added)


def as_matrix(values: Any) -> Matrix:
    """An array or a CSR or CSC matrix. Whether it is finite is seen in the first pass over it."""
    if type(values) is np.ndarray and values.ndim == 2 and values.dtype.kind in "biuf":
        return values  # the general check takes as long as a small fit
    from sklearn.utils import check_array  # slow to import, and `convert` never needs it

    return check_array(
        values,
        accept_sparse=("csr", "csc"),
        ensure_all_finite=False,
        ensure_min_samples=0,
        ensure_min_features=0,
        input_name="X",
    )


def as_vector(name: str, values: Any) -> Array:
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuf":
        return values
    if name in ("y", "groups"):
        from sklearn.utils import column_or_1d

        return column_or_1d(values, warn=True)
    vector = np.asarray(values)
    if vector.ndim != 1 or vector.dtype.kind not in "biufO":
        raise InputError(
            f"{name} must be a real number for each row, not {vector.dtype}{vector.shape}"
        )
    return vector.astype(float, copy=False)


def target_role(number: int) -> str:
    """The name of a vector that holds one of several targets, counted from 0."""
    return f"y {number + 1}" if number else "y"


def target_roles(vectors: Container[str]) -> list[str]:
    return list(takewhile(vectors.__contains__, map(target_role, count())))


def split_targets(y: Any) -> dict[str, Any]:
    """Each column of an array, a data frame or a Dask collection as a vector of its own."""
    y = y if hasattr(y, "ndim") else np.asarray(y)
    if y.ndim != 2 or sp.issparse(y):
        return {"y": y}
    return {target_role(k): getattr(y, "iloc", y)[:, k] for k in range(y.shape[1])}


def require_rows(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise InputError(
            f"inconsistent numbers of samples: X has {n_rows} rows but {name} has {length}"
        )


def whole(X: Any, vectors: dict[str, Any]) -> Parts:
    """A data set that is all in this process."""
    return Parts({(0, 0): X}, {name: {0: vector} for name, vector in vectors.items()}).checked()


def own_block(X: Any, vectors: dict[str, Any], processes: Group, of_columns: bool) -> Parts:
    """One MPI process's block: its rows, or its columns together with the whole of each vector."""
    checked = whole(X, vectors)
    block, rank = checked.tiles[0, 0], processes.rank
    arrays = {name: pieces[0] for name, pieces in checked.vectors.items()}
    for name, array in arrays.items():
        require_rows(name, len(array), block.shape[0])
    _refuse_copies(block, [] if of_columns else list(arrays.values()), processes)
    if not of_columns:
        return Parts({(rank, 0): block}, {name: {rank: array} for name, array in arrays.items()})
    if len(set(processes.allgather(_digest(list(arrays.values()))))) > 1:
        raise InputError(
            "with shard_by='features' each rank passes its columns of X and all of y, "
            "sample_weight and offset, but these differ between ranks"
        )
    return Parts({(0, rank): block}, checked.vectors if rank == 0 else {})


def _refuse_copies(block: Matrix, vectors: list[Array], processes: Group) -> None:
    stored = [block.data, block.indices, block.indptr] if sp.issparse(block) else [block]
    # The full digest is paid for only if the shapes and a sample already match.
    for arrays in ([stored[0].flat[:: 1 + stored[0].size // 1000]], stored):
        digests = processes.allgather((block.shape, _digest(arrays + vectors)))
        if processes.size == 1 or len(set(digests)) > 1:
            return
    if min(block.shape) > 0 and max(block.shape) > 1 and stored[0].any():
        raise InputError(
            "every rank passed the same X. With backend='mpi' an array is the rank's own block: "
            "pass each rank its rows, or use backend='threads' for separate fits"
        )


def _digest(arrays: list[Array]) -> bytes:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update((array.astype(str) if array.dtype == object else array).ravel("K").tobytes())
    return digest.digest()
