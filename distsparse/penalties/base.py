"""What a penalty is: settings that the user writes, and their form on a rank's columns."""

from abc import ABC, abstractmethod
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from distsparse.arrays import Array, Floats, Indices, Mask
from distsparse.errors import InputError
from distsparse.penalties.columns import DataColumns

JUST_UNDER_ONE = 1.0 - 1e-15  # so that rounding cannot carry a scaled pull past its limit


class ColumnSettings(NamedTuple):
    """One entry for each of a rank's coefficients, on the original scale.

    With several outputs, each column's coefficients lie together, and the intercepts come last.
    """

    factor: Floats
    scale: Floats  # the penalty applies to scale * coef, which is all that standardising means
    lower: Floats
    upper: Floats
    places: Indices = np.empty(0, np.int64)  # of the columns, in X or among `Penalty.sources`
    outputs: int = 1
    pilot: Floats | None = None  # the coefficients under `Penalty.pilot`


class BoundPenalty(ABC):
    """A non-negative function of a rank's coefficients, bounds included, at one alpha.

    `pull` is the dual variable: minus the gradient of the loss.
    """

    screens: ClassVar[bool] = False  # whether it has working sets

    @abstractmethod
    def at(self, alpha: float) -> "BoundPenalty": ...

    @abstractmethod
    def value(self, coef: Floats) -> float:
        """The penalty on coefficients that are within their bounds."""

    @abstractmethod
    def prox(self, target: Floats, metric: Floats) -> Floats:
        """The minimiser of penalty(w) + sum(metric * (w - target)^2) / 2."""

    @abstractmethod
    def conjugate(self, pull: Floats) -> float: ...

    @abstractmethod
    def dual_scales(self, coef: Floats, pull: Floats) -> Floats:
        """Factors in [0, 1] for `pull` to try. The first makes the conjugate finite."""

    @abstractmethod
    def entry_alphas(self, pull: Floats) -> Floats:
        """For each column, the alpha below which this pull moves its coefficient from zero."""

    def take(self, columns: Indices) -> "BoundPenalty":
        """The penalty on a working set. It is asked only if it `screens`."""
        raise NotImplementedError

    def greatest(self, values: Array) -> Array:
        """For each column, the greatest value among those that a working set must hold with it."""
        return values

    def windows(self, columns: Indices, width: int) -> list[Indices]:
        """A working set in parts of about this width, each of which could be one too."""
        return [columns[start : start + width] for start in range(0, columns.size, width)]

    def continued(self, coef: Floats, change: Floats) -> Floats | None:
        """A guess for the next alpha, if the path can be continued by `change`."""
        return None

    def relaxed(self) -> "BoundPenalty | None":
        """For a penalty that is not convex: the convex one whose fit it starts from."""
        return None

    def rough_prox(self, target: Floats, metric: Floats) -> Floats:
        """`prox`, which need only become exact as its arguments settle from call to call."""
        return self.prox(target, metric)

    def metric(self, curvature: Floats) -> Floats:
        """A diagonal metric near `curvature` in which `prox` can be computed."""
        return curvature

    def clip(self, coef: Floats) -> Floats:
        """The nearest coefficients within the bounds."""
        return coef

    def flat(self, coef: Floats, pull: Floats, negligible: Floats) -> Mask:
        """Columns whose pull must vanish: no bound, and no penalty above `negligible`, resists."""
        return np.zeros(coef.size, dtype=bool)


class Penalty:
    """Frozen settings. It defines `bind`, or `for_data` to become a penalty that does."""

    separable: ClassVar[bool] = False  # it is a sum over columns
    grouped: ClassVar[bool] = False  # it is a sum over disjoint groups
    splits_features: ClassVar[bool] = True  # if it is either, ranks may share out its columns
    convex: ClassVar[bool] = True
    joins_outputs: ClassVar[bool] = False  # it is meant for a y of several columns
    bounds: ClassVar[str] = "any"  # or only "signs", or "none"

    def for_data(self, data: DataColumns) -> "Penalty":
        """With its settings checked against the data, and names turned into numbers."""
        return self

    def bind(self, columns: ColumnSettings) -> BoundPenalty:
        """The penalty on these columns, at alpha 1."""
        raise NotImplementedError

    def together(self) -> Indices | None:
        """A label for each column of X, if those with one label must lie on one rank."""
        return None

    def sources(self) -> Indices | None:
        """Each coefficient's column of X, if columns have several that are added up."""
        return None

    def factors(self, columns: Indices) -> Floats | float:
        """0 for columns that it leaves unpenalised, and otherwise 1."""
        return 1.0

    @property
    def refers_to_columns(self) -> bool:
        return type(self).for_data is not Penalty.for_data

    def process_bytes(self, outputs: int) -> float:
        """Any large amount of memory that it needs, once in each process."""
        return 0.0

    def pilot(self) -> "Penalty | None":
        """A penalty to fit first, if `bind` needs its coefficients."""
        return None


def require_share(l1_ratio: Any) -> None:
    if not isinstance(l1_ratio, Real) or not 0 <= float(l1_ratio) <= 1:
        raise InputError(f"l1_ratio must lie between 0 and 1, not {l1_ratio!r}")


def as_weights(weights: Any, count: int, of: str) -> Floats:
    try:
        values = np.asarray(weights, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"weights must hold numbers: {error}") from error
    if values.shape not in ((), (count,)):
        raise InputError(f"weights has {values.size} entries, but there are {count} {of}s")
    if not (sound := np.isfinite(values) & (values >= 0.0)).all():
        raise InputError(f"{of} weights must be finite and not negative, not {values[~sound][0]:g}")
    return np.broadcast_to(values, count).copy()
