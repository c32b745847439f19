"""Loss, penalty and sharded matrix, put together."""

from dataclasses import dataclass, replace

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.losses.base import Loss, expand_loss, loss_bend, total_loss
from distsparse.matrix.block import Weights
from distsparse.matrix.sharded import ShardedMatrix
from distsparse.penalties import BoundPenalty


@dataclass(frozen=True, eq=False)
class Expansion:
    """The loss to second order around the predictions z. Derivatives include the weights."""

    z: Floats
    loss: float
    slopes: Floats
    curvatures: Floats
    total_slope: float
    total_curvature: float
    intercept_step: float  # Newton's, or 0 without an intercept

    def balanced_slopes(self) -> Floats:
        """The slopes after the intercept's step, to first order. With one, they sum to 0."""
        return self.slopes + self.intercept_step * self.curvatures


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise sum(weights * loss(y, X coef + intercept + offset)) + penalty(coef)."""

    matrix: ShardedMatrix
    loss: Loss
    y: Floats
    weights: Floats
    offset: Floats | None
    fit_intercept: bool
    penalty: BoundPenalty
    columns: Indices  # where these columns lie in the rank's whole block
    center: Floats  # the columns' weighted means, or zeros without an intercept
    variance: Floats  # their weighted mean squares about `center`; always positive
    row_weights: Weights  # `weights`, as one number if all are equal
    alpha: float = 1.0
    outputs: int = 1  # if several, the matrix is lifted, and its last columns are any intercepts

    def at(self, alpha: float) -> "Problem":
        return replace(self, penalty=self.penalty.at(alpha), alpha=alpha)

    def take(self, columns: Indices, penalty: BoundPenalty | None = None) -> "Problem":
        """The problem with all other coefficients held at zero."""
        return replace(
            self,
            matrix=self.matrix.take(columns),
            penalty=penalty or self.penalty.take(columns),
            columns=self.columns[columns],
            center=self.center[columns],
            variance=self.variance[columns],
        )

    def on(self, matrix: ShardedMatrix, columns: Indices) -> "Problem":
        """Like `take`, given those columns' matrix; and a problem in its own right."""
        return replace(
            self,
            matrix=matrix,
            penalty=self.penalty.take(columns),
            columns=np.arange(columns.size),
            center=self.center[columns],
            variance=self.variance[columns],
        )

    def predict(self, coef: Floats, intercept: float) -> Floats:
        z = self.matrix.matvec(coef)
        z += intercept
        if self.offset is not None:
            z += self.offset
        return z

    def loss_at(self, z: Floats) -> float:
        samples = self.matrix.samples
        return samples.sum(total_loss(self.loss, *map(samples.own, (self.y, self.weights, z))))

    def expand(self, z: Floats) -> Expansion:
        slopes, curvatures = np.empty_like(z), np.empty_like(z)
        samples, vectors = self.matrix.samples, (self.y, self.weights, z, slopes, curvatures)
        totals = expand_loss(self.loss, *map(samples.own, vectors))
        if samples.owned is not None:
            expand_loss(self.loss, *(vector[samples.owned :] for vector in vectors))
        loss, slope, curvature = samples.reduce(np.array(totals)).tolist()
        step = -slope / curvature if self.fit_intercept and curvature > 0.0 else 0.0
        return Expansion(z, loss, slopes, curvatures, slope, curvature, step)

    def prox(self, target: Floats, metric: Floats) -> Floats:
        """The penalty's `rough_prox`. One that keeps state runs on each process's first thread."""
        if self.penalty.screens:
            return self.penalty.rough_prox(target, metric)
        return self.matrix.comm.once(lambda: self.penalty.rough_prox(target, metric))

    def bend(self, expansion: Expansion, change: Floats) -> Floats:
        """The change in the slopes for a small change in the predictions."""
        derivatives = expansion.slopes, expansion.curvatures
        return loss_bend(self.loss, self.y, self.weights, *derivatives, change)

    def settle_intercept(self, z: Floats) -> tuple[float, Expansion]:
        """The shift of all predictions that minimises the loss, by bracketed Newton steps."""
        shift, low, high, reach = 0.0, -np.inf, np.inf, 1.0
        for _ in range(500):
            expansion = self.expand(z + shift)
            step = expansion.intercept_step
            if self.fit_intercept and expansion.total_slope and not expansion.total_curvature:
                step = np.copysign(np.inf, -expansion.total_slope)
            if abs(step * expansion.total_slope) <= 1e-28 * expansion.loss or shift + step == shift:
                break
            low, high = (shift, high) if step > 0.0 else (low, shift)
            if not self.loss.quadratic and abs(step) > reach:
                step, reach = np.copysign(reach, step), 2.0 * reach
            following = shift + step if low < shift + step < high else 0.5 * (low + high)
            if following in (low, high):
                break
            shift = following
        return shift, expansion
