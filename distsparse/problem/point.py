"""Coefficients, with what follows from them computed on first use."""

from distsparse.arrays import Floats
from distsparse.problem.problem import Expansion, Problem


class Point:
    """Reading a property may be a collective, so all ranks must read the same ones in order.

    Predictions are always computed afresh from the coefficients: the certificate relies on it.
    """

    def __init__(
        self,
        problem: Problem,
        coef: Floats,
        intercept: float,
        expansion: Expansion | None = None,
        gradient: Floats | None = None,
    ) -> None:
        self.problem = problem
        self.coef = problem.matrix.features.agree(coef)
        self.intercept = problem.matrix.comm.agree(float(intercept))
        # Not functools.cached_property: in Python 3.11 its lock is shared by all threads' points.
        self._expansion, self._gradient = expansion, gradient
        self._objective: float | None = None

    @property
    def expansion(self) -> Expansion:
        if self._expansion is None:
            self._expansion = self.problem.expand(self.problem.predict(self.coef, self.intercept))
        return self._expansion

    @property
    def gradient(self) -> Floats:
        """The loss's gradient in the coefficients, with the intercept following them."""
        if self._gradient is None:
            self._gradient = self.problem.matrix.rmatvec(self.expansion.balanced_slopes())
        return self._gradient

    @property
    def objective(self) -> float:
        if self._objective is None:
            penalty = self.problem.matrix.features.sum(self.problem.penalty.value(self.coef))
            self._objective = self.expansion.loss + penalty
        return self._objective
