"""What the rest of the library may ask of a rank's part of X."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from distsparse.arrays import Array, Floats, Indices, Matrix
from distsparse.jit import kernel

Weights = Floats | float  # one for each row, or one for all

_WORTH_SKIPPING = 0.05  # of the entries


class Block(ABC):
    """A matrix in float32 or float64 whose products are float64. It never alters its input."""

    shape: tuple[int, int]
    is_sparse = is_streamed = False

    @property
    def stored(self) -> int:
        """How many entries one pass reads."""
        return self.shape[0] * self.shape[1]

    @abstractmethod
    def column_bytes(self) -> Floats:
        """What each column takes in memory."""

    @abstractmethod
    def matvec(self, coef: Floats) -> Floats: ...

    def matmat(self, coefs: Floats) -> Floats:
        """X w for each row w of `coefs`, in one pass over the disk."""
        return np.array([self.matvec(coef) for coef in coefs])

    @abstractmethod
    def rmatmat(self, vectors: Floats) -> Floats:
        """X'v for each row v of `vectors`, in one pass."""

    def rmatmat_except(self, vectors: Floats, columns: Indices) -> Floats:
        """`rmatmat`, where the products with `columns` may be anything finite."""
        if not (self.is_streamed or isinstance(self, ColumnBlock)):  # taking columns would copy
            return self.rmatmat(vectors)
        if self.take(columns).stored < _WORTH_SKIPPING * self.stored:
            return self.rmatmat(vectors)
        others = np.delete(np.arange(self.shape[1]), columns)
        products = np.zeros((len(vectors), self.shape[1]))
        for line, found in zip(products, self.take(others).rmatmat(vectors), strict=True):
            line[others] = found
        return products

    def rmatvec(self, vector: Floats) -> Floats:
        return self.rmatmat(vector[None])[0]

    @abstractmethod
    def moments(self, weights: Weights) -> Floats:
        """Two rows: the columns' weighted sums, and their weighted sums of squares."""

    def scan(self, weightings: list[Weights], vectors: Floats) -> tuple[Floats, Floats]:
        """`moments` under each weighting and `rmatmat`, in one pass over the disk."""
        moments = np.reshape(
            [self.moments(w) for w in weightings], (len(weightings), 2, self.shape[1])
        )
        return moments, self.rmatmat(vectors) if len(vectors) else np.empty((0, self.shape[1]))

    @abstractmethod
    def gram(
        self, weights: Floats, columns: Indices, first: int, scale: Floats, dtype: Any
    ) -> Array:
        """Rows `first:` of A' diag(weights) A, for A = X[:, columns] / scale.

        `dtype` is the least precision that will do.
        """

    def grams(
        self, weightings: list[Floats], columns: Indices, first: int, scale: Floats, dtype: Any
    ) -> Array:
        """`gram` under each weighting, in one pass over the disk."""
        return np.array([self.gram(each, columns, first, scale, dtype) for each in weightings])

    @abstractmethod
    def take(self, columns: Indices) -> "Block": ...

    def load(self) -> "Block":
        """The same block in memory."""
        return self

    @abstractmethod
    def shifted(self, shift: Floats) -> "Block":
        """X minus `shift` in every row, subtracted before any product so that nothing cancels.

        It is free for dense blocks. A sparse block fills each column that it shifts.
        """

    def by_column(self) -> "Block":
        """The same block in a form whose `strips` need no further copy in memory."""
        return self.take(np.arange(self.shape[1]))

    def strips(self, labels: Indices | None = None) -> Iterator[tuple[Indices, "Columns"]]:
        """Sets of whole columns, each with where they lie. None parts columns with one label."""
        return self.by_column().strips(labels)

    def bands(self, limit: float) -> list[slice]:
        """Row ranges of about `limit` bytes, for `rows`."""
        height = max(1, int(limit * self.shape[0] / max(1, 8 * self.stored)))
        return [slice(top, top + height) for top in range(0, self.shape[0], height)]

    @abstractmethod
    def rows(self, band: slice) -> Matrix:
        """A copy of these rows: CSR, or an array in float64."""

    def row_counts(self) -> Floats:
        """An upper bound on each row's non-zeros."""
        return np.full(self.shape[0], float(self.shape[1]))


class Columns(Protocol):
    """A block as kernels see it: a NamedTuple with these `jit.method`s."""

    def column_dot(self, j: int, vector: Floats) -> float: ...

    def column_add(self, j: int, scale: float, weights: Weights, vector: Floats) -> None:
        """vector += scale * weights * column j."""

    def column_moments(self, j: int, weights: Weights) -> tuple[float, float]: ...


class ColumnBlock(Block):
    """A block stored by column, which coordinate descent needs. Its products are written once."""

    columns: Any

    def matvec(self, coef: Floats) -> Floats:
        product = np.zeros(self.shape[0])
        _matvec(self.columns, coef, product)
        return product

    def rmatmat(self, vectors: Floats) -> Floats:
        products = np.empty((len(vectors), self.shape[1]))
        _rmatmat(self.columns, vectors, products)
        return products

    def moments(self, weights: Weights) -> Floats:
        moments = np.empty((2, self.shape[1]))
        _moments(self.columns, weights, moments)
        return moments

    def by_column(self) -> "ColumnBlock":
        return self

    def strips(self, labels: Indices | None = None) -> Iterator[tuple[Indices, Columns]]:
        yield np.arange(self.shape[1]), self.columns


@kernel
def _matvec(columns: Columns, coef: Floats, product: Floats) -> None:
    for j in range(coef.size):
        if coef[j] != 0.0:
            columns.column_add(j, coef[j], 1.0, product)


@kernel
def _rmatmat(columns: Columns, vectors: Floats, products: Floats) -> None:
    for j in range(products.shape[1]):
        for k in range(products.shape[0]):
            products[k, j] = columns.column_dot(j, vectors[k])


@kernel
def _moments(columns: Columns, weights: Weights, moments: Floats) -> None:
    for j in range(moments.shape[1]):
        moments[0, j], moments[1, j] = columns.column_moments(j, weights)
