"""Tiles that are not in memory: they can be cut like matrices, and read when needed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Array, Floats, Indices, Matrix

Kind: TypeAlias = Literal["dense", "sparse", "genotypes"]


class Reader(ABC):
    """A matrix that lies elsewhere. Any thread may read it."""

    kind: Kind
    dtype: np.dtype[Any]
    shape: tuple[int, int]
    stored: int  # entries
    by_column = True  # whether a few columns can be read without much of the rest

    @abstractmethod
    def read(self, rows: range, columns: Indices) -> tuple[Matrix, int]:
        """These rows of the ascending `columns`, and the bytes that it took to get them."""

    def tally(self, columns: range, counts: Floats, share: float) -> None:
        """Add `share` of each column's stored entries to `counts`."""
        counts += share * self.shape[0]

    @property
    def entry_bytes(self) -> float:
        if self.kind == "genotypes":
            return 0.25
        return self.dtype.itemsize + 4.0 * (self.kind == "sparse")


@dataclass(frozen=True)
class LazyTile:
    reader: Reader
    rows: range
    columns: range

    @classmethod
    def of(cls, reader: Reader) -> "LazyTile":
        return cls(reader, range(reader.shape[0]), range(reader.shape[1]))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @property
    def size(self) -> int:
        """Its stored entries; for part of a sparse matrix, an estimate."""
        height, width = self.reader.shape
        # svmlight's columns may start at 1, past an empty one, and end beyond the last entry.
        is_whole = (
            self.columns.start <= 1 and self.columns.stop >= width and self.reader.kind == "sparse"
        )
        taken = len(self.rows) * (width if is_whole else min(len(self.columns), width))
        return self.reader.stored * taken // max(1, height * width)

    def __getitem__(self, key: slice | tuple[slice, slice]) -> "LazyTile":
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        return replace(self, rows=self.rows[rows], columns=self.columns[columns])

    def tally(self, counts: Floats, unit: float = 1.0) -> None:
        self.reader.tally(self.columns, counts, unit * len(self.rows) / self.reader.shape[0])

    def load(self) -> Matrix:
        values = self.reader.read(self.rows, np.arange(self.columns.start, self.columns.stop))[0]
        return values.tocsr() if getattr(values, "format", "") == "coo" else values


def is_sparse(values: Any) -> bool:
    return values.reader.kind == "sparse" if isinstance(values, LazyTile) else sp.issparse(values)


def matrix_bytes(values: Any) -> float:
    """What the stored entries take in memory."""
    if isinstance(values, LazyTile):
        return values.size * values.reader.entry_bytes
    return values.size * (values.dtype.itemsize + 4 * sp.issparse(values))


def loaded(values: Any) -> Matrix:
    return values.load() if isinstance(values, LazyTile) else values


def float_type(dtype: Any) -> np.dtype[Any]:
    """float32 if that holds the type's values exactly, otherwise float64."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


class InMemory(Reader):
    """An array whose conversion or working set would not fit the budget, or a stray piece."""

    def __init__(self, values: Matrix) -> None:
        self.kind = "sparse" if sp.issparse(values) else "dense"
        self._values, self.dtype = values, float_type(values.dtype)
        self.shape, self.stored = values.shape, values.size

    def read(self, rows: range, columns: Indices) -> tuple[Array, int]:
        unbroken = columns[-1] - columns[0] + 1 == columns.size
        pick = slice(columns[0], columns[-1] + 1) if unbroken else columns
        part = self._values[rows.start : rows.stop, pick].astype(self.dtype, copy=False)
        return part, int(part.size * self.entry_bytes)
