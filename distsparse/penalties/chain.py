"""The exact prox of a weighted chain of differences, in linear time (Johnson, 2013)."""

import numpy as np

from distsparse.arrays import Floats
from distsparse.jit import kernel


def chain_prox(target: Floats, metric: Floats, radii: Floats) -> Floats:
    """Minimise sum(metric (x - target)^2) / 2 + sum(radii |x[1:] - x[:-1]|)."""
    level, x = target.mean(), np.empty_like(target)  # a common level would cost digits
    _prox(target - level, metric, radii, np.empty((2 * x.size, 3)), np.empty((x.size, 2)), x)
    return x + level


@kernel
def _prox(
    target: Floats, metric: Floats, radii: Floats, knots: Floats, limits: Floats, x: Floats
) -> None:
    """The slope of the least cost so far is piecewise linear in the current entry.

    Each knot holds its place and what it adds to that line's slope and constant. `limits` has the
    places at which the line meets minus and plus the next radius.
    """
    first, last, before = x.size, x.size - 1, 0.0
    for i in range(x.size):
        radius = radii[i] if i < radii.size else 0.0
        slope, constant = metric[i], -before - metric[i] * target[i]
        while first <= last and slope * knots[first, 0] + constant < -radius:
            slope, constant, first = slope + knots[first, 1], constant + knots[first, 2], first + 1
        low = (-radius - constant) / slope
        left = slope, constant + radius
        slope, constant = metric[i], before - metric[i] * target[i]
        while first <= last and slope * knots[last, 0] + constant > radius:
            slope, constant, last = slope - knots[last, 1], constant - knots[last, 2], last - 1
        high = max(low, (radius - constant) / slope)
        limits[i, 0], limits[i, 1], before = low, high, radius
        first, last = first - 1, last + 1
        knots[first, 0], knots[first, 1], knots[first, 2] = low, left[0], left[1]
        knots[last, 0], knots[last, 1], knots[last, 2] = high, -slope, radius - constant
    following = 0.0
    for i in range(x.size - 1, -1, -1):
        following = x[i] = max(limits[i, 0], min(following, limits[i, 1]))
