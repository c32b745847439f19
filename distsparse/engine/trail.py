"""A solved point, reduced to what the next guess needs."""

from typing import NamedTuple

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.problem import Point, Problem


class Trail(NamedTuple):
    alpha: float
    columns: Indices
    values: Floats
    intercept: float

    @classmethod
    def of(cls, point: Point, alpha: float) -> "Trail":
        support = np.flatnonzero(point.coef)
        return cls(alpha, point.problem.columns[support], point.coef[support], point.intercept)

    def within(self, columns: Indices) -> "Trail":
        """Its part in these ascending columns, numbered as they are."""
        places = np.searchsorted(columns, self.columns)
        inside = np.flatnonzero(places < columns.size)
        inside = inside[columns[places[inside]] == self.columns[inside]]
        return self._replace(columns=places[inside], values=self.values[inside])

    def on(self, problem: Problem) -> Floats:
        """Its coefficients on the problem's columns."""
        coef, own = np.zeros(problem.columns.size), self.within(problem.columns)
        coef[own.columns] = own.values
        return coef
