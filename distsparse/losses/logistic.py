import math
from typing import NamedTuple

from distsparse.jit import method
from distsparse.losses.elementary import exp_of_negative, log1p_of_unit, x_log_x


class Logistic(NamedTuple):
    """log(1 + exp(-y z)), for y of -1 or +1."""

    classifies: bool = True
    quadratic: bool = False
    max_curvature: float = 0.25

    @method
    def value(self, y: float, z: float) -> float:
        return log1p_of_unit(exp_of_negative(-abs(z))) + (0.0 if y * z > 0.0 else abs(z))

    @method
    def derivative(self, y: float, z: float) -> float:
        odds = exp_of_negative(-abs(z))
        return -y * (odds if y * z > 0.0 else 1.0) * (1.0 / (1.0 + odds))

    @method
    def curvature(self, y: float, z: float) -> float:
        odds = exp_of_negative(-abs(z))
        return odds * (1.0 / (1.0 + odds)) ** 2

    @method
    def conjugate(self, y: float, slope: float) -> float:
        miss = -y * slope
        # Rounding may carry a probability just past 1.
        outside = math.inf if (miss < 0.0) | (miss > 1.0 + 1e-15) else 0.0
        less = abs(miss if miss < 0.5 else 1.0 - miss)
        return x_log_x(less) - (1.0 - less) * log1p_of_unit(less / (1.0 - less)) + outside
