"""The whole matrix, as one rank sees it. It knows which sums cross ranks."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, SupportsFloat, TypeAlias

import numpy as np

from distsparse.arrays import Array, Floats, Indices
from distsparse.backends.communicator import Communicator
from distsparse.matrix.block import Block

Layout: TypeAlias = Literal["samples", "features"]
LAYOUTS: tuple[Layout, ...] = ("samples", "features")
SMALL_GRAM_COLUMNS, MAX_GRAM_COLUMNS = 512, 4096


class Axis(NamedTuple):
    """Samples or features. Vectors along an axis are either split among ranks or replicated.

    With local rows the samples are neither: each process has private rows, then the shared ones.
    A sum over them must take only those that `own` gives, so that every row counts once.
    """

    comm: Communicator
    split: bool
    private: int = 0  # entries along the other axis that no other process has
    owned: int | None = None  # with local rows: how many of them count here

    def own(self, vector: Array) -> Array:
        return vector if self.owned is None else vector[: self.owned]

    def complete(self, partial: Array) -> Array:
        """Finish a sum over this axis whose result lies along the other. It may alter `partial`."""
        return self.comm.allreduce(partial, np.add, self.private) if self.split else partial

    def subtotal(self, vector: Floats) -> float:
        """What `complete` turns into the vector's sum."""
        return float(vector.sum()) if self.owned is None else self.sum(self.own(vector).sum())

    def reduce(self, partial: Array, operation: np.ufunc = np.add) -> Array:
        """Finish a reduction over this axis. Ranks get the same bits and may branch on them."""
        if self.owned is not None:
            return self.comm.across(partial, operation)
        return self.comm.allreduce(partial, operation) if self.split else self.comm.agree(partial)

    def sum(self, partial: SupportsFloat) -> float:
        return float(self.reduce(np.array([partial], dtype=float))[0])

    def dot(self, left: Floats, right: Floats) -> float:
        return self.sum(float(self.own(left) @ self.own(right)))

    def agree(self, vector: Array) -> Array:
        """Make a replicated vector identical on all ranks."""
        return vector if self.split else self.comm.agree(vector)


@dataclass(frozen=True)
class ShardedMatrix:
    block: Block
    comm: Communicator
    layout: Layout
    gram_limit: int = 2 * MAX_GRAM_COLUMNS  # the widest in float32 that the budget allows
    private: int | None = None  # with local rows: how many of the first no other process has

    def affordable_gram_columns(self, stored: int) -> int:
        """How wide a Gram matrix may be before passes over `stored` entries are the better buy."""
        if not self.block.is_sparse:
            return min(MAX_GRAM_COLUMNS, self.gram_limit)
        size = np.clip(math.isqrt(stored // 2), SMALL_GRAM_COLUMNS, MAX_GRAM_COLUMNS)
        return int(min(size, self.gram_limit / math.sqrt(2)))  # it is in float64

    @property
    def samples(self) -> Axis:
        if self.private is None:
            return Axis(self.comm, self.layout == "samples")
        has_shared = self.comm.processes.rank == 0
        return Axis(self.comm, False, owned=self.block.shape[0] if has_shared else self.private)

    @property
    def features(self) -> Axis:
        return Axis(self.comm, self.layout == "features", self.private or 0)

    def matvec(self, coef: Floats) -> Floats:
        return self.features.complete(self.block.matvec(coef))

    def rmatvec(self, vector: Floats) -> Floats:
        return self.samples.complete(self.block.rmatvec(vector))

    def rmatmat(self, vectors: Floats) -> Floats:
        return self.samples.complete(self.block.rmatmat(vectors))

    def take(self, columns: Indices) -> "ShardedMatrix":
        return replace(self, block=self.block.take(columns))

    def loaded(self) -> "ShardedMatrix":
        return replace(self, block=self.block.load())

    def alone(self) -> "ShardedMatrix":
        """This rank's block as a matrix of its own."""
        return replace(self, comm=Communicator())
