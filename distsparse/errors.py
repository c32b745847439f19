"""The errors that distsparse raises on purpose."""

import math
from numbers import Real
from typing import Any


class InputError(ValueError):
    """The data or the settings cannot be used; the message names the cause."""


class RankError(RuntimeError):
    """A rank failed or was lost for a reason other than bad input."""


def require_number(name: str, value: Any, low: float = 0.0, high: float = math.inf) -> float:
    if not (isinstance(value, Real) and low <= float(value) <= high and math.isfinite(value)):
        limits = f"from {low:g} to {high:g}" if math.isfinite(high) else f"of at least {low:g}"
        raise InputError(f"{name} must be a finite number {limits}, not {value!r}")
    return float(value)
