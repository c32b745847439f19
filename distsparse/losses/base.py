"""What a loss is, and the loops that apply one to all of a rank's samples."""

import functools
from typing import Any, NamedTuple, Protocol, runtime_checkable

from distsparse.arrays import Floats
from distsparse.jit import inline, kernel

SLACK = 1e-14  # by which rounding may carry a dual variable out of its conjugate's domain


class Traits(NamedTuple):
    """What only some losses have to declare, as a property named `traits`."""

    smooth: bool = True  # if not, it is the hinge, and solvers work on smoothed versions
    piecewise: bool = False  # the curvature is 0 outside a zone
    counts: bool = False  # y is not negative, and its expected value is exp(z)
    positive: tuple[str, ...] = ()  # the settings that must be above 0


def traits(loss: Any) -> Traits:
    return getattr(loss, "traits", Traits())


def _for_any_loss(function: Any) -> Any:
    """The loop for losses of one prediction. Others register their own."""
    return functools.singledispatch(kernel(function))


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


@_for_any_loss
def total_loss(loss: Loss, y: Floats, weights: Floats, z: Floats) -> float:
    total = 0.0
    for i in range(z.size):
        total += weights[i] * loss.value(y[i], z[i])
    return total


@_for_any_loss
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


@functools.singledispatch
def loss_bend(
    loss: Any, y: Floats, weights: Floats, slopes: Floats, rows: Floats, change: Floats
) -> Floats:
    """How the weighted slopes respond to a change in z, where the curvatures are `rows`."""
    return rows * change


@_for_any_loss
def loss_duality_terms(
    loss: Loss, y: Floats, weights: Floats, z: Floats, dual: Floats, scale: float
) -> float:
    """The weighted sum of loss*(u) - u z, at u = scale * dual / weight."""
    total = 0.0
    for i in range(z.size):
        slope = scale * dual[i] / weights[i] if weights[i] > 0.0 else 0.0
        total += weights[i] * (loss.conjugate(y[i], slope) - slope * z[i])
    return total


@inline
def prox_of_one(
    loss: Loss, y: float, step: float, target: float, z: float, enough: float
) -> tuple[float, float]:
    """From z to the minimiser of step * loss + (. - target)^2 / 2, and the loss's slope there."""
    low, high, last_move, slope = -1e300, 1e300, 1e300, 0.0
    for _ in range(1000):
        slope, curvature = loss.derivative(y, z), loss.curvature(y, z)
        excess = z - target + step * slope
        move = -excess / (1.0 + step * curvature)
        if abs(move) <= enough or z + move == z:
            return z + move, slope + curvature * move
        # The excess grows at least as fast as z, which brackets its root from both sides.
        low, high = max(low, min(z, z - excess)), min(high, max(z, z - excess))
        if abs(move) > 0.5 * last_move or not low <= z + move <= high:
            move = 0.5 * (low + high) - z
        z += move
        last_move = abs(move)
    return z, slope


@kernel
def loss_prox(
    loss: Loss, y: Floats, weights: Floats, targets: Floats, pull: Floats, z: Floats
) -> None:
    """Move each z to the minimiser of weight * loss(y, z) + pull * (z - target)^2 / 2."""
    for i in range(z.size):
        if weights[i] == 0.0:
            z[i] = targets[i]
        else:
            z[i] = prox_of_one(loss, y[i], weights[i] / pull[i], targets[i], z[i], 1e-8)[0]
