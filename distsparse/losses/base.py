"""What a loss is, and the loops that apply one to all of a rank's samples."""

from typing import Protocol, runtime_checkable

from distsparse.arrays import Floats
from distsparse.jit import kernel


@runtime_checkable
class Loss(Protocol):
    """A smooth convex function of a prediction z, with infimum zero for every target y.

    It is a NamedTuple of its traits and settings, with four formulas marked `jit.method`.
    """

    @property
    def classifies(self) -> bool:
        """Whether targets are two labels, which the formulas see as -1 and +1."""

    @property
    def quadratic(self) -> bool:
        """Whether the loss is (y - z)^2 / 2, for which solvers take short cuts."""

    @property
    def max_curvature(self) -> float: ...

    def value(self, y: float, z: float) -> float: ...

    def derivative(self, y: float, z: float) -> float: ...

    def curvature(self, y: float, z: float) -> float: ...

    def conjugate(self, y: float, slope: float) -> float: ...


@kernel
def total_loss(loss: Loss, y: Floats, weights: Floats, z: Floats) -> float:
    total = 0.0
    for i in range(z.size):
        total += weights[i] * loss.value(y[i], z[i])
    return total


@kernel
def expand_loss(
    loss: Loss, y: Floats, weights: Floats, z: Floats, slopes: Floats, curvatures: Floats
) -> tuple[float, float, float]:
    """Fill in the weighted derivatives; return the totals of loss, slopes and curvatures."""
    total = total_slope = total_curvature = 0.0
    for i in range(z.size):
        target, prediction, weight = y[i], z[i], weights[i]
        total += weight * loss.value(target, prediction)
        slope = weight * loss.derivative(target, prediction)
        curvature = weight * loss.curvature(target, prediction)
        slopes[i], curvatures[i] = slope, curvature
        total_slope += slope
        total_curvature += curvature
    return total, total_slope, total_curvature


@kernel
def loss_duality_terms(
    loss: Loss, y: Floats, weights: Floats, z: Floats, dual: Floats, scale: float
) -> float:
    """The weighted sum of loss*(u) - u z, at u = scale * dual / weight."""
    total = 0.0
    for i in range(z.size):
        slope = scale * dual[i] / weights[i] if weights[i] > 0.0 else 0.0
        total += weights[i] * (loss.conjugate(y[i], slope) - slope * z[i])
    return total


@kernel
def loss_prox(
    loss: Loss, y: Floats, weights: Floats, targets: Floats, pull: Floats, z: Floats
) -> None:
    """Move each z to the minimiser of weight * loss(y, z) + pull * (z - target)^2 / 2."""
    for i in range(z.size):
        target = targets[i]
        if weights[i] == 0.0:
            z[i] = target
            continue
        step = weights[i] / pull[i]
        current, last_move = z[i], 1e300
        low, high = -1e300, 1e300
        for _ in range(100):
            excess = current - target + step * loss.derivative(y[i], current)
            # The excess grows at least as fast as z, which brackets its root from both sides.
            low = max(low, min(current, current - excess))
            high = min(high, max(current, current - excess))
            move = -excess / (1.0 + step * loss.curvature(y[i], current))
            if abs(move) <= 1e-8:
                current += move
                break
            if abs(move) > 0.5 * last_move or not low <= current + move <= high:
                move = 0.5 * (low + high) - current
            current += move
            last_move = abs(move)
        z[i] = current
