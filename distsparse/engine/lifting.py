"""Which coefficients a rank has: one for each column of X, or several."""

from dataclasses import dataclass, replace

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.matrix.lifted import ONES, LiftedBlock
from distsparse.matrix.sharded import ShardedMatrix
from distsparse.penalties import ColumnSettings, Penalty
from distsparse.problem import Problem


@dataclass(frozen=True)
class Lifting:
    """Several outputs are fitted as one long one, whose intercepts are unpenalised columns."""

    columns: Indices  # of the rank's block, within X
    width: int  # of X
    outputs: int
    sources: Indices | None  # each coefficient's column in the block, unless they are the same
    places: Indices  # as `ColumnSettings` has them
    copies: int = 0  # of columns, in all latent groups together

    @classmethod
    def of(
        cls, penalty: Penalty, columns: Indices, width: int, outputs: int, intercepts: bool
    ) -> "Lifting":
        """`intercepts` is whether they fall to this rank. Latent groups need sample shards."""
        copies = penalty.sources()
        if copies is None and outputs == 1:
            return cls(columns, width, 1, None, columns)
        sources = np.arange(columns.size) if copies is None else copies
        places = columns if copies is None else np.arange(copies.size)
        if intercepts and outputs > 1:
            sources, places = np.append(sources, ONES), np.append(places, 0)
        sources, places = np.repeat(sources, outputs), np.repeat(places, outputs)
        return cls(columns, width, outputs, sources, places, 0 if copies is None else copies.size)

    def apart(self) -> "Lifting":
        """As if each copy of a column were a column of X."""
        if not self.copies:
            return self
        sources = np.where(self.sources == ONES, ONES, self.places)
        return Lifting(np.arange(self.copies), self.copies, self.outputs, sources, self.places)

    def spread(self, values: Floats, for_intercepts: float) -> Floats:
        """From one for each column to one for each coefficient."""
        return values if self.sources is None else np.append(values, for_intercepts)[self.sources]

    def matrix(self, matrix: ShardedMatrix) -> ShardedMatrix:
        if self.sources is None:
            return matrix
        outputs = np.arange(self.sources.size) % self.outputs
        return replace(matrix, block=LiftedBlock(matrix.block, self.sources, outputs, self.outputs))

    def settings(self, settings: ColumnSettings) -> ColumnSettings:
        factor, scale, lower, upper = map(self.spread, settings[:4], (0.0, 1.0, -np.inf, np.inf))
        return ColumnSettings(factor, scale, lower, upper, self.places, self.outputs)

    def with_columns(
        self, rows: Problem, matrix: ShardedMatrix, center: Floats, variance: Floats
    ) -> Problem:
        if self.outputs > 1:  # no intercept follows the columns, so nothing centres them further
            center, variance = 0.0 * center, variance + center**2
        center, variance = self.spread(center, 0.0), self.spread(variance, 1.0)
        columns = np.arange(center.size)
        return replace(rows, matrix=matrix, columns=columns, center=center, variance=variance)

    def cells(self, coefficients: Indices) -> tuple[Indices, Indices]:
        """Their outputs, and their columns of X or `ONES`."""
        if self.sources is None:
            return np.zeros_like(coefficients), self.columns[coefficients]
        columns = np.append(self.columns, ONES)[self.sources[coefficients]]
        return coefficients % self.outputs, columns

    def from_table(self, table: Floats) -> Floats:
        """From a row for each output over all of X. A column's first copy gets all its value."""
        outputs, columns = self.cells(np.arange(self.places.size))
        _, firsts = np.unique(columns * self.outputs + outputs, return_index=True)
        firsts, coef = firsts[columns[firsts] != ONES], np.zeros(columns.size)
        coef[firsts] = table[outputs[firsts], columns[firsts]]
        return coef
