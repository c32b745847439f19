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
    """Samples or features. Vectors along an axis are either split among ranks or replicated."""

    comm: Communicator
    split: bool

    def complete(self, partial: Array) -> Array:
        """Finish a sum over this axis whose result lies along the other axis."""
        return self.comm.allreduce(partial) if self.split else partial

    def reduce(self, partial: Array, operation: np.ufunc = np.add) -> Array:
        """Finish a reduction over this axis. Ranks get the same bits and may branch on them."""
        return self.comm.allreduce(partial, operation) if self.split else self.comm.agree(partial)

    def sum(self, partial: SupportsFloat) -> float:
        return float(self.reduce(np.array([partial], dtype=float))[0])

    def dot(self, left: Floats, right: Floats) -> float:
        return self.sum(float(left @ right))

    def agree(self, vector: Array) -> Array:
        """Make a replicated vector identical on all ranks."""
        return vector if self.split else self.comm.agree(vector)


@dataclass(frozen=True)
class ShardedMatrix:
    block: Block
    comm: Communicator
    layout: Layout
    gram_limit: int = 2 * MAX_GRAM_COLUMNS  # the widest in float32 that the budget allows

    def affordable_gram_columns(self, stored: int) -> int:
        """How wide a Gram matrix may be before passes over `stored` entries are the better buy."""
        if not self.block.is_sparse:
            return min(MAX_GRAM_COLUMNS, self.gram_limit)
        size = np.clip(math.isqrt(stored // 2), SMALL_GRAM_COLUMNS, MAX_GRAM_COLUMNS)
        return int(min(size, self.gram_limit / math.sqrt(2)))  # it is in float64

    @property
    def samples(self) -> Axis:
        return Axis(self.comm, self.layout == "samples")

    @property
    def features(self) -> Axis:
        return Axis(self.comm, self.layout == "features")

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
