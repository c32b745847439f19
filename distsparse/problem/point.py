"""Coefficients, with what follows from them computed on first use."""

from distsparse.arrays import Floats
from distsparse.losses.base import traits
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
        self._settled: Point | None = None
        self._is_settled = False

    def settled(self) -> "Point":
        """With the best intercept, if the loss's curvature is too patchy to step towards it."""
        problem = self.problem
        if not (problem.fit_intercept and traits(problem.loss).piecewise) or self._is_settled:
            return self
        if self._settled is None:
            shift, expansion = problem.settle_intercept(self.expansion.z)
            self._settled = Point(problem, self.coef, self.intercept + shift, expansion)
            self._settled._is_settled = True
        return self._settled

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
