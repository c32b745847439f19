"""Where a reader puts the pieces of X as it parses them: in memory, then in a scratch file."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Floats, Indices, Matrix
from distsparse.backends.communicator import Communicator
from distsparse.data.budget import Budget, least_bytes
from distsparse.data.disk import DiskFile, PlainColumns
from distsparse.data.schema import Schema
from distsparse.matrix.lazy import LazyTile, Reader, float_type, matrix_bytes

_HELD_SHARE = 0.35  # of the budget; as much again may arrive from other processes
_SPARSE_COPIES = 2.5  # joining sparse pieces by column copies them twice
_FENCE = 256
_FAR_MORE = 20
_BYTES_TO_SORT_A_COLUMN = 24


class Intake(ABC):
    """`schema` is what the columns must conform to, or None if the reader is to learn it."""

    def __init__(self, budget: Budget, schema: Schema | None = None) -> None:
        self.budget, self.schema = budget, schema
        self.tiles: dict[tuple[Any, int], Any] = {}

    @abstractmethod
    def add(self, band: Any, values: Matrix, left: int = 0) -> None:
        """Take the rows of `band`, a key that sorts in the data's order, from column `left` on."""

    def clear(self) -> None:
        self.tiles = {}


class Stash(Intake):
    def __init__(self, budget: Budget, schema: Schema | None = None, ranks: int = 1) -> None:
        super().__init__(budget, schema)
        self._limit, self._held = _HELD_SHARE * budget.rank * ranks, 0.0
        self._file: DiskFile | None = None

    def add(self, band: Any, values: Matrix, left: int = 0) -> None:
        self.tiles[band, left] = self.keep(values)

    def clear(self) -> None:
        self.tiles, self._held, self._file = {}, 0.0, None

    def keep(self, values: Matrix) -> Any:
        """The matrix itself while there is room, and after that a tile on disk."""
        self._held += matrix_bytes(values) * (_SPARSE_COPIES if sp.issparse(values) else 1)
        return values if self._held <= self._limit or 0 in values.shape else self.spill(values)

    def spill(self, values: Matrix) -> LazyTile:
        self._file = self._file or DiskFile.scratch()
        if sp.issparse(values):
            width = values.shape[1]
            self.budget.require(_BYTES_TO_SORT_A_COLUMN * width, f"sorting {width:,} columns")
            return LazyTile.of(_SortedEntries(self._file, values.tocsc()))
        lines = np.ascontiguousarray(values.T, float_type(values.dtype))
        reader = PlainColumns(self._file, self._file.append(lines), values.shape, lines.dtype)
        reader.by_column = False  # too few rows to be worth a seek
        return LazyTile.of(reader)


class FittingStash(Stash):
    """It stops the reading once the rows are far more than the budget has vectors for."""

    def __init__(self, budget: Budget, schema: Schema | None, comm: Communicator) -> None:
        super().__init__(budget, schema)
        self._ranks, self._rows = comm.size, dict[Any, int]()
        self._total = 0

    def add(self, band: Any, values: Matrix, left: int = 0) -> None:
        self._total += values.shape[0] - self._rows.get(band, 0)
        self._rows[band] = values.shape[0]
        needed = least_bytes((self._total, 0), "samples", self._ranks, 1)
        if needed > _FAR_MORE * self.budget.rank:  # a near miss is worth the exact figure
            purpose = (
                f"the vectors of the first {self._total:,} rows (`distsparse inspect` counts all)"
            )
            self.budget.require(needed, purpose)
        super().add(band, values, left)


class _SortedEntries(Reader):
    """Sparse entries in column order. Only every so many columns are noted, so width is free."""

    kind, by_column = "sparse", False

    def __init__(self, file: DiskFile, matrix: Any) -> None:
        self.shape, self.stored, self.dtype = matrix.shape, matrix.nnz, float_type(matrix.dtype)
        self._entry = np.dtype([("column", "i4"), ("row", "i4"), ("value", self.dtype)])
        entries, listed = np.empty(matrix.nnz, self._entry), matrix.tocoo(copy=False)
        entries["column"], entries["row"], entries["value"] = listed.col, listed.row, listed.data
        self._file, self._offset = file, file.append(entries)
        self._fences = entries["column"][::_FENCE].astype(np.int64)

    def tally(self, columns: range, counts: Floats, share: float) -> None:
        first, last = np.searchsorted(self._fences, [columns.start, columns.stop])
        np.add.at(counts, self._fences[first:last] - columns.start, share * _FENCE)

    def read(self, rows: range, columns: Indices) -> tuple[Matrix, int]:
        """`columns` must be consecutive."""
        ends, size = np.array([columns[0], columns[-1] + 1]), self._entry.itemsize
        first, last = np.clip(
            (np.searchsorted(self._fences, ends) - [1, 0]) * _FENCE, 0, self.stored
        )
        data = self._file.read(self._offset + first * size, (last - first) * size)
        entries = data.view(self._entry)
        entries = entries[slice(*np.searchsorted(entries["column"], ends.astype(np.int32)))]
        if len(rows) < self.shape[0]:
            entries = entries[(entries["row"] >= rows.start) & (entries["row"] < rows.stop)]
        places = entries["row"] - rows.start, entries["column"] - int(columns[0])
        return sp.coo_array((entries["value"].copy(), places), (len(rows), columns.size)), data.size
